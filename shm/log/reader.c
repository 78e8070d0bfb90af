/* Reads the log by position: the newest records from shared memory, and the others from their
 * segments, through a small cache. A position does not say which segment list holds it, so each
 * list that covers the position is tried, starting with the one that held the previous record. */
#include "shm/log/reader.h"

#include "base/util/clock.h"
#include "shm/log/segment_cache.h"
#include "shm/log/shared_state.h"
#include "shm/region.h"

#include <errno.h>
#include <stdlib.h>

/* Streams that are this few records behind still read from shared memory. Replays read the files,
 * which is how damage is noticed while it can still be contained. */
#define LIVE_MARGIN 32
/* A page that the disk cannot read never arrives in the page cache. The master finds that out. */
#define SUSPECT_AFTER_MS 300

struct log_reader {
    const struct log_shared *shared;
    struct segment_cache *cache;

    uint64_t followed;
    bool is_caught_up;
    uint64_t live_from; /* later positions may be read from shared memory */

    struct record record;  /* the one that was read last; its position is 0 if there is none */
    bool record_is_recent; /* its texts are in `copy` */
    unsigned last_list;

    uint64_t suspect;
    uint64_t awaited, awaited_since_ms; /* a position whose read is waiting for the disk, or 0 */
    char *copy;                         /* RECENT_RECORD_MAX_BYTES */
};

static struct log_reader *open_reader(int log_fd, int history_fd, bool may_block,
                                      struct error *error)
{
    struct log_reader *reader = calloc(1, sizeof *reader);
    if (reader) {
        reader->cache = segment_cache_new(history_fd, may_block);
        reader->copy = malloc(RECENT_RECORD_MAX_BYTES);
        reader->shared = log_shared_attach(log_fd);
    }
    if (!reader || !reader->cache || !reader->copy || !reader->shared) {
        error_set(error, ERROR_UNAVAILABLE, "cannot map the event log: %s", strerror(errno));
        log_reader_close(reader);
        return NULL;
    }
    reader->followed = reader->live_from = reader->shared->committed;
    return reader;
}

struct log_reader *log_reader_open(int log_fd, int history_fd, struct error *error)
{
    return open_reader(log_fd, history_fd, false, error);
}

struct log_reader *log_reader_open_blocking(int log_fd, int history_fd, struct error *error)
{
    return open_reader(log_fd, history_fd, true, error);
}

bool log_reader_reattach(struct log_reader *reader, int log_fd)
{
    /* Mapping over the old state keeps every pointer to it valid. */
    return region_replace((void *)reader->shared, sizeof *reader->shared, log_fd);
}

void log_reader_close(struct log_reader *reader)
{
    if (!reader)
        return;
    segment_cache_free(reader->cache);
    log_shared_detach(reader->shared);
    free(reader->copy);
    free(reader);
}

uint64_t log_reader_committed(const struct log_reader *reader)
{
    return reader->shared->committed;
}

uint64_t log_reader_complete_ms(const struct log_reader *reader)
{
    return reader->shared->complete_ms;
}

bool log_reader_lacks_kept_events(const struct log_reader *reader)
{
    return reader->shared->lacks_kept_events;
}

static bool read_recent(struct log_reader *reader, uint64_t position)
{
    const struct recent_records *ring = &reader->shared->recent;
    if (position <= reader->live_from || position <= ring->dropped_through)
        return false;
    if (!reader->record_is_recent || reader->record.position != position)
        reader->record_is_recent =
            recent_records_read(ring, position, reader->copy, &reader->record);
    return reader->record_is_recent;
}

/* The first position from `position` on that a list may hold. See log_segment_table_locate. */
static uint64_t locate(const struct log_reader *reader, unsigned list_index, uint64_t position,
                       struct log_place *place)
{
    const struct log_segment_table *table = &reader->shared->segments;
    uint64_t evicted_through = table->lists[list_index].evicted_through;
    if (position <= evicted_through && !table->lists[list_index].holds_kept)
        position = evicted_through + 1;
    return log_segment_table_locate(table, list_index, position, place);
}

