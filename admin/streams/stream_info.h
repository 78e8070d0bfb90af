/* Everything that the admin commands know about one stream: a snapshot of its slot, the worker that
 * serves it, and its verdict. */
#pragma once

#include "admin/streams/findings.h"
#include "admin/streams/verdict.h"

#include <sys/types.h>

/* The texts in `stream` borrow from the buffer that the snapshot was read into. */
struct stream_info {
    struct stream_snapshot stream;
    pid_t pid;
    uint64_t serial;
    struct verdict verdict;
};

/* Reads the live or ended stream that `handle` identifies. The verdict is ok unless the stream
 * leaked. The caller sets `pid` and `serial`. Returns false if the slot has been reused. `findings`
 * and `text` may be NULL. */
bool stream_info_read(struct stream_info *info, const struct stream_table *stream_table,
                      const struct findings *findings, struct stream_handle handle,
                      struct buffer *text);

/* Marks a stream that was live when its worker died as ended, with the reason worker_died. */
void stream_info_mark_worker_died(struct stream_info *info, uint64_t died_ms);
/* The monotonic time of the stream's last change of state. */
uint64_t stream_info_changed_ms(const struct stream_info *info);

/* The state that operators see. An ended stream, whose slot is free, is shown as complete. */
enum stream_state stream_info_state(const struct stream_info *info);

/* Writes `address:port`, or `unix`. Behind a trusted proxy, the address is the client's. */
void stream_info_format_peer(const struct stream_info *info, char out[ADDRESS_TEXT_BYTES]);
