/* Builds the reply to `history` in stages: it turns `after` and `since` into a range of positions,
 * reads the events of that range until the page is full, and then asks the index what the page's
 * part of the range has lost. Asking last means that an eviction during the job is reported too. */
#include "admin/history/list_events.h"

#include "admin/context.h"
#include "admin/history/readers.h"
#include "admin/history/walk.h"
#include "admin/protocol/access.h"
#include "base/model/durable/content.h"
#include "base/model/sse_encode.h"
#include "base/util/rfc3339.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_LIMIT 100
#define MAX_LIMIT 1000
/* A page ends with the event that takes it past this size. */
#define PAGE_BYTES (1u << 20)

enum stage {
    STAGE_START,
    STAGE_SEARCH, /* for the position of `since` */
    STAGE_READ,
    STAGE_LOSSES,
    STAGE_DONE,
};

struct event_listing {
    struct sliced_job job;
    enum stage stage;
    uint64_t waiting_since_ms;

    struct selection selection;
    struct text *selectors; /* one allocation, with their bytes */
    struct read_grants *grants;
    struct event_id cursor; /* from `after` */
    bool has_since, is_reverse;
    size_t limit;

    struct time_search search;
    struct walk walk;
    uint64_t floor, ceiling; /* the request's range of positions is (floor, ceiling] */
    uint64_t last;           /* the position of the page's last event */
    size_t count;
    bool has_more, has_gap;
    struct buffer data;
};

static enum walk_result fail(struct event_listing *listing, const struct error *error)
{
    listing->job.error = error;
    return WALK_END;
}

static enum walk_result apply_cursor(struct event_listing *listing)
{
    static const struct error ahead = {ERROR_UNAVAILABLE,
                                       "this node has not received the event \"after\" yet"};
    static const struct error unknown = {ERROR_BAD_REQUEST,
                                         "\"after\" is not the id of an event in this history"};
    char id[EVENT_ID_BYTES];
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(
        listing->selection.log, (struct text){id, event_id_format(listing->cursor, id)}, &position);
    if (kind == CURSOR_AHEAD)
        return fail(listing, &ahead);
    if (kind == CURSOR_UNKNOWN && listing->is_reverse)
        return fail(listing, &unknown);
    listing->has_gap = kind == CURSOR_UNKNOWN;
    if (listing->is_reverse)
        listing->ceiling = position - (position > 0);
    else
        listing->floor = position;
    return WALK_END;
}

static enum walk_result start(struct event_listing *listing)
{
    listing->ceiling = log_reader_committed(listing->selection.log);
    listing->search.high = listing->has_since ? listing->ceiling : 0;
    return listing->cursor.epoch ? apply_cursor(listing) : WALK_END;
}

static enum walk_result search(struct event_listing *listing)
{
    enum walk_result result = time_search_step(&listing->search, &listing->selection);
    if (result != WALK_END)
        return result;
    uint64_t deleted;
    if (selection_deleted_through(&listing->selection, &deleted) != INDEX_OK)
        return WALK_RETRY;
    listing->floor = max_u64(listing->floor, listing->search.low);
    listing->walk = (struct walk){max_u64(listing->floor, min_u64(deleted, listing->ceiling)),
                                  listing->ceiling, .is_backwards = listing->is_reverse};
    return WALK_END;
}

static void append_id(struct event_listing *listing, uint64_t position)
{
    char id[EVENT_ID_BYTES];
    size_t length = log_reader_format_id(listing->selection.log, position, id);
    buffer_append_json(&listing->job.answer, (struct text){id, length});
}

