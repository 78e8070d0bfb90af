/* Reads each segment list through read-only mappings, and merges the lists by position.
 *
 * A segment stays mapped while it holds entries that log_reader_next has returned and
 * log_reader_take_evicted has not. Each mapping has an index of 8 bytes per entry, for
 * log_reader_get. A mapping stays readable after its file is deleted, which is how evicted entries
 * can still be returned. */
#include "shm/log/mapped_reader.h"

#include "shm/log/files.h"
#include "shm/log/merge.h"
#include "shm/log/shared_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct index_entry {
    uint32_t position_delta; /* the entry's position minus the segment's first position */
    uint32_t offset;
};

struct mapping {
    const struct log_segment *segment;
    struct segment_file file;
    uint32_t secret;
    uint64_t first;
    /* NULL if the file is gone or unreadable. */
    const char *bytes;
    size_t capacity;
    size_t readable; /* less than `capacity` if the file was found truncated */
    struct index_entry *index;
    uint32_t index_count, index_capacity;
    uint32_t taken; /* entries returned by log_reader_take_evicted */
};

/* The reader's place in one segment list. */
struct list_reader {
    const struct log_segment_list *shared;
    struct mapping *mappings; /* oldest first; the last is being read */
    size_t mapping_count;
    bool reading;  /* the last mapping may have more records */
    size_t offset; /* in the last mapping: of `next`, or where to look for it */
    bool has_next;
    struct record next;
    uint64_t last; /* the position of the last record read */
};

struct mapped_reader {
    const struct log_shared *shared;
    int folder;
    uint64_t position;
    uint64_t uncertain_through; /* for damage that the writer does not know of */
    struct list_reader lists[LOG_SEGMENT_LISTS];
};

struct mapped_reader *mapped_reader_open(const struct log_shared *shared, int history_fd)
{
    struct mapped_reader *reader = shared ? calloc(1, sizeof *reader) : NULL;
    if (!reader)
        return NULL;
    reader->shared = shared;
    reader->folder = history_fd;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        reader->lists[i].shared = &shared->segments.lists[i];
    return reader;
}

static void release_mapping(struct mapping *mapping)
{
    if (mapping->bytes)
        munmap((void *)mapping->bytes, mapping->capacity);
    free(mapping->index);
}

void mapped_reader_close(struct mapped_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct list_reader *list = &reader->lists[i];
        for (size_t j = 0; j < list->mapping_count; j++)
            release_mapping(&list->mappings[j]);
        free(list->mappings);
    }
    free(reader);
}

uint64_t log_reader_position(const struct log_reader *outer)
{
    struct mapped_reader *reader = log_reader_mapped(outer);
    return reader->position;
}

/* Returns false for a temporary failure, which is worth retrying. If the file is gone or
 * unreadable, it returns true and leaves the mapping empty. */
static bool map_file(int folder, const char *name, uint64_t length, struct mapping *mapping)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != EMFILE && errno != ENFILE && errno != ENOMEM;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(fd, &status) == 0)
        bytes = mmap(NULL, mapping->capacity, PROT_READ, MAP_SHARED, fd, 0);
    int errnum = errno;
    close(fd);
    errno = errnum;
    if (bytes == MAP_FAILED)
        return errnum != ENOMEM;
    mapping->bytes = bytes;
    mapping->readable =
        (uint64_t)status.st_size < length ? (size_t)status.st_size : mapping->capacity;
    return true;
}

/* Frees memory for a segment that live subscribers have finished with. Its pages stay in the page
 * cache, and are faulted in again if a replay needs them. */
static void release_idle_memory(struct mapping *mapping)
{
    if (mapping->bytes)
        (void)madvise((void *)mapping->bytes, mapping->capacity, MADV_DONTNEED);
    if (mapping->index_count == 0)
        return;
    struct index_entry *fitted = reallocarray(mapping->index, mapping->index_count, sizeof *fitted);
    if (fitted) {
        mapping->index = fitted;
        mapping->index_capacity = mapping->index_count;
    }
}

/* The first segment that follows what the list's reader has mapped, or NULL. */
static const struct log_segment *next_segment(const struct mapped_reader *reader,
                                              const struct list_reader *list)
{
    uint64_t after = list->last;
    if (list->mapping_count > 0)
        after = max_u64(after, list->mappings[list->mapping_count - 1].first);
    for (;;) {
        uint64_t version = list->shared->version;
        const struct log_segment_order *order = &list->shared->orders[version % 2];
        const struct log_segment *found = NULL;
        for (size_t i = order->count; i-- > 0;) {
            const struct log_segment *segment = &reader->shared->segments.segments[order->slots[i]];
            if (segment->file.first <= after)
                break;
            found = segment;
        }
        if (list->shared->version == version)
            return found;
    }
}

