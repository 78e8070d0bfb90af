/* The saved streams are an array sorted newest first, limited both in count and in bytes of
 * text. */
#include "admin/streams/dead_worker_streams.h"

#include "base/os/handover.h"

#include <stdlib.h>

#define MAX_STREAMS 4096
#define MAX_TEXT_BYTES (32u << 20)

struct dead_worker_streams {
    /* Saving one worker adds up to MAX_STREAMS more before the oldest are dropped. */
    struct saved_stream *streams[2 * MAX_STREAMS];
    size_t count;
};

/* How much has been saved of one worker's streams. */
struct save_progress {
    struct dead_worker_streams *saved;
    struct buffer text;
    size_t count, text_bytes;
};

bool end_key_is_older(struct end_key a, struct end_key b)
{
    if (a.ended_ms != b.ended_ms)
        return a.ended_ms < b.ended_ms;
    return a.serial != b.serial ? a.serial < b.serial : a.position < b.position;
}

struct dead_worker_streams *dead_worker_streams_new(void)
{
    return calloc(1, sizeof(struct dead_worker_streams));
}

static void keep_newest(struct dead_worker_streams *saved, size_t count)
{
    while (saved->count > count)
        free(saved->streams[--saved->count]);
}

void dead_worker_streams_free(struct dead_worker_streams *saved)
{
    if (saved)
        keep_newest(saved, 0);
    free(saved);
}

static bool has_room(const struct save_progress *progress)
{
    return progress->count < MAX_STREAMS && progress->text_bytes < MAX_TEXT_BYTES;
}

/* Saves one stream. If memory runs out, the stream is simply left out. */
static void save_stream(struct save_progress *progress, const struct stream_info *info,
                        uint64_t position)
{
    struct text subject = info->stream.identity.subject, selectors = info->stream.selectors;
    struct saved_stream *copy = malloc(sizeof *copy + subject.length + selectors.length);
    if (!copy)
        return;
    copy->key = (struct end_key){stream_info_changed_ms(info), info->serial, position};
    copy->info = *info;
    copy->text_length = subject.length + selectors.length;
    copy->info.stream.identity.subject = text_copy(copy->text, subject);
    copy->info.stream.selectors = text_copy(copy->text + subject.length, selectors);
    progress->saved->streams[progress->saved->count++] = copy;
    progress->count++;
    progress->text_bytes += copy->text_length;
}

static void save_live_streams(struct save_progress *progress, const struct worker_entry *worker,
                              uint64_t died_ms)
{
    struct stream_info info = {.pid = worker->pid, .serial = worker->serial};
    uint64_t position = stream_table_ring_count(worker->stream_table, RING_ENDED);
    for (uint32_t index = stream_table_next_live(worker->stream_table, 0);
         index != UINT32_MAX && has_room(progress);
         index = stream_table_next_live(worker->stream_table, index + 1)) {
        if (!stream_table_snapshot(worker->stream_table, index, &info.stream, NULL) ||
            !stream_info_read(&info, worker->stream_table, &worker->findings, info.stream.handle,
                              &progress->text))
            continue;
        stream_info_mark_worker_died(&info, died_ms);
        save_stream(progress, &info, position++);
    }
}

static void save_ended_streams(struct save_progress *progress, const struct worker_entry *worker)
{
    struct stream_info info = {.pid = worker->pid, .serial = worker->serial};
    uint64_t position = stream_table_ring_count(worker->stream_table, RING_ENDED);
    struct stream_handle handle;
    for (size_t i = 0; i < MAX_STREAMS && has_room(progress); i++) {
        if (position == 0 ||
            !stream_table_ring_read(worker->stream_table, RING_ENDED, --position, &handle) ||
            !stream_info_read(&info, worker->stream_table, &worker->findings, handle,
                              &progress->text))
            return;
        if (info.stream.status.state == STATE_FREE)
            save_stream(progress, &info, position);
    }
}

static int compare_newest_first(const void *first, const void *second)
{
    struct end_key a = (*(struct saved_stream *const *)first)->key;
    struct end_key b = (*(struct saved_stream *const *)second)->key;
    return end_key_is_older(a, b) - end_key_is_older(b, a);
}

void dead_worker_streams_save(struct dead_worker_streams *saved, const struct worker_entry *worker,
                              uint64_t died_ms)
{
    struct save_progress progress = {.saved = saved};
    save_live_streams(&progress, worker, died_ms);
    save_ended_streams(&progress, worker);
    buffer_free(&progress.text);

    qsort(saved->streams, saved->count, sizeof(struct saved_stream *), compare_newest_first);
    size_t kept = 0, text_bytes = 0;
    while (kept < saved->count && kept < MAX_STREAMS && text_bytes < MAX_TEXT_BYTES)
        text_bytes += saved->streams[kept++]->text_length;
    keep_newest(saved, kept);
}

const struct saved_stream *dead_worker_streams_before(const struct dead_worker_streams *saved,
                                                      struct end_key key)
{
    size_t low = 0, high = saved->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_key_is_older(saved->streams[middle]->key, key))
            high = middle;
        else
            low = middle + 1;
    }
    return low < saved->count ? saved->streams[low] : NULL;
}

void dead_worker_streams_encode(const struct dead_worker_streams *saved, struct buffer *out)
{
    binary_put_u32(out, (uint32_t)saved->count);
    for (size_t i = 0; i < saved->count; i++) {
        const struct stream_info *info = &saved->streams[i]->info;
        handover_put_struct(out, info, sizeof *info);
        binary_put_text(out, info->stream.identity.subject);
        binary_put_text(out, info->stream.selectors);
        binary_put_u64(out, saved->streams[i]->key.position);
    }
}

void dead_worker_streams_decode(struct dead_worker_streams *saved, struct binary_reader *in)
{
    struct save_progress progress = {.saved = saved};
    for (uint32_t count = binary_get_u32(in); count > 0 && !in->failed; count--) {
        struct stream_info info;
        bool is_usable = handover_get_struct(in, &info, sizeof info);
        /* These are the struct's only pointers. */
        info.stream.identity.subject = binary_get_text(in);
        info.stream.selectors = binary_get_text(in);
        uint64_t position = binary_get_u64(in);
        if (is_usable && !in->failed && progress.count < MAX_STREAMS)
            save_stream(&progress, &info, position);
    }
}
