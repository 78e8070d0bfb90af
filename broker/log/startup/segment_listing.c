/* Decides which files in the folder are the log's segments. A crash during a compaction can leave
 * both the new file and the files that it replaces. The new file was complete before it got its
 * name, so it always wins. */
#include "broker/log/startup/segment_listing.h"

#include "base/util/random.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_REFUSED (-1)

struct found_segment {
    struct segment_file file;
    struct log_header header;
    uint64_t bytes;
};

struct listing {
    struct log_writer *writer;
    struct error *error;
    struct buffer segments;      /* struct found_segment */
    struct buffer offsets_files; /* struct segment_file */
};

static bool fail(const struct listing *listing, const char *action)
{
    return error_set(listing->error, ERROR_UNAVAILABLE, "history.dir: cannot %s %s: %s", action,
                     listing->writer->config->history.dir, strerror(errno));
}

/* Returns 0, or FILE_REFUSED with the listing's error set. */
static int note_file(void *context, const char *name)
{
    struct listing *listing = context;
    struct log_writer *writer = listing->writer;
    struct found_segment found = {0};
    struct stat status;
    if (segment_file_parse(name, LOG_SEGMENT_SUFFIX ".new", &found.file) ||
        segment_file_parse(name, LOG_OFFSETS_SUFFIX ".new", &found.file)) {
        struct log_name temporary = {{0}};
        memcpy(temporary.text, name, strlen(name));
        log_names_append(&writer->files_to_delete, temporary);
    } else if (segment_file_parse(name, LOG_OFFSETS_SUFFIX, &found.file)) {
        buffer_append(&listing->offsets_files, &found.file, sizeof found.file);
    } else if (segment_file_parse(name, LOG_SEGMENT_SUFFIX, &found.file) &&
               found.file.list_index < LOG_SEGMENT_LISTS) {
        if (!log_file_check_version(writer->folder, writer->config->history.dir, name,
                                    &found.header, listing->error))
            return FILE_REFUSED;
        if (fstatat(writer->folder, name, &status, 0) < 0) {
            fail(listing, "examine a segment in");
            return FILE_REFUSED;
        }
        found.bytes = (uint64_t)status.st_size;
        buffer_append(&listing->segments, &found, sizeof found);
    }
    return 0;
}

static bool read_folder(struct listing *listing)
{
    int result = log_files_list(listing->writer->folder, note_file, listing);
    if (result == FILE_REFUSED)
        return false;
    errno = listing->segments.failed || listing->offsets_files.failed ? ENOMEM : result;
    return errno == 0 || fail(listing, "list");
}

/* By list and first position, and then with the highest generation first. */
static int compare_segments(const void *left, const void *right)
{
    const struct segment_file *a = &((const struct found_segment *)left)->file;
    const struct segment_file *b = &((const struct found_segment *)right)->file;
    if (a->list_index != b->list_index)
        return a->list_index < b->list_index ? -1 : 1;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    return (a->generation < b->generation) - (a->generation > b->generation);
}

/* Neither the head nor the checkpoint has a secret: the folder is new, is in format 1, or has lost
 * both files. Recovery lowers `format2_from` to the end of the log. */
static bool find_secret(struct log_writer *writer, const struct found_segment *found, size_t count)
{
    bool has_format1 = false;
    writer->format2_from = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        has_format1 = has_format1 || found[i].header.version == 1;
        if (found[i].header.version != LOG_FORMAT_VERSION)
            continue;
        writer->secret = found[i].header.secret;
        if (found[i].file.generation == 0)
            writer->format2_from = min_u64(writer->format2_from, found[i].file.first);
    }
    if (writer->secret != 0 && !has_format1)
        writer->format2_from = 0;
    writer->has_format2_files = writer->secret != 0;
    while (writer->secret == 0)
        if (!random_fill(&writer->secret, sizeof writer->secret))
            return false;
    return true;
}

static bool add_segment(struct listing *listing, const struct found_segment *found)
{
    struct log_writer *writer = listing->writer;
    struct segment_file file = found->file;
    struct segment_list *list = &writer->lists[file.list_index];
    struct log_name name = segment_file_name(file, LOG_SEGMENT_SUFFIX);
    const struct segment *previous = segment_list_last(list);
    if (previous && file.first <= previous->shared->file.last) {
        log_names_append(&writer->files_to_delete, name);
        return true;
    }
    bool has_secret = file.generation > 0 || file.first >= writer->format2_from;
    struct segment *segment =
        list->count < LOG_SEGMENTS_PER_LIST && found->bytes <= UINT32_MAX
            ? segment_new(&writer->pool, file, has_secret ? writer->secret : 0)
            : NULL;
    if (!segment)
        return error_set(listing->error, ERROR_UNAVAILABLE,
                         "history.dir: %s/%s is one segment too many, or too large for one",
                         writer->config->history.dir, name.text);
    segment->written = segment->capacity = found->bytes;
    list->segments[list->count++] = segment;
    list->committed_count = list->count;
    writer->shared->lists_used |= UINT32_C(1) << file.list_index;
    return true;
}

static void note_stray_offsets_files(const struct listing *listing)
{
    struct log_writer *writer = listing->writer;
    const struct segment_file *files = (const void *)listing->offsets_files.bytes;
    for (size_t i = 0; i < listing->offsets_files.length / sizeof *files; i++) {
        if (files[i].list_index >= LOG_SEGMENT_LISTS)
            continue;
        const struct segment_list *list = &writer->lists[files[i].list_index];
        size_t count = segment_list_count_through(list, files[i].first);
        if (count == 0 || !segment_file_equals(list->segments[count - 1]->shared->file, files[i]))
            log_names_append(&writer->files_to_delete,
                             segment_file_name(files[i], LOG_OFFSETS_SUFFIX));
    }
}

bool segment_listing_load(struct log_writer *writer, struct error *error)
{
    struct listing listing = {.writer = writer, .error = error};
    bool good = read_folder(&listing);
    struct found_segment *found = (void *)listing.segments.bytes;
    size_t count = listing.segments.length / sizeof *found;
    if (count > 0)
        qsort(found, count, sizeof *found, compare_segments);
    writer->has_format2_files = writer->secret != 0;
    if (good && writer->secret == 0)
        good = find_secret(writer, found, count) || fail(&listing, "make a secret for");
    for (size_t i = 0; good && i < count; i++)
        good = add_segment(&listing, &found[i]);
    if (good)
        note_stray_offsets_files(&listing);
    buffer_free(&listing.segments);
    buffer_free(&listing.offsets_files);
    return good;
}
