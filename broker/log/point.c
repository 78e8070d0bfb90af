/* Captures, syncs and loads points. A point's bytes are described in
 * docs/reference/history-format.md. Syncing a point also writes the offsets file of each segment
 * that has grown since the last one. */
#include "broker/log/point.h"

#include "base/os/logging.h"
#include "broker/log/offsets_file.h"
#include "broker/log/writer_internal.h"

#include <errno.h>
#include <stdlib.h>

enum usage_flag {
    USAGE_HAS_KEPT = 1,
    USAGE_HAS_GARBAGE = 2,
};

/* A segment that has grown since the last point. */
struct grown_segment {
    struct segment_file file;
    uint64_t length;
    struct buffer offsets_file;
    int errnum;    /* of its fsync */
    bool is_saved; /* it is synced, and has its offsets file */
};

struct log_point {
    int folder;
    uint64_t number;
    struct buffer bytes;
    struct buffer retired_files;
    size_t grown_count;
    struct grown_segment grown[];
};

bool log_request_point(struct log_writer *writer)
{
    const struct log_observer *observer = &writer->observer;
    if (observer->point_wanted)
        observer->point_wanted(observer->context);
    return observer->point_wanted != NULL;
}

static void encode_list(const struct segment_list *list, struct buffer *out)
{
    binary_put_u64(out, list->shared->evicted_through);
    binary_put_u64(out, list->swept);
    binary_put_u64(out, list->newest_event);
    binary_put_u64(out, list->newest_event_bytes);
    binary_put_u32(out, (uint32_t)list->committed_count);
    for (size_t i = 0; i < list->committed_count; i++) {
        const struct segment *segment = list->segments[i];
        const struct segment_usage *usage = &segment->usage;
        binary_put_u64(out, segment->shared->file.first);
        binary_put_u32(out, segment->shared->file.generation);
        binary_put_u64(out, segment->shared->length);
        binary_put_u64(out, usage->live_bytes);
        binary_put_u64(out, usage->live_events);
        binary_put_u64(out, usage->fixed_bytes);
        binary_put_u8(out, (usage->has_kept ? USAGE_HAS_KEPT : 0) |
                               (usage->has_garbage ? USAGE_HAS_GARBAGE : 0));
    }
}

static void encode(const struct log_writer *writer, struct buffer *out)
{
    const struct log_shared *shared = writer->shared;
    binary_put_u32(out, writer->secret);
    binary_put_u64(out, shared->committed);
    binary_put_u32(out, shared->lists_used);
    for (uint32_t used = shared->lists_used; used; used &= used - 1)
        encode_list(&writer->lists[__builtin_ctz(used)], out);
    time_bounds_encode(&writer->time_bounds, out);
    binary_put_u64(out, shared->last_evicted_entry);
    binary_put_u64(out, shared->uncertain_through);
    log_ids_and_losses_encode(shared, out);
}

static void free_point(struct log_point *point)
{
    for (size_t i = 0; i < point->grown_count; i++)
        buffer_free(&point->grown[i].offsets_file);
    buffer_free(&point->bytes);
    buffer_free(&point->retired_files);
    free(point);
}

static void add_if_grown(struct log_point *point, const struct segment *segment, uint32_t secret)
{
    struct offsets_extent extent = {segment->shared->length, segment->shared->last};
    if (extent.length == segment->saved_length)
        return;
    struct grown_segment *grown = &point->grown[point->grown_count++];
    *grown = (struct grown_segment){.file = segment->shared->file, .length = extent.length};
    offsets_file_encode(segment->offsets, extent, secret, &grown->offsets_file);
}

struct log_point *log_point_new(struct log_writer *writer)
{
    struct log_point *point = calloc(1, sizeof *point + writer->pool.used * sizeof point->grown[0]);
    if (!point)
        return NULL;
    point->folder = writer->folder;
    encode(writer, &point->bytes);
    if (point->bytes.failed) {
        free_point(point);
        return NULL;
    }
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        for (size_t j = 0; j < writer->lists[i].committed_count; j++)
            add_if_grown(point, writer->lists[i].segments[j], writer->secret);
    point->number = ++writer->points_begun;
    point->retired_files = writer->retired_files;
    writer->retired_files = (struct buffer){0};
    return point;
}

static int sync_file(int folder, struct log_name name)
{
    return log_files_sync(folder, (struct text){name.text, sizeof name});
}

