/* Builds the reply to `topics` from two sources: the rows of the topic index, and the
 * selectors of the live streams.
 *
 * The job first chooses the rows and then counts their subscribers, so its memory depends on
 * `limit` and not on the number of topics. It runs as a list of stages, each of which may take
 * several slices. Each sort order has its own list: see by_name, by_events and the others. */
#include "admin/commands/list_topics.h"

#include "admin/commands/paging.h"
#include "admin/commands/top_k.h"
#include "admin/commands/topic_rows.h"
#include "admin/context.h"
#include "admin/diagnosis/busiest.h"
#include "admin/diagnosis/list_prefixes.h"
#include "admin/history/readers.h"
#include "admin/streams/iterator.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_ROWS 10000
#define MAX_SORTED_ROWS 1000
/* With more subscribed topics than this, the choice of the most subscribed is an estimate. */
#define RANKED_TOPICS 16384
#define BUSIEST_PREFIXES 20
#define KEYS_PER_SCAN 512
/* The scores of a top_k are integers. A rate of one event a second has this score. */
#define RATE_SCALE 1000

struct topic_listing;

/* Runs one slice of a stage. Returns true once the stage is complete. */
typedef bool stage(struct topic_listing *listing, struct slice slice);

typedef void stored_user(struct topic_listing *listing, struct text topic,
                         const struct topic_row *row);

struct topic_listing {
    struct sliced_job job;
    stage *const *stage;
    int (*compare)(const void *, const void *); /* NULL for a paged listing by name */
    size_t limit;
    struct buffer prefix, after;
    struct search search;
    struct topic_rows rows;
    struct top_k top_k;

    struct stream_iterator iterator;
    struct buffer text;
    void (*use_selectors)(struct topic_listing *listing, struct text selectors);

    struct selection readers;
    uint64_t now_ms, waiting_since_ms;
    struct buffer last_stored; /* the last key that the scan has passed; empty before a scan */
    size_t stored_count, max_stored;
    stored_user *use_stored;
};

static bool visit_stored(void *context, struct text topic, const struct topic_row *row)
{
    struct topic_listing *listing = context;
    if ((row->events > 0 || row->end > 0) && search_matches(&listing->search, topic)) {
        listing->use_stored(listing, topic, row);
        listing->stored_count++;
    }
    return listing->stored_count < listing->max_stored;
}

/* Returns false if the stage has to wait for the index, or has failed. */
static bool was_read(struct topic_listing *listing, enum index_result result)
{
    if (result == INDEX_OK)
        listing->waiting_since_ms = 0;
    else
        history_readers_retry(&listing->job, &listing->waiting_since_ms);
    return result == INDEX_OK;
}

/* Calls `use` for up to `max` topics in the requested range that have something retained. Returns
 * false if the slice ended first; the next call then continues the scan. */
static bool walk_stored(struct topic_listing *listing, size_t max, struct slice slice,
                        stored_user *use)
{
    listing->use_stored = use;
    listing->max_stored = max;
    if (listing->last_stored.length == 0)
        buffer_append_text(&listing->last_stored, buffer_text(&listing->after));
    bool is_done = false;
    while (!is_done && listing->stored_count < max) {
        if (slice_is_over(slice) ||
            !was_read(listing,
                      topic_reader_scan(listing->readers.topics, buffer_text(&listing->prefix),
                                        &listing->last_stored, KEYS_PER_SCAN, visit_stored, listing,
                                        &is_done)))
            return false;
    }
    listing->stored_count = listing->last_stored.length = 0;
    return true;
}

static bool visit_stream(void *context, const struct iterator_item *item)
{
    struct topic_listing *listing = context;
    struct stream_snapshot stream;
    if (stream_table_snapshot(item->worker->stream_table, item->index, &stream, &listing->text) &&
        stream.status.reason == REASON_NONE)
        listing->use_selectors(listing, stream.selectors);
    return true;
}

/* Calls `use` with the selectors of each live stream that has not begun to end. Returns false if
 * the slice ended first. */
static bool walk_streams(struct topic_listing *listing, struct slice slice,
                         void (*use)(struct topic_listing *, struct text))
{
    listing->use_selectors = use;
    if (iterator_run(&listing->iterator, listing->job.admin, slice, visit_stream, listing) !=
        ITERATOR_DONE)
        return false;
    listing->iterator = (struct stream_iterator){.scope = SCOPE_ALL};
    return true;
}

static bool matches_request(const struct topic_listing *listing, struct text selector)
{
    return text_starts_with(selector, buffer_text(&listing->prefix)) &&
           text_compare(selector, buffer_text(&listing->after)) > 0 &&
           selector.length <= TOPIC_MAX_BYTES && !selector_is_wildcard(selector) &&
           search_matches(&listing->search, selector);
}

static void add_stored_row(struct topic_listing *listing, struct text topic,
                           const struct topic_row *stored)
{
    struct listing_row *row = topic_rows_add(&listing->rows, topic);
    if (row) {
        row->events = stored->events;
        row->bytes = stored->bytes;
        row->rate = topic_row_rate(stored, listing->now_ms);
        row->finished = stored->end > 0;
    }
}

