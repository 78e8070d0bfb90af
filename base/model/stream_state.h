/* The life of a stream, as one total table with no side effects. */
#pragma once

#include "base/util/text.h"

#define STREAM_STATES(X)      \
    X(FREE, "free")           \
    X(OPENING, "opening")     \
    X(STREAMING, "streaming") \
    X(BLOCKED, "blocked")     \
    X(DRAINING, "draining")   \
    X(ERROR, "error")         \
    X(COMPLETE, "complete")

#define END_REASONS(X)                                                                \
    X(CLIENT_CLOSED, "client_closed", "the client closed the connection")             \
    X(CLIENT_RESET, "client_reset", "the client reset the connection")                \
    X(H2_RESET, "h2_reset", "the client sent RST_STREAM")                             \
    X(PEER_TIMEOUT, "peer_timeout", "the peer acknowledged nothing for peer_timeout") \
    X(STALLED, "stalled", "a live peer took nothing for stall_timeout")               \
    X(IO_ERROR, "io_error", "reading or writing the connection failed")               \
    X(PROTOCOL_ERROR, "protocol_error", "the client broke the rules of HTTP or TLS")  \
    X(FINISHED, "finished", "all of the stream's topics were finished")               \
    X(CLOSED_BY_ADMIN, "closed_by_admin", "an operator or application closed it")     \
    X(REVOKED, "revoked", "the subject's tokens were revoked")                        \
    X(TOKEN_EXPIRED, "token_expired", "the token expired")                            \
    X(MAX_AGE, "max_age", "the stream reached max_stream_age")                        \
    X(OVERLOADED, "overloaded", "a limit was reached")                                \
    X(SHUTDOWN, "shutdown", "the broker was stopping")                                \
    X(WORKER_DIED, "worker_died", "the worker that served it died or was replaced")   \
    X(LEAKED, "leaked", "the audit found it leaked, and repaired it")

/* symbol, name, whether it means leaked rather than stuck, description */
#define STREAM_CAUSES(X)                                                                        \
    X(NOT_READING, "not_reading", false, "the client is connected but takes no bytes")          \
    X(H2_WINDOW, "h2_window", false, "the client keeps its HTTP/2 flow-control window closed")  \
    X(UNACKNOWLEDGED, "unacknowledged", false, "the peer acknowledges nothing; it may be gone") \
    X(WORKER_STALLED, "worker_stalled", false, "the worker's event loop stands still")          \
    X(SOCKET_GONE, "socket_gone", true, "the kernel says that the connection is over")          \
    X(H2_STREAM_GONE, "h2_stream_gone", true, "nghttp2 says that the HTTP/2 stream is closed")  \
    X(NOT_COMPLETED, "not_completed", true, "the stream's end or deadline was never dealt with")

#define STREAM_PROTOCOLS(X) \
    X(HTTP10, "http/1.0")   \
    X(HTTP11, "http/1.1")   \
    X(H2, "h2")

/* clang-format off */
enum stream_state {
#define X(symbol, name) STATE_##symbol,
    STREAM_STATES(X)
#undef X
    STATE_COUNT
};

enum end_reason {
    REASON_NONE,
#define X(symbol, name, description) REASON_##symbol,
    END_REASONS(X)
#undef X
    REASON_COUNT
};

enum stream_cause {
    CAUSE_NONE,
#define X(symbol, name, leak, description) CAUSE_##symbol,
    STREAM_CAUSES(X)
#undef X
    CAUSE_COUNT
};

enum stream_protocol {
#define X(symbol, name) PROTOCOL_##symbol,
    STREAM_PROTOCOLS(X)
#undef X
    PROTOCOL_COUNT
};
/* clang-format on */

enum stream_event {
    ON_READY,   /* the response's head is on its way */
    ON_STALL,   /* the transport holds bytes that it could not pass on */
    ON_FLUSHED, /* it has passed them on */
    ON_END,     /* our decision */
    ON_CLOSED,  /* the transport's orderly finish */
    ON_FAIL,    /* a reset or an I/O error */
    ON_TIMEOUT, /* the state's deadline */
    ON_REAP,
    STREAM_EVENT_COUNT
};

struct stream_status {
    enum stream_state state;
    enum end_reason reason; /* REASON_NONE until it begins to end; then it never changes */
};

/* `reason` goes with ON_END and ON_FAIL; ON_CLOSED and ON_TIMEOUT imply their own. */
struct stream_status state_next(struct stream_status status, enum stream_event event,
                                enum end_reason reason);

/* Each gives NULL for NONE or a value out of range. */
const char *state_name(enum stream_state state);
const char *reason_name(enum end_reason reason);
const char *reason_description(enum end_reason reason);
const char *cause_name(enum stream_cause cause);
const char *cause_description(enum stream_cause cause);
const char *protocol_name(enum stream_protocol protocol);

bool cause_is_leak(enum stream_cause cause);
