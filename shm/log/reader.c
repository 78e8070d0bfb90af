/* Follows the chains of the log through read-only mappings, and merges them by sequence.
 *
 * For each chain it keeps the segments that hold entries which it has given out, each with an index
 * of 8 bytes an entry. A mapping outlives its file, so evicted entries can still be handed back. */
#include "shm/log/reader.h"

#include "shm/log/files.h"
#include "shm/log/shared_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct place {
    uint32_t step; /* the sequence, less the segment's first */
    uint32_t offset;
};

struct mapping {
    uint64_t segment; /* its index in the shared chain */
    uint64_t first;
    const char *bytes; /* NULL if the file could not be had */
    size_t capacity;
    size_t readable; /* less than `capacity` if the file was found cut short */
    struct place *places;
    uint32_t place_count, place_capacity;
    uint32_t taken; /* by log_reader_take_evicted */
};

struct follower {
    const struct log_segment_list *segment_list;
    struct mapping *mappings; /* oldest first; the last is being read */
    size_t mapping_count;
    uint64_t next_segment; /* to be mapped */
    bool reading;          /* the last mapping may have more */
    size_t offset;         /* in the last mapping: of `next`, or where to look for it */
    bool has_next;
    struct record next;
    uint64_t last; /* the sequence of the last record passed */
};

struct log_reader {
    const struct log_shared *shared;
    int folder;
    uint64_t position;
    uint64_t uncertain_through; /* for damage that the writer does not know of */
    struct follower followers[LOG_SEGMENT_LISTS];
};

struct log_reader *log_reader_open(int log_fd, int history_fd, struct error *error)
{
    struct log_reader *reader = calloc(1, sizeof *reader);
    if (reader)
        reader->shared = log_shared_attach(log_fd);
    if (!reader || !reader->shared) {
        error_set(error, ERROR_UNAVAILABLE, "cannot map the event log: %s", strerror(errno));
        free(reader);
        return NULL;
    }
    reader->folder = history_fd;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        reader->followers[i].segment_list = &reader->shared->segment_lists[i];
    return reader;
}

static void release_mapping(struct mapping *mapping)
{
    if (mapping->bytes)
        munmap((void *)mapping->bytes, mapping->capacity);
    free(mapping->places);
}

void log_reader_close(struct log_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct follower *follower = &reader->followers[i];
        for (size_t j = 0; j < follower->mapping_count; j++)
            release_mapping(&follower->mappings[j]);
        free(follower->mappings);
    }
    log_shared_detach(reader->shared);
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

uint64_t log_reader_position(const struct log_reader *reader)
{
    return reader->position;
}

/* False if it is worth another try. A file that is gone or unreadable leaves an empty mapping. */
static bool map_file(int folder, const char *name, uint64_t length, struct mapping *mapping)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != EMFILE && errno != ENFILE && errno != ENOMEM;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(fd, &status) == 0)
        bytes = mmap(NULL, mapping->capacity, PROT_READ, MAP_SHARED, fd, 0);
    int error_number = errno;
    close(fd);
    errno = error_number;
    if (bytes == MAP_FAILED)
        return error_number != ENOMEM;
    mapping->bytes = bytes;
    mapping->readable =
        (uint64_t)status.st_size < length ? (size_t)status.st_size : mapping->capacity;
    return true;
}

/* For a segment that live subscribers have left behind. Its pages stay in the page cache, and a
 * replay maps them again. */
static void put_to_rest(struct mapping *mapping)
{
    if (mapping->bytes)
        (void)madvise((void *)mapping->bytes, mapping->capacity, MADV_DONTNEED);
    if (mapping->place_count == 0)
        return;
    struct place *fitted = reallocarray(mapping->places, mapping->place_count, sizeof *fitted);
    if (fitted) {
        mapping->places = fitted;
        mapping->place_capacity = mapping->place_count;
    }
}

static bool map_next_segment(struct log_reader *reader, struct follower *follower)
{
    const struct log_segment *segment =
        &follower->segment_list->segments[follower->next_segment % LOG_SEGMENTS];
    struct mapping mapping = {
        .segment = follower->next_segment,
        .first = segment->first,
        .capacity = segment->capacity,
    };
    uint64_t length = segment->length;
    if (mapping.segment < follower->segment_list->first_segment)
        return true; /* evicted meanwhile, so what was just read may be another's */

    struct mapping *grown =
        reallocarray(follower->mappings, follower->mapping_count + 1, sizeof *grown);
    if (!grown)
        return false;
    follower->mappings = grown;
    struct log_name name =
        log_segment_name((unsigned)(follower - reader->followers), mapping.first);
    if (!map_file(reader->folder, name.text, length, &mapping))
        return false;
    if (follower->mapping_count >= 2)
        put_to_rest(&follower->mappings[follower->mapping_count - 2]);
    follower->mappings[follower->mapping_count++] = mapping;
    follower->next_segment++;
    follower->reading = true;
    follower->offset = LOG_FILE_HEADER_BYTES;
    return true;
}

