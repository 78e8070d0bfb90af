/* Keys are collected until the array is full. It is then sorted and cut back to one page, and the
 * last key that is left rules out most later streams with one comparison. */
#include "admin/commands/stream_order.h"

#include "base/util/base64url.h"
#include "shm/streams/stream_id.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(STREAM_ID_BYTES + 1 + (SORT_VALUE_BYTES * 4 + 2) / 3 <= PAGE_CURSOR_BYTES,
               "a cursor holds an id and a value in base64");

/* A column without `number` is the subject. */
struct sort_column {
    const char *name;
    uint64_t (*number)(const struct stream_snapshot *stream);
};

/* Sorts like the age, but unlike the age does not change between two pages. */
static uint64_t age_of(const struct stream_snapshot *stream)
{
    return UINT64_MAX - stream->opened_ms;
}

static uint64_t events_of(const struct stream_snapshot *stream)
{
    return stream->events;
}

static uint64_t bytes_of(const struct stream_snapshot *stream)
{
    return stream->bytes;
}

static uint64_t behind_of(const struct stream_snapshot *stream)
{
    return stream->behind;
}

static const struct sort_column columns[] = {
    {"age", age_of},       {"events", events_of}, {"bytes", bytes_of},
    {"behind", behind_of}, {"subject", NULL},
};

static size_t value_length(const struct stream_order *order)
{
    return order->column->number ? sizeof(uint64_t) : SORT_VALUE_BYTES;
}

static struct sort_key key_of(const struct stream_order *order, const struct stream_info *info)
{
    struct sort_key key = {.serial = info->serial, .handle = info->stream.handle};
    struct text subject = info->stream.identity.subject;
    if (order->column->number) {
        /* Inverting the number puts the largest first. */
        uint64_t number = htobe64(~order->column->number(&info->stream));
        memcpy(key.value, &number, sizeof number);
    } else if (subject.bytes) {
        memcpy(key.value, subject.bytes, min_u64(subject.length, SORT_VALUE_BYTES));
    } else {
        key.value[0] = UINT8_MAX; /* after every subject, since UTF-8 never has this byte */
    }
    for (size_t i = 0; order->is_reversed && i < value_length(order); i++)
        key.value[i] = (uint8_t)~key.value[i];
    return key;
}

static int compare_keys(const void *first, const void *second)
{
    const struct sort_key *a = first, *b = second;
    int sign = memcmp(a->value, b->value, SORT_VALUE_BYTES);
    sign = sign ? sign : (a->serial > b->serial) - (a->serial < b->serial);
    return sign ? sign : (a->handle.index > b->handle.index) - (a->handle.index < b->handle.index);
}

static bool read_cursor(struct stream_order *order, struct text cursor, struct error *error)
{
    struct sort_key *after = &order->after;
    struct buffer value = {0};
    struct text id;
    order->has_after = text_split(&cursor, '~', &id) &&
                       stream_id_parse(id, &after->serial, &after->handle) &&
                       base64url_decode(&value, cursor) && value.length == value_length(order);
    if (order->has_after)
        text_copy((char *)after->value, buffer_text(&value));
    buffer_free(&value);
    return order->has_after || admin_request_refuse_cursor(error);
}

void stream_order_set_cursor(const struct stream_order *order, const struct sort_key *key,
                             struct page *page)
{
    char id[STREAM_ID_BYTES];
    struct buffer value = {0};
    stream_id_format(key->serial, key->handle, id);
    base64url_append(&value, (struct text){(const char *)key->value, value_length(order)});
    (void)snprintf(page->next, sizeof page->next, "%s~%.*s", id, TEXT_FORMAT(buffer_text(&value)));
    page->out->failed |= value.failed;
    buffer_free(&value);
}

bool stream_order_read(struct stream_order *order, struct admin_request *request, struct text after,
                       size_t *limit)
{
    struct text sort = TEXT_ABSENT;
    if (!admin_request_text(request, FIELD_SORT, &sort) ||
        !admin_request_flag(request, FIELD_REVERSE, &order->is_reversed))
        return false;
    if (!sort.bytes)
        return !order->is_reversed ||
               error_set(request->error, ERROR_BAD_REQUEST, "\"reverse\" needs \"sort\"");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (text_equals(sort, text_from(columns[i].name)))
            order->column = &columns[i];
    if (!order->column)
        return error_set(request->error, ERROR_BAD_REQUEST,
                         "\"sort\" must be one of age, events, bytes, behind, subject");
    *limit = min_u64(*limit, STREAM_ORDER_MAX_ROWS);
    /* One extra key shows whether there is a next page. */
    order->wanted = *limit + 1;
    order->keys = calloc(2 * order->wanted, sizeof *order->keys);
    if (!order->keys)
        return error_set(request->error, ERROR_UNAVAILABLE, "the broker is out of memory");
    return after.length == 0 || read_cursor(order, after, request->error);
}

void stream_order_free(struct stream_order *order)
{
    free(order->keys);
}

static void keep_first_keys(struct stream_order *order)
{
    qsort(order->keys, order->count, sizeof *order->keys, compare_keys);
    if (order->count < order->wanted)
        return;
    order->count = order->wanted;
    order->cutoff = order->keys[order->count - 1];
    order->has_cutoff = true;
}

void stream_order_offer(struct stream_order *order, const struct stream_info *info)
{
    struct sort_key key = key_of(order, info);
    if ((order->has_after && compare_keys(&key, &order->after) <= 0) ||
        (order->has_cutoff && compare_keys(&key, &order->cutoff) >= 0))
        return;
    order->keys[order->count++] = key;
    if (order->count == 2 * order->wanted)
        keep_first_keys(order);
}

void stream_order_finish(struct stream_order *order, struct page *page)
{
    keep_first_keys(order);
    page->has_more = order->count == order->wanted;
    order->count -= page->has_more;
}