static bool add_first_stored(struct topic_listing *listing, struct slice slice)
{
    return walk_stored(listing, listing->limit + 1, slice, add_stored_row);
}

static void add_selector_rows(struct topic_listing *listing, struct text selectors)
{
    for (struct text selector; text_split(&selectors, '\n', &selector);)
        if (matches_request(listing, selector))
            topic_rows_add(&listing->rows, selector);
}

static bool add_first_subscribed(struct topic_listing *listing, struct slice slice)
{
    return walk_streams(listing, slice, add_selector_rows);
}

static void offer_events(struct topic_listing *listing, struct text topic,
                         const struct topic_row *row)
{
    top_k_offer(&listing->top_k, topic, row->events);
}

static bool rank_by_events(struct topic_listing *listing, struct slice slice)
{
    return walk_stored(listing, SIZE_MAX, slice, offer_events);
}

static void offer_bytes(struct topic_listing *listing, struct text topic,
                        const struct topic_row *row)
{
    top_k_offer(&listing->top_k, topic, row->bytes);
}

static bool rank_by_bytes(struct topic_listing *listing, struct slice slice)
{
    return walk_stored(listing, SIZE_MAX, slice, offer_bytes);
}

static void offer_rate(struct topic_listing *listing, struct text topic,
                       const struct topic_row *row)
{
    top_k_offer(&listing->top_k, topic,
                (uint64_t)(topic_row_rate(row, listing->now_ms) * RATE_SCALE));
}

static bool rank_by_rate(struct topic_listing *listing, struct slice slice)
{
    return walk_stored(listing, SIZE_MAX, slice, offer_rate);
}

static void rank_selectors(struct topic_listing *listing, struct text selectors)
{
    for (struct text selector; text_split(&selectors, '\n', &selector);)
        if (matches_request(listing, selector))
            top_k_increment(&listing->top_k, selector);
}

static bool rank_by_subscribers(struct topic_listing *listing, struct slice slice)
{
    return walk_streams(listing, slice, rank_selectors);
}

/* Empties the top_k, and makes a row for each of its `limit` highest topics. */
static bool add_ranked(struct topic_listing *listing, struct slice slice)
{
    struct top_k *top_k = &listing->top_k;
    for (; top_k->count > 0; top_k_remove_lowest(top_k)) {
        if (slice_is_over(slice))
            return false;
        if (top_k->count > listing->limit)
            continue;
        struct text topic = top_k_lowest(top_k);
        struct topic_row row;
        if (!was_read(listing, topic_reader_row(listing->readers.topics, topic, &row)))
            return false;
        add_stored_row(listing, topic, &row);
    }
    return true;
}

static void count_stream(struct topic_listing *listing, struct text selectors)
{
    topic_rows_count(&listing->rows, selectors);
}

static bool count_subscribers(struct topic_listing *listing, struct slice slice)
{
    return walk_streams(listing, slice, count_stream);
}

static bool write_answer(struct topic_listing *listing, struct slice slice)
{
    (void)slice;
    struct topic_rows *rows = &listing->rows;
    struct buffer *out = &listing->job.answer;
    topic_rows_end_count(rows);
    if (listing->compare)
        qsort(rows->rows, rows->count, sizeof(struct listing_row *), listing->compare);
    buffer_append_text(out, TEXT(",\"topics\":["));
    for (size_t i = 0; i < rows->count && i < listing->limit; i++) {
        const struct listing_row *row = rows->rows[i];
        buffer_append_text(out, i ? TEXT(",{\"topic\":") : TEXT("{\"topic\":"));
        buffer_append_json(out, row->topic);
        buffer_printf(out,
                      ",\"subscribers\":%" PRIu64 ",\"events\":%" PRIu64 ",\"bytes\":%" PRIu64
                      ",\"rate\":%.2f,\"finished\":%s}",
                      row->subscribers, row->events, row->bytes, row->rate,
                      row->finished ? "true" : "false");
    }
    buffer_append_text(out, TEXT("],\"next\":"));
    if (rows->count > listing->limit && !listing->compare)
        buffer_append_json(out, rows->rows[listing->limit - 1]->topic);
    else
        buffer_append_text(out, TEXT("null"));
    busiest_append_prefixes(listing->job.admin->busiest, buffer_text(&listing->prefix),
                            BUSIEST_PREFIXES, out);
    return true;
}