/* Looks for the next retained record in the segment that is being read. */
static void search_mapping(struct follower *follower)
{
    const struct mapping *mapping = &follower->mappings[follower->mapping_count - 1];
    uint64_t length = follower->segment_list->segments[mapping->segment % LOG_SEGMENTS].length;
    if (mapping->segment < follower->segment_list->first_segment)
        return;
    if (length > mapping->readable)
        length = mapping->readable;
    while (follower->offset < length && !follower->has_next) {
        struct text rest = {mapping->bytes + follower->offset, length - follower->offset};
        size_t skipped;
        bool found = record_find(rest, 0, &skipped, &follower->next) == RECORD_FOUND;
        follower->offset += skipped;
        uint64_t position = follower->next.position;
        follower->has_next = found && position > follower->segment_list->evicted_through &&
                             position > follower->last && position - mapping->first <= UINT32_MAX;
        if (found && !follower->has_next)
            follower->offset += follower->next.length;
    }
}

/* Sets has_next if the chain has another record. False if out of descriptors or memory. */
static bool look_ahead(struct log_reader *reader, struct follower *follower)
{
    if (follower->has_next && follower->next.position <= follower->segment_list->evicted_through)
        follower->has_next = false;
    while (!follower->has_next) {
        /* Read first: once a segment has a successor, its length is final. */
        uint64_t end = follower->segment_list->end_segment;
        if (follower->reading)
            search_mapping(follower);
        if (follower->has_next)
            break;
        uint64_t first = follower->segment_list->first_segment;
        if (follower->next_segment < first)
            follower->next_segment = first;
        if (follower->next_segment >= end)
            break;
        follower->reading = false;
        if (!map_next_segment(reader, follower))
            return false;
    }
    return true;
}

static bool index_next(struct follower *follower)
{
    struct mapping *mapping = &follower->mappings[follower->mapping_count - 1];
    if (mapping->place_count == mapping->place_capacity) {
        uint32_t capacity = mapping->place_capacity + mapping->place_capacity / 2 + 64;
        struct place *grown = reallocarray(mapping->places, capacity, sizeof *grown);
        if (!grown)
            return false;
        mapping->places = grown;
        mapping->place_capacity = capacity;
    }
    mapping->places[mapping->place_count++] = (struct place){
        .step = (uint32_t)(follower->next.position - mapping->first),
        .offset = (uint32_t)follower->offset,
    };
    return true;
}

static void to_entry(const struct record *record, struct log_entry *out)
{
    *out = (struct log_entry){
        .position = record->position,
        .time_us = record->time_us,
        .is_end = record->kind == RECORD_END,
        .topics = record->topics,
        .wire = record->wire,
    };
}

/* A record that is not there, though neither evicted nor in a hole, was damaged under a running
 * broker. */
static void account_for(struct log_reader *reader, uint64_t missing, uint64_t evicted_through)
{
    if (missing > evicted_through && missing > reader->uncertain_through &&
        !log_shared_in_lost_range(reader->shared, missing))
        reader->uncertain_through = missing;
}

static enum log_step skip_to(struct log_reader *reader, uint64_t position)
{
    uint64_t highest_evicted_through = 0;
    for (uint32_t used = reader->shared->segment_lists_used; used; used &= used - 1) {
        const struct follower *follower = &reader->followers[__builtin_ctz(used)];
        uint64_t evicted_through = follower->segment_list->evicted_through;
        if (evicted_through > highest_evicted_through)
            highest_evicted_through = evicted_through;
        if (follower->has_next && follower->next.previous > follower->last &&
            follower->next.previous <= position)
            account_for(reader, follower->next.previous, evicted_through);
    }
    account_for(reader, position, highest_evicted_through);
    reader->position = position;
    return LOG_SKIPPED;
}

static void pass(struct follower *follower)
{
    follower->last = follower->next.position;
    follower->offset += follower->next.length;
    follower->has_next = false;
}

