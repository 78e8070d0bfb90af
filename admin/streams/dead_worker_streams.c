/* A sorted array, bounded in count and in bytes. */
#include "admin/streams/dead_worker_streams.h"

#include <stdlib.h>

#define KEPT_GRAVES 4096
#define KEPT_TEXT_BYTES (32u << 20)

struct graveyard {
    /* A burial adds at most as much again before the oldest are dropped. */
    struct grave *graves[2 * KEPT_GRAVES];
    size_t count;
};

struct burial {
    struct graveyard *graveyard;
    struct buffer text;
    size_t count, text_bytes;
};

bool end_key_is_older(struct end_key a, struct end_key b)
{
    if (a.ended_ms != b.ended_ms)
        return a.ended_ms < b.ended_ms;
    return a.serial != b.serial ? a.serial < b.serial : a.position < b.position;
}

struct graveyard *graveyard_new(void)
{
    return calloc(1, sizeof(struct graveyard));
}

static void keep_newest(struct graveyard *graveyard, size_t count)
{
    while (graveyard->count > count)
        free(graveyard->graves[--graveyard->count]);
}

void graveyard_free(struct graveyard *graveyard)
{
    if (graveyard)
        keep_newest(graveyard, 0);
    free(graveyard);
}

static bool has_room(const struct burial *burial)
{
    return burial->count < KEPT_GRAVES && burial->text_bytes < KEPT_TEXT_BYTES;
}

/* Without memory the stream is only missing from the list. */
static void dig(struct burial *burial, const struct view *view, uint64_t position)
{
    struct text subject = view->stream.identity.subject, selectors = view->stream.selectors;
    struct grave *grave = malloc(sizeof *grave + subject.length + selectors.length);
    if (!grave)
        return;
    grave->key = (struct end_key){view_changed_ms(view), view->serial, position};
    grave->view = *view;
    grave->text_length = subject.length + selectors.length;
    if (subject.bytes)
        grave->view.stream.identity.subject.bytes =
            memcpy(grave->text, subject.bytes, subject.length);
    grave->view.stream.selectors.bytes =
        memcpy(grave->text + subject.length, selectors.bytes, selectors.length);
    burial->graveyard->graves[burial->graveyard->count++] = grave;
    burial->count++;
    burial->text_bytes += grave->text_length;
}

static void bury_live(struct burial *burial, const struct worker_slot *worker_slot,
                      uint64_t died_ms)
{
    struct view view = {.pid = worker_slot->pid, .serial = worker_slot->serial};
    uint64_t position = stream_table_ring_count(worker_slot->stream_table, RING_ENDED);
    uint32_t end = stream_table_high_water(worker_slot->stream_table);
    for (uint32_t index = 0; index < end && has_room(burial); index++) {
        if (!stream_table_is_live(worker_slot->stream_table, index) ||
            !stream_table_snapshot(worker_slot->stream_table, index, &view.stream, NULL) ||
            !view_by_handle(&view, worker_slot->stream_table, &worker_slot->findings,
                            view.stream.handle, &burial->text))
            continue;
        view_end_as_orphan(&view, died_ms);
        dig(burial, &view, position++);
    }
}

static void bury_ended(struct burial *burial, const struct worker_slot *worker_slot)
{
    struct view view = {.pid = worker_slot->pid, .serial = worker_slot->serial};
    uint64_t position = stream_table_ring_count(worker_slot->stream_table, RING_ENDED);
    struct stream_handle handle;
    for (size_t i = 0; i < KEPT_GRAVES && has_room(burial); i++) {
        if (position == 0 ||
            !stream_table_ring_read(worker_slot->stream_table, RING_ENDED, --position, &handle) ||
            !view_by_handle(&view, worker_slot->stream_table, &worker_slot->findings, handle,
                            &burial->text))
            return;
        if (view.stream.status.state == STATE_FREE)
            dig(burial, &view, position);
    }
}

static int compare_newest_first(const void *first, const void *second)
{
    struct end_key a = (*(struct grave *const *)first)->key;
    struct end_key b = (*(struct grave *const *)second)->key;
    return end_key_is_older(a, b) - end_key_is_older(b, a);
}

void graveyard_bury(struct graveyard *graveyard, const struct worker_slot *worker_slot,
                    uint64_t died_ms)
{
    struct burial burial = {.graveyard = graveyard};
    bury_live(&burial, worker_slot, died_ms);
    bury_ended(&burial, worker_slot);
    buffer_free(&burial.text);

    qsort(graveyard->graves, graveyard->count, sizeof(struct grave *), compare_newest_first);
    size_t kept = 0, text_bytes = 0;
    while (kept < graveyard->count && kept < KEPT_GRAVES && text_bytes < KEPT_TEXT_BYTES)
        text_bytes += graveyard->graves[kept++]->text_length;
    keep_newest(graveyard, kept);
}

const struct grave *graveyard_before(const struct graveyard *graveyard, struct end_key key)
{
    size_t low = 0, high = graveyard->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_key_is_older(graveyard->graves[middle]->key, key))
            high = middle;
        else
            low = middle + 1;
    }
    return low < graveyard->count ? graveyard->graves[low] : NULL;
}
