/* The audit detects leaked streams: streams that a worker still holds although they should have
 * ended.
 *
 * A worker that misses a close would also miscount it. So the master checks each live stream
 * against sources other than the worker's own records: the kernel, nghttp2 and the clock. Each leak
 * is counted, logged, and passed to the master for repair. rules.h decides what is a leak. */
#pragma once

#include "admin/streams/iterator.h"
#include "admin/streams/stream_info.h"

struct audit;

struct audit_stats {
    bool has_kernel; /* the kernel can be asked about every kind of listener in use */
    uint64_t leaks[CAUSE_COUNT];
    uint64_t passes;
    uint64_t cpu_us;
    uint64_t longest_slice_us, longest_slice_cpu_us;
    /* These describe the last complete pass. */
    uint64_t finished_ms, pass_ms, pass_cpu_us;
    uint64_t stuck;
};

/* Called once for each leak, when it is confirmed. `info` is valid only during the call. */
typedef void audit_leak_handler(struct admin *admin, const struct stream_info *info);

/* Returns NULL if memory runs out. */
struct audit *audit_new(struct admin *admin, audit_leak_handler *on_leak);
void audit_free(struct audit *audit);

/* Starts the first pass. */
void audit_start(struct audit *audit);
/* Reschedules the next pass after a reload, which may have changed liveness.audit_interval. */
void audit_configure(struct audit *audit);

const struct audit_stats *audit_stats(const struct audit *audit);

/* Reads the live stream at `item` and works out its current verdict. Returns false if the stream
 * has ended. `text` is used as in stream_table_snapshot. */
bool audit_inspect_stream(struct audit *audit, const struct iterator_item *item,
                          struct stream_info *out, struct buffer *text);

/* These carry the counts of leaks through an upgrade; see base/os/handover.h. */
void audit_save(const struct audit *audit, struct buffer *out);
void audit_restore(struct audit *audit, struct binary_reader *in);
