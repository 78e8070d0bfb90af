/* Finds leaked streams, by passes over every live slot that question witnesses other than the
 * worker's own bookkeeping. A leak is counted, logged, and handed to the host for repair. */
#pragma once

#include "admin/streams/iterator.h"
#include "admin/streams/stream_info.h"

struct audit;

struct audit_stats {
    bool has_kernel; /* for every kind of listener in use */
    uint64_t leaks[CAUSE_COUNT];
    uint64_t passes;
    uint64_t cpu_us;
    uint64_t longest_slice_us, longest_slice_cpu_us;
    /* Of the last whole pass. */
    uint64_t finished_ms, pass_ms, pass_cpu_us;
    uint64_t stuck;
};

/* Called once for each leak, when it is confirmed. `info` is valid only during the call. */
typedef void audit_leak_handler(struct admin *admin, const struct stream_info *info);

/* NULL without memory. */
struct audit *audit_new(struct admin *admin, audit_leak_handler *on_leak);
void audit_free(struct audit *audit);

/* Begins the first pass. */
void audit_start(struct audit *audit);
/* The interval may have changed. */
void audit_configure(struct audit *audit);

const struct audit_stats *audit_stats(const struct audit *audit);

/* The live stream at `stop`, with its verdict as of now. False if it has ended. `text` is as for
 * stream_table_snapshot. */
bool audit_inspect_stream(struct audit *audit, const struct iterator_item *item,
                          struct stream_info *out, struct buffer *text);