static void append_event(struct event_listing *listing, const struct log_entry *entry,
                         struct text topic)
{
    struct buffer *out = &listing->job.answer;
    struct text name = TEXT("");
    buffer_clear(&listing->data);
    if (entry->record->is_binary)
        durable_append_as_text(&listing->data, entry->record->settings, entry->wire);
    else
        sse_decode_event(entry->wire, &name, &listing->data);
    buffer_append_text(out, listing->count++ ? TEXT(",{\"id\":") : TEXT("{\"id\":"));
    append_id(listing, entry->position);
    buffer_append_text(out, TEXT(",\"topic\":"));
    buffer_append_json(out, topic);
    buffer_append_text(out, TEXT(",\"event\":"));
    buffer_append_json(out, name.length > 0 ? name : TEXT("message"));
    buffer_printf(out, ",\"time_ms\":%" PRIu64 ",\"data\":", entry->time_us / 1000);
    buffer_append_json(out, buffer_text(&listing->data));
    buffer_append_text(out, TEXT("}"));
    out->failed |= listing->data.failed;
    listing->last = entry->position;
}

static bool is_listed(const struct event_listing *listing, const struct log_entry *entry)
{
    return !entry->is_end && entry->time_us >= listing->search.time_us;
}

/* It reads one event beyond a full page, so that `next` is null exactly when none follows. */
static enum walk_result read_event(struct event_listing *listing)
{
    uint64_t position;
    enum walk_result result = walk_peek(&listing->walk, &listing->selection, &position);
    if (result != WALK_FOUND)
        return result;
    struct log_entry entry;
    struct text topic;
    enum selected selected = selection_read(&listing->selection, position, &entry, &topic);
    if (selected == SELECTED_RETRY)
        return WALK_RETRY;
    listing->walk.taken++;
    listing->has_gap |= selected == SELECTED_DAMAGED;
    if (selected != SELECTED_READABLE || !is_listed(listing, &entry))
        return WALK_AGAIN;
    listing->has_more =
        listing->count == listing->limit || listing->job.answer.length >= PAGE_BYTES;
    if (listing->has_more)
        return WALK_END;
    append_event(listing, &entry, topic);
    return WALK_AGAIN;
}

/* The rules are a subscriber's: reading forwards from `after` is like resuming, and anything else
 * is like a replay. A deletion is never a gap here. */
static enum walk_result find_losses(struct event_listing *listing)
{
    uint64_t after = listing->has_more && listing->is_reverse ? listing->last : listing->floor;
    uint64_t through = listing->has_more && !listing->is_reverse ? listing->last : listing->ceiling;
    bool is_resuming = listing->cursor.epoch && !listing->is_reverse;
    struct topic_loss loss;
    if (selection_loss(&listing->selection, after, true, &loss) != INDEX_OK)
        return WALK_RETRY;
    uint64_t first, last;
    bool has_lost_range =
        (is_resuming ? log_reader_next_lost_range : log_reader_next_recent_lost_range)(
            listing->selection.log, max_u64(after, loss.first), &first, &last) &&
        first <= through;
    listing->has_gap |= after < through && (has_lost_range || loss.evicted || loss.uncertain ||
                                            (is_resuming && (loss.trimmed || loss.forgotten)));
    return WALK_END;
}

static void end_page(struct event_listing *listing)
{
    struct buffer *out = &listing->job.answer;
    buffer_append_text(out, TEXT("],\"next\":"));
    if (listing->has_more)
        append_id(listing, listing->last);
    else
        buffer_append_text(out, TEXT("null"));
    buffer_printf(out, ",\"gap\":%s", listing->has_gap ? "true" : "false");
}

static bool step(struct sliced_job *job, struct slice slice)
{
    static enum walk_result (*const stages[])(struct event_listing *) = {
        [STAGE_START] = start,
        [STAGE_SEARCH] = search,
        [STAGE_READ] = read_event,
        [STAGE_LOSSES] = find_losses,
    };
    struct event_listing *listing = container_of(job, struct event_listing, job);
    if (!history_readers_lend(job, &listing->selection))
        return true;
    while (listing->stage != STAGE_DONE && !job->error) {
        enum walk_result result = stages[listing->stage](listing);
        if (result == WALK_RETRY)
            return history_readers_retry(job, &listing->waiting_since_ms);
        listing->waiting_since_ms = 0;
        if (result == WALK_END)
            listing->stage++;
        else if (slice_is_over(slice))
            return false;
    }
    end_page(listing);
    return true;
}

