/* The contract between a stream and the HTTP/1 connection or HTTP/2 stream that carries it.
 *
 * A transport knows its stream only by handle, so whatever it reports late is counted and dropped.
 * Reports do no I/O, call nothing back and free nothing: they are safe anywhere. */
#pragma once

#include "shm/streams/table_reader.h"

struct worker;

struct transport_ops {
    /* Takes all of the bytes. Reports ON_STALL if it still holds some at the end of the loop's
     * turn, and ON_FLUSHED once it no longer does. */
    void (*send)(void *transport, struct text bytes);
    /* Ends the response after what was sent, then lets go with ON_CLOSED. */
    void (*finish)(void *transport);
    /* Drops what is unsent and resets. The transport must not report again. */
    void (*abort)(void *transport);
    /* Optional: asks the protocol library's own books, for the audit. */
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

/* Says what the stream's bytes wait for, if anything, and when they last moved. */
void transport_waits(struct worker *worker, struct stream_handle handle, enum stream_cause cause,
                     uint64_t since_ms);

/* The transport's last report: the stream will not call it again. REASON_CLIENT_CLOSED and
 * REASON_NONE are orderly (ON_CLOSED); any other reason is a failure (ON_FAIL). */
void transport_closed(struct worker *worker, struct stream_handle handle, enum end_reason reason);
