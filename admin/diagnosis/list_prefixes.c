/* Adds up the topics' rows by the part of their names that follows the request's prefix, up to the
 * next slash. The index is in byte order, so each such group is read in one piece, and only the
 * largest groups are kept. Topics with no further slash form the group of the prefix itself. */
#include "admin/diagnosis/list_prefixes.h"

#include "admin/history/readers.h"

#include <inttypes.h>

#define DEFAULT_ROWS 20
#define MAX_ROWS 100
#define KEYS_PER_SCAN 512

struct group {
    uint64_t topics, events, bytes;
    double rate;
    size_t length;
    char name[TOPIC_MAX_BYTES];
};

struct prefix_listing {
    struct sliced_job job;
    uint64_t now_ms, waiting_since_ms;
    struct buffer after;
    struct group own, current;
    size_t limit, count;
    struct group largest[]; /* the most bytes first; there is room for `limit` */
};

static struct text name_of(const struct group *group)
{
    return (struct text){group->name, group->length};
}

static void keep_if_large(struct prefix_listing *listing, const struct group *group)
{
    size_t at = listing->count;
    while (at > 0 && listing->largest[at - 1].bytes < group->bytes)
        at--;
    if (at == listing->limit || (group->topics == 0 && group->rate == 0))
        return;
    listing->count = min_u64(listing->count + 1, listing->limit);
    memmove(&listing->largest[at + 1], &listing->largest[at],
            (listing->count - at - 1) * sizeof *group);
    listing->largest[at] = *group;
}

static bool add_topic(void *context, struct text topic, const struct topic_row *row)
{
    struct prefix_listing *listing = context;
    struct text rest = text_skip(topic, listing->own.length);
    const char *slash = memchr(rest.bytes, '/', rest.length);
    struct group *group = slash ? &listing->current : &listing->own;
    struct text name = {topic.bytes, slash ? (size_t)(slash + 1 - topic.bytes) : group->length};
    if (!text_equals(name, name_of(group))) {
        keep_if_large(listing, group);
        memset(group, 0, offsetof(struct group, name));
        group->length = text_copy(group->name, name).length;
    }
    group->topics += row->events > 0 || row->end > 0;
    group->events += row->events;
    group->bytes += row->bytes;
    group->rate += topic_row_rate(row, listing->now_ms);
    return true;
}

static void write_answer(const struct prefix_listing *listing, struct buffer *out)
{
    buffer_append_text(out, TEXT(",\"topics\":[],\"next\":null,\"prefixes\":["));
    for (size_t i = 0; i < listing->count; i++) {
        const struct group *group = &listing->largest[i];
        buffer_append_text(out, i ? TEXT(",{\"prefix\":") : TEXT("{\"prefix\":"));
        buffer_append_json(out, name_of(group));
        buffer_printf(out,
                      ",\"topics\":%" PRIu64 ",\"events\":%" PRIu64 ",\"bytes\":%" PRIu64
                      ",\"rate\":%.2f}",
                      group->topics, group->events, group->bytes, group->rate);
    }
    buffer_append_text(out, TEXT("]"));
}

static bool step(struct sliced_job *job, struct slice slice)
{
    struct prefix_listing *listing = container_of(job, struct prefix_listing, job);
    struct selection readers;
    if (!history_readers_lend(job, &readers))
        return true;
    listing->now_ms = clock_wall_ms();
    for (bool is_done = false; !is_done && !listing->after.failed;) {
        if (topic_reader_scan(readers.topics, name_of(&listing->own), &listing->after,
                              KEYS_PER_SCAN, add_topic, listing, &is_done) != INDEX_OK)
            return history_readers_retry(job, &listing->waiting_since_ms);
        listing->waiting_since_ms = 0;
        if (!is_done && slice_is_over(slice))
            return false;
    }
    job->answer.failed |= listing->after.failed;
    keep_if_large(listing, &listing->current);
    keep_if_large(listing, &listing->own);
    write_answer(listing, &job->answer);
    return true;
}

static void release(struct sliced_job *job)
{
    buffer_free(&container_of(job, struct prefix_listing, job)->after);
}

struct sliced_job *list_prefixes(struct admin *admin, struct admin_request *request)
{
    struct text prefix = TEXT(""), unsupported = TEXT_ABSENT;
    size_t limit = DEFAULT_ROWS;
    if (!admin_request_text(request, FIELD_PREFIX, &prefix) ||
        !admin_request_text(request, FIELD_SORT, &unsupported) ||
        !admin_request_text(request, FIELD_SEARCH, &unsupported) ||
        !admin_request_text(request, FIELD_AFTER, &unsupported) ||
        !admin_request_limit(request, MAX_ROWS, &limit))
        return NULL;
    if (unsupported.bytes || prefix.length > TOPIC_MAX_BYTES) {
        error_set(request->error, ERROR_BAD_REQUEST, "%s",
                  unsupported.bytes ? "\"by_prefix\" gives one page, with the most bytes first; "
                                      "leave out \"sort\", \"search\" and \"after\""
                                    : "\"prefix\" is longer than any topic");
        return NULL;
    }
    struct prefix_listing *listing =
        job_new(admin, sizeof *listing + limit * sizeof(struct group), request->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->job.release = release;
    listing->limit = limit;
    listing->own.length = text_copy(listing->own.name, prefix).length;
    return &listing->job;
}