static bool is_removed(const struct mapping *mapping)
{
    return !segment_file_equals(mapping->segment->file, mapping->file);
}

static bool map_next_segment(struct mapped_reader *reader, struct list_reader *list,
                             const struct log_segment *segment)
{
    uint64_t length = segment->length;
    struct mapping mapping = {
        .segment = segment,
        .file = segment->file,
        .secret = segment->secret,
        .first = segment->file.first,
        .capacity = length + (64u << 20),
    };
    if (next_segment(reader, list) != segment || is_removed(&mapping))
        return true;

    struct mapping *grown = reallocarray(list->mappings, list->mapping_count + 1, sizeof *grown);
    if (!grown)
        return false;
    list->mappings = grown;
    struct log_name name = segment_file_name(mapping.file, LOG_SEGMENT_SUFFIX);
    if (!map_file(reader->folder, name.text, length, &mapping))
        return false;
    if (list->mapping_count >= 2)
        release_idle_memory(&list->mappings[list->mapping_count - 2]);
    list->mappings[list->mapping_count++] = mapping;
    list->reading = true;
    list->offset = LOG_FILE_HEADER_BYTES;
    return true;
}

/* Looks for the next retained record in the segment that is being read. */
static void search_mapping(struct list_reader *list)
{
    const struct mapping *mapping = &list->mappings[list->mapping_count - 1];
    uint64_t length = mapping->segment->length;
    if (is_removed(mapping))
        return;
    if (length > mapping->readable)
        length = mapping->readable;
    while (list->offset < length && !list->has_next) {
        struct text rest = {mapping->bytes + list->offset, length - list->offset};
        size_t skipped;
        bool found = record_find(rest, 0, mapping->secret, &skipped, &list->next) == RECORD_FOUND;
        list->offset += skipped;
        uint64_t position = list->next.position;
        list->has_next = found && position > list->shared->evicted_through &&
                         position > list->last && position - mapping->first <= UINT32_MAX;
        if (found && !list->has_next)
            list->offset += list->next.length;
    }
}

/* Sets has_next if the list has another record. Returns false if out of descriptors or memory. */
static bool look_ahead(struct mapped_reader *reader, struct list_reader *list)
{
    if (list->has_next && list->next.position <= list->shared->evicted_through)
        list->has_next = false;
    while (!list->has_next) {
        /* Read `end_segment` before the current segment's length. If a later segment already
         * exists, that length is final, so no record is missed when moving on. */
        const struct log_segment *next = next_segment(reader, list);
        if (list->reading)
            search_mapping(list);
        if (list->has_next)
            break;
        if (!next)
            break;
        list->reading = false;
        if (!map_next_segment(reader, list, next))
            return false;
    }
    return true;
}