static enum block_result read_from_list(struct log_reader *reader, unsigned list_index,
                                        uint64_t position)
{
    struct log_place place;
    if (locate(reader, list_index, position, &place) != position)
        return BLOCK_ABSENT;
    enum block_result result = segment_cache_find(reader->cache, &place, position, &reader->record);
    if (result != BLOCK_DAMAGED)
        return result;
    /* The file may have been evicted or replaced since it was located. */
    struct segment_file tried = place.file;
    if (locate(reader, list_index, position, &place) != position)
        return BLOCK_ABSENT;
    errno = EAGAIN;
    return segment_file_equals(place.file, tried) && !reader->shared->is_closed ? BLOCK_DAMAGED
                                                                                : BLOCK_RETRY;
}

static enum block_result read_from_files(struct log_reader *reader, uint64_t position)
{
    reader->record_is_recent = false;
    enum block_result outcome = BLOCK_ABSENT;
    int errnum = 0;
    unsigned list_index = reader->last_list;
    for (uint32_t untried = reader->shared->lists_used; untried;) {
        if (!(untried >> list_index & 1))
            list_index = (unsigned)__builtin_ctz(untried);
        untried &= ~(UINT32_C(1) << list_index);
        enum block_result result = read_from_list(reader, list_index, position);
        if (result == BLOCK_FOUND) {
            reader->last_list = list_index;
            return result;
        }
        if (result == BLOCK_RETRY)
            errnum = errno;
        else if (result == BLOCK_DAMAGED)
            outcome = result;
    }
    errno = errnum;
    return errnum ? BLOCK_RETRY : outcome;
}

/* Watches one waiting position at a time, until it is read or has been reported. */
static void note_wait(struct log_reader *reader, uint64_t position)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (reader->awaited != 0 && now_ms < reader->awaited_since_ms + SUSPECT_AFTER_MS)
        return;
    if (reader->awaited == position) {
        reader->suspect = position;
        reader->awaited = 0;
    } else if (reader->awaited == 0 ||
               now_ms >= reader->awaited_since_ms + 2 * (uint64_t)SUSPECT_AFTER_MS) {
        reader->awaited = position;
        reader->awaited_since_ms = now_ms;
    }
}

static enum log_step to_entry(struct log_reader *reader, struct log_entry *out)
{
    const struct record *record = &reader->record;
    const struct log_segment_list *list = &reader->shared->segments.lists[record->list_index];
    bool past_eviction = record->position <= list->evicted_through;
    if (record->kind == RECORD_LOST_RANGE)
        return LOG_DAMAGED;
    if ((past_eviction && !list->holds_kept) ||
        !(record_is_event_or_end(record) || record->kind == RECORD_DELETE ||
          record->kind == RECORD_SETTINGS))
        return LOG_SKIPPED;
    *out = (struct log_entry){
        .position = record->position,
        .time_us = record->time_us,
        .is_end = record->kind == RECORD_END,
        .is_deletion = record->kind == RECORD_DELETE,
        .past_eviction = past_eviction,
        .topics = record->topics,
        .wire = record->wire,
        .record = record,
    };
    return record->kind == RECORD_SETTINGS ? LOG_SKIPPED : LOG_ENTRY;
}

enum log_step log_reader_read_written(struct log_reader *reader, uint64_t position,
                                      struct log_entry *out)
{
    if (read_recent(reader, position))
        return to_entry(reader, out);
    enum block_result result = read_from_files(reader, position);
    if (result == BLOCK_RETRY) {
        if (errno == EAGAIN)
            note_wait(reader, position);
        return LOG_RETRY;
    }
    if (position == reader->awaited)
        reader->awaited = 0;
    if (result == BLOCK_FOUND)
        return to_entry(reader, out);
    if (result == BLOCK_DAMAGED)
        reader->suspect = position;
    return result == BLOCK_DAMAGED || log_shared_in_lost_range(reader->shared, position)
               ? LOG_DAMAGED
               : LOG_SKIPPED;
}