enum log_step log_reader_next(struct log_reader *reader, struct log_entry *out)
{
    uint64_t committed = reader->shared->committed;
    while (reader->position < committed) {
        struct follower *earliest = NULL;
        for (uint32_t used = reader->shared->segment_lists_used; used; used &= used - 1) {
            struct follower *follower = &reader->followers[__builtin_ctz(used)];
            if (!look_ahead(reader, follower))
                return LOG_RETRY;
            if (follower->has_next &&
                (!earliest || follower->next.position < earliest->next.position))
                earliest = follower;
        }
        if (!earliest || earliest->next.position > committed)
            return skip_to(reader, committed);
        const struct record *record = &earliest->next;
        if (record->position > reader->position + 1)
            return skip_to(reader, record->position - 1);

        bool is_new = record->position > reader->position;
        if (is_new && record_is_entry(record) && !index_next(earliest))
            return LOG_RETRY;
        pass(earliest);
        if (!is_new)
            continue;
        reader->position = record->position;
        if (!record_is_entry(record))
            return LOG_SKIPPED;
        to_entry(record, out);
        return LOG_ENTRY;
    }
    return LOG_END;
}

static const struct mapping *find_mapping(const struct follower *follower, uint64_t position)
{
    size_t high = follower->mapping_count;
    if (high > 0 && follower->mappings[high - 1].first <= position)
        return &follower->mappings[high - 1];
    size_t low = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (follower->mappings[middle].first <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &follower->mappings[low - 1] : NULL;
}

static const struct place *find_place(const struct mapping *mapping, uint64_t step)
{
    if (mapping->place_count == 0 || step > mapping->places[mapping->place_count - 1].step)
        return NULL;
    /* Steps rise by one or more, which bounds the search from both ends. Where one class has all
     * the events, the bounds meet. */
    uint32_t last = mapping->place_count - 1;
    uint64_t from_end = mapping->places[last].step - step;
    uint32_t low = from_end < last ? last - (uint32_t)from_end : 0;
    uint32_t high = step < last ? (uint32_t)step : last;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (mapping->places[middle].step < step)
            low = middle + 1;
        else
            high = middle;
    }
    return mapping->places[low].step == step ? &mapping->places[low] : NULL;
}

static void read_place(const struct mapping *mapping, const struct place *place,
                       struct log_entry *out)
{
    struct record record;
    record_view(mapping->bytes + place->offset, &record);
    to_entry(&record, out);
}

bool log_reader_get(struct log_reader *reader, uint64_t position, struct log_entry *out)
{
    for (uint32_t used = reader->shared->segment_lists_used; used; used &= used - 1) {
        const struct follower *follower = &reader->followers[__builtin_ctz(used)];
        if (position > follower->last || position <= follower->segment_list->evicted_through)
            continue;
        const struct mapping *mapping = find_mapping(follower, position);
        const struct place *place = mapping ? find_place(mapping, position - mapping->first) : NULL;
        if (place) {
            read_place(mapping, place, out);
            return true;
        }
    }
    return false;
}

static bool take_from(struct follower *follower, struct log_entry *out)
{
    while (follower->mapping_count > 0) {
        struct mapping *oldest = &follower->mappings[0];
        if (oldest->taken < oldest->place_count) {
            const struct place *place = &oldest->places[oldest->taken];
            if (oldest->first + place->step > follower->segment_list->evicted_through)
                return false;
            oldest->taken++;
            read_place(oldest, place, out);
            return true;
        }
        if (oldest->segment >= follower->segment_list->first_segment)
            return false;
        release_mapping(oldest);
        memmove(oldest, oldest + 1, --follower->mapping_count * sizeof *oldest);
        if (follower->mapping_count == 0)
            follower->reading = follower->has_next = false;
    }
    return false;
}

bool log_reader_take_evicted(struct log_reader *reader, struct log_entry *out)
{
    for (uint32_t used = reader->shared->segment_lists_used; used; used &= used - 1) {
        if (take_from(&reader->followers[__builtin_ctz(used)], out))
            return true;
    }
    return false;
}

bool log_reader_loss(const struct log_reader *reader, struct text selector, uint64_t after,
                     struct log_loss *out)
{
    const struct log_shared *shared = reader->shared;
    uint64_t evicted = shared->evicted_through;
    uint64_t uncertain = shared->uncertain_through;
    if (uncertain < reader->uncertain_through)
        uncertain = reader->uncertain_through;
    if (after >= evicted && after >= uncertain)
        return false;

    if (text_equals(selector, TEXT("*")))
        *out = (struct log_loss){.certain = true, .through = evicted};
    else
        *out = eviction_marks_find(&shared->eviction_marks, selector);
    out->certain = out->certain && out->through > after;
    if (out->through < uncertain)
        out->through = uncertain;
    return out->through > after;
}

bool log_reader_next_lost_range(const struct log_reader *reader, uint64_t after, uint64_t *first,
                                uint64_t *last)
{
    struct log_lost_range lost_range;
    if (!log_shared_next_lost_range(reader->shared, after, &lost_range) ||
        lost_range.last > reader->shared->committed)
        return false;
    *first = lost_range.first;
    *last = lost_range.last;
    return true;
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
