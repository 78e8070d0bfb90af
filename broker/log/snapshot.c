/* Copies what a snapshot needs out of the writer's state. */
#include "broker/log/snapshot.h"

#include "broker/log/writer_internal.h"

bool log_writer_hold_files(struct log_writer *writer, bool is_held)
{
    writer->holds_files = is_held;
    return log_writer_pause_compaction(writer, is_held);
}

bool log_snapshot_take(const struct log_writer *writer, struct log_snapshot *out)
{
    out->committed = writer->shared->committed;
    log_head_encode_for_backup(writer, &out->head);
    log_writer_checkpoint(writer, &out->checkpoint);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        for (size_t j = 0; j < writer->lists[i].committed_count; j++) {
            const struct log_segment *shared = writer->lists[i].segments[j]->shared;
            struct snapshot_segment segment = {shared->file, shared->length};
            buffer_append(&out->segments, &segment, sizeof segment);
        }
    }
    return !out->head.failed && !out->checkpoint.failed && !out->segments.failed;
}

void log_snapshot_free(struct log_snapshot *snapshot)
{
    buffer_free(&snapshot->head);
    buffer_free(&snapshot->checkpoint);
    buffer_free(&snapshot->segments);
}

const struct snapshot_segment *log_snapshot_find(const struct log_snapshot *snapshot,
                                                 struct segment_file file)
{
    const struct snapshot_segment *segments = (const void *)snapshot->segments.bytes;
    for (size_t i = 0; i < snapshot->segments.length / sizeof *segments; i++)
        if (segment_file_equals(segments[i].file, file))
            return &segments[i];
    return NULL;
}