static bool index_next(struct list_reader *list)
{
    struct mapping *mapping = &list->mappings[list->mapping_count - 1];
    if (mapping->index_count == mapping->index_capacity) {
        uint32_t capacity = mapping->index_capacity + mapping->index_capacity / 2 + 64;
        struct index_entry *grown = reallocarray(mapping->index, capacity, sizeof *grown);
        if (!grown)
            return false;
        mapping->index = grown;
        mapping->index_capacity = capacity;
    }
    mapping->index[mapping->index_count++] = (struct index_entry){
        .position_delta = (uint32_t)(list->next.position - mapping->first),
        .offset = (uint32_t)list->offset,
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

/* Checks a position for which no record was found. If it is neither evicted nor in a lost range,
 * its file was damaged while the broker was running, and losses up to there are uncertain. */
static void check_missing(struct mapped_reader *reader, uint64_t missing, uint64_t evicted_through)
{
    if (missing > evicted_through && missing > reader->uncertain_through &&
        !log_shared_in_lost_range(reader->shared, missing))
        reader->uncertain_through = missing;
}

static enum log_step skip_to(struct mapped_reader *reader, uint64_t position)
{
    uint64_t highest_evicted_through = 0;
    for (uint32_t used = reader->shared->lists_used; used; used &= used - 1) {
        const struct list_reader *list = &reader->lists[__builtin_ctz(used)];
        uint64_t evicted_through = list->shared->evicted_through;
        if (evicted_through > highest_evicted_through)
            highest_evicted_through = evicted_through;
        if (list->has_next && list->next.previous > list->last && list->next.previous <= position)
            check_missing(reader, list->next.previous, evicted_through);
    }
    check_missing(reader, position, highest_evicted_through);
    reader->position = position;
    return LOG_SKIPPED;
}

static void advance(struct list_reader *list)
{
    list->last = list->next.position;
    list->offset += list->next.length;
    list->has_next = false;
}

static const struct record *peek(const void *context, int list_index)
{
    const struct mapped_reader *reader = context;
    const struct list_reader *list = &reader->lists[list_index];
    return list->has_next ? &list->next : NULL;
}

enum log_step log_reader_next(struct log_reader *outer, struct log_entry *out)
{
    struct mapped_reader *reader = log_reader_mapped(outer);
    uint64_t committed = reader->shared->committed;
    while (reader->position < committed) {
        uint32_t lists_used = reader->shared->lists_used;
        for (uint32_t used = lists_used; used; used &= used - 1)
            if (!look_ahead(reader, &reader->lists[__builtin_ctz(used)]))
                return LOG_RETRY;
        int list_index = log_merge_earliest(lists_used, peek, reader);
        if (list_index < 0 || reader->lists[list_index].next.position > committed)
            return skip_to(reader, committed);
        struct list_reader *earliest = &reader->lists[list_index];
        const struct record *record = &earliest->next;
        if (record->position > reader->position + 1)
            return skip_to(reader, record->position - 1);

        bool is_new = record->position > reader->position;
        if (is_new && record_is_entry(record) && !index_next(earliest))
            return LOG_RETRY;
        advance(earliest);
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

static const struct mapping *find_mapping(const struct list_reader *list, uint64_t position)
{
    size_t high = list->mapping_count;
    if (high > 0 && list->mappings[high - 1].first <= position)
        return &list->mappings[high - 1];
    size_t low = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->mappings[middle].first <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &list->mappings[low - 1] : NULL;
}

static const struct index_entry *find_in_index(const struct mapping *mapping,
                                               uint64_t position_delta)
{
    if (mapping->index_count == 0 ||
        position_delta > mapping->index[mapping->index_count - 1].position_delta)
        return NULL;
    /* Each entry's delta is at least one more than the previous entry's, which limits the search
     * range from both ends. If one class has all the events, the limits meet and no search is
     * needed. */
    uint32_t last = mapping->index_count - 1;
    uint64_t from_end = mapping->index[last].position_delta - position_delta;
    uint32_t low = from_end < last ? last - (uint32_t)from_end : 0;
    uint32_t high = position_delta < last ? (uint32_t)position_delta : last;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (mapping->index[middle].position_delta < position_delta)
            low = middle + 1;
        else
            high = middle;
    }
    return mapping->index[low].position_delta == position_delta ? &mapping->index[low] : NULL;
}

static void read_indexed(const struct mapping *mapping, const struct index_entry *entry,
                         struct log_entry *out)
{
    struct record record;
    record_view(mapping->bytes + entry->offset, &record);
    to_entry(&record, out);
}

bool log_reader_get(struct log_reader *outer, uint64_t position, struct log_entry *out)
{
    struct mapped_reader *reader = log_reader_mapped(outer);
    for (uint32_t used = reader->shared->lists_used; used; used &= used - 1) {
        const struct list_reader *list = &reader->lists[__builtin_ctz(used)];
        if (position > list->last || position <= list->shared->evicted_through)
            continue;
        const struct mapping *mapping = find_mapping(list, position);
        const struct index_entry *entry =
            mapping ? find_in_index(mapping, position - mapping->first) : NULL;
        if (entry) {
            read_indexed(mapping, entry, out);
            return true;
        }
    }
    return false;
}

static bool take_from(struct list_reader *list, struct log_entry *out)
{
    while (list->mapping_count > 0) {
        struct mapping *oldest = &list->mappings[0];
        if (oldest->taken < oldest->index_count) {
            const struct index_entry *entry = &oldest->index[oldest->taken];
            if (oldest->first + entry->position_delta > list->shared->evicted_through)
                return false;
            oldest->taken++;
            read_indexed(oldest, entry, out);
            return true;
        }
        if (!is_removed(oldest))
            return false;
        release_mapping(oldest);
        memmove(oldest, oldest + 1, --list->mapping_count * sizeof *oldest);
        if (list->mapping_count == 0)
            list->reading = list->has_next = false;
    }
    return false;
}

bool log_reader_take_evicted(struct log_reader *outer, struct log_entry *out)
{
    struct mapped_reader *reader = log_reader_mapped(outer);
    for (uint32_t used = reader->shared->lists_used; used; used &= used - 1) {
        if (take_from(&reader->lists[__builtin_ctz(used)], out))
            return true;
    }
    return false;
}

bool log_reader_loss(const struct log_reader *outer, struct text selector, uint64_t after,
                     struct log_loss *out)
{
    struct mapped_reader *reader = log_reader_mapped(outer);
    const struct log_shared *shared = reader->shared;
    uint64_t evicted = shared->last_evicted_entry;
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