int log_point_sync(struct log_point *point)
{
    int errnum = 0;
    for (size_t i = 0; i < point->grown_count; i++) {
        struct grown_segment *grown = &point->grown[i];
        grown->errnum =
            sync_file(point->folder, segment_file_name(grown->file, LOG_SEGMENT_SUFFIX));
        errnum = errnum ? errnum : grown->errnum;
        /* Without its offsets file, a segment only has to be read at the next start. */
        struct log_name name = segment_file_name(grown->file, LOG_OFFSETS_SUFFIX);
        grown->is_saved = !grown->errnum && !grown->offsets_file.failed &&
                          log_file_replace(point->folder, name.text,
                                           buffer_text(&grown->offsets_file), false) == 0;
    }
    /* The head holds the secret, without which the point cannot be used. */
    if (!errnum)
        errnum = sync_file(point->folder, (struct log_name){LOG_HEAD_FILE});
    return errnum ? errnum : sync_file(point->folder, (struct log_name){"."});
}

struct text log_point_bytes(const struct log_point *point)
{
    return buffer_text(&point->bytes);
}

static void finish_segment(struct log_writer *writer, const struct grown_segment *grown)
{
    struct segment *segment =
        segment_list_find(&writer->lists[grown->file.list_index], grown->file.first);
    if (!segment || !segment_file_equals(segment->shared->file, grown->file))
        /* It was removed meanwhile, perhaps before its offsets file was written. */
        log_names_append(&writer->files_to_delete,
                         segment_file_name(grown->file, LOG_OFFSETS_SUFFIX));
    else if (grown->errnum && !log_error_is_shortage(grown->errnum))
        segment->needs_repair = true;
    else if (grown->is_saved)
        segment->saved_length = grown->length;
}

/* The owner's saved state now says what was evicted, so the checkpoint no longer has to. */
static void drop_marks(struct log_writer *writer)
{
    writer->checkpoint_version += writer->marks != NULL;
    free(writer->marks);
    writer->marks = NULL;
}

void log_point_finish(struct log_writer *writer, struct log_point *point, bool saved)
{
    for (size_t i = 0; i < point->grown_count; i++)
        finish_segment(writer, &point->grown[i]);
    buffer_append_text(&writer->files_to_delete, buffer_text(&point->retired_files));
    writer->last_point_finished = point->number;
    if (saved) {
        writer->last_point_saved = point->number;
        drop_marks(writer);
    }
    free_point(point);
    if (writer->point_finished.function)
        callback_call(writer->point_finished);
}

/* Loading takes two passes over the lists: the first checks that the point fits the folder, and
 * notes in each list where it does not. */

/* Finds the file that holds what the point's segment held: the same file, or its compaction. */
static struct segment *find_successor(const struct segment_list *list, uint64_t first,
                                      uint32_t generation)
{
    size_t count = segment_list_count_through(list, first);
    struct segment *segment = count > 0 ? list->segments[count - 1] : NULL;
    if (!segment)
        return NULL;
    const struct segment_file *file = &segment->shared->file;
    bool is_same = file->first == first && file->generation == generation;
    return is_same || (file->generation > generation && file->last >= first) ? segment : NULL;
}

/* A point does not have the length of a segment that compaction wrote after it. That segment's
 * offsets file does, because it is written before the segment gets its name. */
static bool is_compaction_whole(const struct log_writer *writer, const struct segment *segment)
{
    struct log_name name = segment_file_name(segment->shared->file, LOG_OFFSETS_SUFFIX);
    struct buffer content = {0};
    struct offsets_extent extent;
    bool is_whole = log_file_read(writer->folder, name.text, &content) == 0 &&
                    offsets_file_extent(buffer_text(&content), writer->secret, &extent) &&
                    segment->written >= extent.length;
    buffer_free(&content);
    return is_whole;
}

/* What a point says of one segment. */
struct saved_segment {
    uint64_t first;
    uint32_t generation;
    uint64_t length, live_bytes, live_events, fixed_bytes;
    uint8_t flags;
};

static struct saved_segment decode_segment(struct binary_reader *reader)
{
    struct saved_segment saved = {.first = binary_get_u64(reader)};
    saved.generation = binary_get_u32(reader);
    saved.length = binary_get_u64(reader);
    saved.live_bytes = binary_get_u64(reader);
    saved.live_events = binary_get_u64(reader);
    saved.fixed_bytes = binary_get_u64(reader);
    saved.flags = binary_get_u8(reader);
    return saved;
}