enum log_step log_reader_read(struct log_reader *reader, uint64_t position, struct log_entry *out)
{
    return position > reader->shared->committed ? LOG_END
                                                : log_reader_read_written(reader, position, out);
}

/* `position` has no entry. Returns the last position of the run that is known to have none, and
 * that is either wholly inside a lost range or wholly outside. */
static uint64_t end_of_empty_run(const struct log_reader *reader, uint64_t position)
{
    uint64_t last = reader->shared->committed;
    struct log_place place;
    for (uint32_t used = reader->shared->lists_used; used && last > position; used &= used - 1)
        last =
            min_u64(last, locate(reader, (unsigned)__builtin_ctz(used), position + 1, &place) - 1);
    struct log_lost_range lost;
    if (log_shared_next_lost_range(reader->shared, position - 1, &lost))
        last = min_u64(last, lost.first <= position ? lost.last : lost.first - 1);
    return max_u64(last, position);
}

enum log_step log_reader_follow(struct log_reader *reader, struct log_entry *out)
{
    uint64_t position = reader->followed + 1;
    if (reader->is_caught_up && position > reader->live_from + LIVE_MARGIN)
        reader->live_from = position - LIVE_MARGIN;
    enum log_step step = log_reader_read(reader, position, out);
    reader->is_caught_up = step == LOG_END;
    if (step == LOG_ENTRY)
        reader->followed = position;
    else if (step == LOG_SKIPPED || step == LOG_DAMAGED)
        reader->followed = end_of_empty_run(reader, position);
    return step;
}

uint64_t log_reader_followed(const struct log_reader *reader)
{
    return reader->followed;
}

void log_reader_refresh(struct log_reader *reader)
{
    segment_cache_trim(reader->cache);
}

uint64_t log_reader_take_suspect(struct log_reader *reader)
{
    uint64_t suspect = reader->suspect;
    reader->suspect = 0;
    return suspect;
}

uint64_t log_reader_evicted_through(const struct log_reader *reader, unsigned list_index)
{
    return reader->shared->segments.lists[list_index].evicted_through;
}

bool log_reader_list_keeps(const struct log_reader *reader, unsigned list_index)
{
    return reader->shared->segments.lists[list_index].keeps;
}

bool log_reader_is_clustered(const struct log_reader *reader)
{
    return reader->shared->clustered;
}

/* Finds the first committed lost range that ends after `after`, and was lost at or after
 * `since_ms`. */
static bool next_lost_range(const struct log_reader *reader, uint64_t after, uint64_t since_ms,
                            uint64_t *first, uint64_t *last)
{
    struct log_lost_range range = {.last = after};
    do {
        if (!log_shared_next_lost_range(reader->shared, range.last, &range))
            return false;
    } while (range.time_ms < since_ms);
    *first = range.first;
    *last = min_u64(range.last, reader->shared->committed);
    return *last >= *first && *last > after;
}

bool log_reader_next_lost_range(const struct log_reader *reader, uint64_t after, uint64_t *first,
                                uint64_t *last)
{
    return next_lost_range(reader, after, 0, first, last);
}

bool log_reader_next_recent_lost_range(const struct log_reader *reader, uint64_t after,
                                       uint64_t *first, uint64_t *last)
{
    const struct log_shared *shared = reader->shared;
    return after < shared->lost_ranges_through &&
           next_lost_range(reader, after, clock_since(clock_wall_ms(), shared->longest_max_age_ms),
                           first, last);
}

enum log_cursor log_reader_resolve(const struct log_reader *reader, struct text id,
                                   uint64_t *position)
{
    struct event_id parsed;
    if (!event_id_parse(id, &parsed))
        return CURSOR_UNKNOWN;
    return log_shared_resolve(reader->shared, parsed, position);
}

size_t log_reader_format_id(const struct log_reader *reader, uint64_t position,
                            char out[EVENT_ID_BYTES])
{
    return event_id_format(log_shared_id(reader->shared, position), out);
}
