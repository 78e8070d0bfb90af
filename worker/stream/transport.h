/* The interface between a stream and its transport, which is the HTTP/1 connection or the HTTP/2
 * request that carries it.
 *
 * A transport knows its stream only by handle, so a report that comes after the stream has ended is
 * counted and dropped. The reports below do no I/O, call nothing back and free nothing, so they are
 * safe anywhere. */
#pragma once

#include "shm/streams/table_reader.h"

struct worker;

struct transport_ops {
    /* Takes all of the bytes. The transport calls transport_stalled if it still holds some at the
     * end of the loop's turn, and transport_flushed once it has written them. */
    void (*send)(void *transport, struct text bytes);
    /* Ends the response after the bytes already sent, and then calls transport_closed. */
    void (*finish)(void *transport);
    /* Drops the unsent bytes and resets. The transport must not report anything afterwards. */
    void (*abort)(void *transport);
    /* Optional, for the audit: true if the protocol library says that the stream is closed. */
    bool (*is_gone)(void *transport);
};

/* A transport that is ready to carry a new stream. */
struct transport {
    const struct transport_ops *ops;
    void *context;                /* the argument of each function in `ops` */
    struct stream_handle *handle; /* receives the stream's handle before `ops` is first used */
    enum stream_protocol protocol;
    bool holds_descriptor; /* the connection stays open for this stream alone */
};

/* The transport holds bytes that it could not write; or it has now written all of them. */
void transport_stalled(struct worker *worker, struct stream_handle handle);
void transport_flushed(struct worker *worker, struct stream_handle handle);

/* Reports what the stream's bytes are waiting for, if anything, and when they last made
 * progress. */
void transport_waits(struct worker *worker, struct stream_handle handle, enum stream_cause cause,
                     uint64_t since_ms);

/* The transport's last report, after which the stream does not call it again. REASON_CLIENT_CLOSED
 * and REASON_NONE are orderly closes (ON_CLOSED). Any other reason is a failure (ON_FAIL). */
void transport_closed(struct worker *worker, struct stream_handle handle, enum end_reason reason);