static bool is_in_folder(const struct log_writer *writer, const struct segment_list *list,
                         const struct saved_segment *saved)
{
    const struct segment *segment = find_successor(list, saved->first, saved->generation);
    if (!segment)
        return saved->live_bytes == 0;
    return segment->shared->file.generation == saved->generation
               ? segment->written >= saved->length
               : is_compaction_whole(writer, segment);
}

static void restore_usage(struct segment_list *list, const struct saved_segment *saved)
{
    struct segment *segment = find_successor(list, saved->first, saved->generation);
    if (!segment)
        return;
    bool is_same = segment->shared->file.generation == saved->generation;
    struct segment_usage *usage = &segment->usage;
    usage->live_bytes += saved->live_bytes;
    usage->live_events += saved->live_events;
    usage->fixed_bytes = is_same ? saved->fixed_bytes : 0;
    usage->has_kept = usage->has_kept || saved->flags & USAGE_HAS_KEPT;
    usage->has_garbage = usage->has_garbage || saved->flags & USAGE_HAS_GARBAGE;
    list->live_bytes += saved->live_bytes;
    list->live_events += saved->live_events;
}

static bool decode_list(const struct log_writer *writer, struct segment_list *list,
                        struct binary_reader *reader, bool apply)
{
    uint64_t evicted_through = binary_get_u64(reader);
    uint64_t swept = binary_get_u64(reader);
    uint64_t newest_event = binary_get_u64(reader);
    uint64_t newest_event_bytes = binary_get_u64(reader);
    if (apply) {
        list->shared->evicted_through = evicted_through;
        list->swept = swept;
        list->newest_event = newest_event;
        list->newest_event_bytes = newest_event_bytes;
    }
    bool fits = true;
    for (uint32_t count = binary_get_u32(reader); count > 0 && !reader->failed; count--) {
        struct saved_segment saved = decode_segment(reader);
        if (apply) {
            restore_usage(list, &saved);
        } else if (!is_in_folder(writer, list, &saved)) {
            fits = false;
            if (saved.live_bytes > 0 && list->damaged_from == 0)
                list->damaged_from = saved.first;
        }
    }
    return fits && !reader->failed;
}

static bool decode_lists(struct log_writer *writer, uint32_t lists_used,
                         struct binary_reader *reader, bool apply)
{
    bool fits = true;
    for (; lists_used; lists_used &= lists_used - 1)
        fits &= decode_list(writer, &writer->lists[__builtin_ctz(lists_used)], reader, apply);
    return fits;
}

static void load_offsets(struct log_writer *writer, struct segment_list *list,
                         struct buffer *content)
{
    for (size_t i = 0; i < list->count; i++) {
        struct segment *segment = list->segments[i];
        struct log_name name = segment_file_name(segment->shared->file, LOG_OFFSETS_SUFFIX);
        struct offsets_extent extent;
        buffer_clear(content);
        if (log_file_read(writer->folder, name.text, content) != 0 ||
            !offsets_file_decode(buffer_text(content), writer->secret, segment->written,
                                 segment->offsets, &extent))
            continue;
        list->file_bytes += extent.length - segment->shared->length;
        segment->shared->length = segment->saved_length = extent.length;
        segment->shared->last = extent.last;
    }
}

bool log_point_resume(struct log_writer *writer, struct text bytes)
{
    struct binary_reader reader = {.rest = bytes};
    uint32_t secret = binary_get_u32(&reader);
    uint64_t position = binary_get_u64(&reader);
    uint32_t lists_used = binary_get_u32(&reader);
    struct binary_reader trial = reader;
    if (reader.failed || secret != writer->secret)
        return false;
    if (!decode_lists(writer, lists_used, &trial, false)) {
        logging_warning("history: a segment is missing or shorter than it was, so every segment "
                        "is read");
        return false;
    }

    struct log_shared *shared = writer->shared;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        shared->segments.lists[i].evicted_through = 0;
    shared->lists_used |= lists_used;
    decode_lists(writer, lists_used, &reader, true);
    time_bounds_decode(&writer->time_bounds, &reader);
    shared->last_evicted_entry = max_u64(shared->last_evicted_entry, binary_get_u64(&reader));
    log_shared_mark_uncertain(shared, binary_get_u64(&reader));
    log_ids_and_losses_decode(shared, LOG_FORMAT_VERSION, &reader);

    struct buffer content = {0};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        load_offsets(writer, &writer->lists[i], &content);
    buffer_free(&content);
    drop_marks(writer);
    writer->is_resumed = true;
    writer->resumed_at = position;
    return true;
}