static int larger_first(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int compare_events(const void *first, const void *second)
{
    const struct listing_row *a = *(struct listing_row *const *)first;
    const struct listing_row *b = *(struct listing_row *const *)second;
    int sign = larger_first(a->events, b->events);
    sign = sign ? sign : larger_first(a->subscribers, b->subscribers);
    return sign ? sign : text_compare(a->topic, b->topic);
}

static int compare_bytes(const void *first, const void *second)
{
    int sign = larger_first((*(struct listing_row *const *)first)->bytes,
                            (*(struct listing_row *const *)second)->bytes);
    return sign ? sign : compare_events(first, second);
}

static int compare_subscribers(const void *first, const void *second)
{
    int sign = larger_first((*(struct listing_row *const *)first)->subscribers,
                            (*(struct listing_row *const *)second)->subscribers);
    return sign ? sign : compare_events(first, second);
}

static int compare_rates(const void *first, const void *second)
{
    double a = (*(struct listing_row *const *)first)->rate;
    double b = (*(struct listing_row *const *)second)->rate;
    int sign = (a < b) - (a > b);
    return sign ? sign : compare_subscribers(first, second);
}

static stage *const by_name[] = {add_first_stored, add_first_subscribed, count_subscribers,
                                 write_answer, NULL};
static stage *const by_events[] = {rank_by_events, add_ranked, count_subscribers, write_answer,
                                   NULL};
static stage *const by_bytes[] = {rank_by_bytes, add_ranked, count_subscribers, write_answer, NULL};
static stage *const by_rate[] = {rank_by_rate, add_ranked, count_subscribers, write_answer, NULL};
/* Stored topics are added as well. They fill the reply if streams name too few topics, and they may
 * have subscribers through wildcards. */
static stage *const by_subscribers[] = {rank_by_subscribers, add_ranked,   add_first_stored,
                                        count_subscribers,   write_answer, NULL};

static const struct order {
    const char *name;
    stage *const *stages;
    int (*compare)(const void *, const void *);
    size_t top_k_capacity; /* how many topics to rank; 0 means the request's limit */
} orders[] = {
    {"subscribers", by_subscribers, compare_subscribers, RANKED_TOPICS},
    {"events", by_events, compare_events, 0},
    {"bytes", by_bytes, compare_bytes, 0},
    {"rate", by_rate, compare_rates, 0},
};

static bool step(struct sliced_job *job, struct slice slice)
{
    struct topic_listing *listing = container_of(job, struct topic_listing, job);
    if (!history_readers_lend(job, &listing->readers))
        return true;
    listing->now_ms = clock_wall_ms();
    for (;;) {
        job->answer.failed |= listing->rows.failed || listing->top_k.failed ||
                              listing->prefix.failed || listing->after.failed ||
                              listing->text.failed || listing->last_stored.failed;
        if (job->answer.failed || !*listing->stage)
            return true;
        if (!(*listing->stage)(listing, slice))
            return job->error != NULL;
        listing->stage++;
    }
}

static void release(struct sliced_job *job)
{
    struct topic_listing *listing = container_of(job, struct topic_listing, job);
    topic_rows_free(&listing->rows);
    top_k_free(&listing->top_k);
    buffer_free(&listing->prefix);
    buffer_free(&listing->after);
    buffer_free(&listing->text);
    buffer_free(&listing->last_stored);
}

static bool choose_sort_order(struct topic_listing *listing, struct text sort, struct error *error)
{
    const struct order *order = NULL;
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (text_equals(sort, text_from(orders[i].name)))
            order = &orders[i];
    if (!order)
        return error_set(error, ERROR_BAD_REQUEST,
                         "\"sort\" must be \"subscribers\", \"events\", \"bytes\" or \"rate\"");
    if (listing->after.length > 0)
        return error_set(error, ERROR_BAD_REQUEST,
                         "a sorted listing has one page; leave out \"after\" or \"sort\"");
    listing->limit = min_u64(listing->limit, MAX_SORTED_ROWS);
    listing->stage = order->stages;
    listing->compare = order->compare;
    top_k_init(&listing->top_k, order->top_k_capacity ? order->top_k_capacity : listing->limit);
    topic_rows_init(&listing->rows, 2 * listing->limit + 1);
    return true;
}

static bool read_request(struct topic_listing *listing, struct admin_request *request)
{
    struct text prefix = TEXT(""), after = TEXT(""), sort = TEXT_ABSENT;
    listing->limit = PAGE_DEFAULT_LIMIT;
    if (!admin_request_text(request, FIELD_PREFIX, &prefix) ||
        !admin_request_text(request, FIELD_AFTER, &after) ||
        !admin_request_text(request, FIELD_SORT, &sort) ||
        !search_read(&listing->search, request) ||
        !admin_request_limit(request, MAX_ROWS, &listing->limit))
        return false;
    buffer_append_text(&listing->prefix, prefix);
    buffer_append_text(&listing->after, after);
    if (sort.bytes)
        return choose_sort_order(listing, sort, request->error);
    /* One extra row shows whether there is a next page. */
    topic_rows_init(&listing->rows, listing->limit + 1);
    listing->stage = by_name;
    return true;
}

struct sliced_job *list_topics(struct admin *admin, struct admin_request *request)
{
    bool by_prefix = false;
    if (!admin_request_flag(request, FIELD_BY_PREFIX, &by_prefix))
        return NULL;
    if (by_prefix)
        return list_prefixes(admin, request);
    struct topic_listing *listing = job_new(admin, sizeof *listing, request->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->job.release = release;
    if (read_request(listing, request))
        return &listing->job;
    job_free(&listing->job);
    return NULL;
}