static void release(struct sliced_job *job)
{
    struct event_listing *listing = container_of(job, struct event_listing, job);
    free(listing->selectors);
    read_grants_release(listing->grants);
    buffer_free(&listing->data);
}

static bool read_selectors(struct event_listing *listing, struct admin_request *request)
{
    struct text given[SELECTORS_MAX];
    size_t count = 0, bytes = 0, most = listing->job.admin->config->limits.selectors;
    if (!admin_request_topics(request, given, &count))
        return false;
    if (count == 0 || count > most)
        return error_set(request->error, ERROR_BAD_REQUEST,
                         "\"topic\" lists %zu selectors, and limits.selectors allows %zu", count,
                         most);
    for (size_t i = 0; i < count; i++) {
        const char *error_text = selector_error(given[i]);
        if (error_text)
            return error_set(request->error, ERROR_BAD_REQUEST, "\"topic\" %s", error_text);
        listing->selection.has_deep_wildcard |= selector_is_deep(given[i]);
        bytes += given[i].length;
    }
    listing->selectors = malloc(count * sizeof *given + bytes);
    if (!listing->selectors)
        return error_set(request->error, ERROR_UNAVAILABLE, "the broker is out of memory");
    char *space = (char *)(listing->selectors + count);
    for (size_t i = 0; i < count; space += given[i++].length)
        listing->selectors[i] = text_copy(space, given[i]);
    selection_sort(listing->selectors, count);
    listing->selection.selectors = listing->selectors;
    listing->selection.count = count;
    return true;
}

static bool read_grants(struct event_listing *listing, const struct admin_request *request)
{
    const struct caller *caller = request->caller;
    if (!caller)
        listing->grants = read_grants_all();
    else if (caller->claims && !read_grants_from_selectors(
                                   &caller->claims->grants[GRANT_SUBSCRIBE], listing->selectors,
                                   listing->selection.count, &listing->grants))
        return error_set(request->error, ERROR_UNAVAILABLE, "the broker is out of memory");
    listing->selection.grants = listing->grants;
    return true;
}

static bool read_range(struct event_listing *listing, struct admin_request *request)
{
    struct text after = TEXT_ABSENT, since = TEXT_ABSENT;
    listing->limit = DEFAULT_LIMIT;
    if (!admin_request_text(request, FIELD_AFTER, &after) ||
        !admin_request_text(request, FIELD_SINCE, &since) ||
        !admin_request_flag(request, FIELD_REVERSE, &listing->is_reverse) ||
        !admin_request_limit(request, MAX_LIMIT, &listing->limit))
        return false;
    if (after.length > 0 && !event_id_parse(after, &listing->cursor))
        return error_set(
            request->error, ERROR_BAD_REQUEST,
            "\"after\" must be an event's id, such as the \"next\" of an earlier page");
    listing->has_since = since.bytes != NULL;
    return !listing->has_since || rfc3339_parse(since, &listing->search.time_us) ||
           error_set(request->error, ERROR_BAD_REQUEST,
                     "\"since\" must be a time with its zone, such as \"2026-01-31T09:00:00Z\"; in "
                     "a URL, write + as %%2B");
}

struct sliced_job *list_events(struct admin *admin, struct admin_request *request)
{
    struct event_listing *listing = job_new(admin, sizeof *listing, request->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->job.release = release;
    buffer_append_text(&listing->job.answer, TEXT(",\"events\":["));
    if (read_selectors(listing, request) && read_grants(listing, request) &&
        read_range(listing, request))
        return &listing->job;
    job_free(&listing->job);
    return NULL;
}
