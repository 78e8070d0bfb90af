/* The states of a stream, the reasons why it ends, and the causes of its being stuck or leaked.
 *
 * state_next is the state machine. It is defined for every state and event, and has no side
 * effects. An orderly life runs OPENING, STREAMING, DRAINING, COMPLETE, FREE. A stream is BLOCKED
 * while it has bytes that it cannot send. After a failure it passes through ERROR to COMPLETE. */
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

#define END_REASONS(X)                                                                     \
    X(CLIENT_CLOSED, "client_closed", "the client closed the connection")                  \
    X(CLIENT_RESET, "client_reset", "the client reset the connection")                     \
    X(H2_RESET, "h2_reset", "the client sent RST_STREAM")                                  \
    X(PEER_TIMEOUT, "peer_timeout", "the peer acknowledged nothing for peer_timeout")      \
    X(STALLED, "stalled", "a live peer took nothing for stall_timeout")                    \
    X(IO_ERROR, "io_error", "reading or writing the connection failed")                    \
    X(PROTOCOL_ERROR, "protocol_error", "the client broke the rules of HTTP or TLS")       \
    X(FINISHED, "finished", "all of the stream's topics were finished")                    \
    X(CLOSED_BY_ADMIN, "closed_by_admin", "an operator or application closed it")          \
    X(REVOKED, "revoked", "the subject's tokens were revoked")                             \
    X(TOKEN_EXPIRED, "token_expired", "the token expired")                                 \
    X(MAX_AGE, "max_age", "the stream reached max_stream_age")                             \
    X(OVERLOADED, "overloaded", "a limit was reached")                                     \
    X(SHUTDOWN, "shutdown", "the broker was stopping")                                     \
    X(WORKER_DIED, "worker_died", "the worker that served it died or was replaced")        \
    X(LEAKED, "leaked", "the audit found it leaked, and repaired it")                      \
    X(POLL_ANSWERED, "poll_answered", "a long poll had something to return, or timed out") \
    X(INTERRUPTED, "interrupted", "it needs a whole topic, which was deleted or lost a part")

/* The columns are the symbol, the name, true for a leak or false for stuck, and a description. */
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
    ON_READY,   /* the response head has been queued */
    ON_STALL,   /* the transport has bytes that it could not send */
    ON_FLUSHED, /* the transport has sent those bytes */
    ON_END,     /* the broker has decided to end the stream */
    ON_CLOSED,  /* the transport has closed in an orderly way */
    ON_FAIL,    /* a reset or an I/O error */
    ON_TIMEOUT, /* the current state's deadline has passed */
    ON_REAP,    /* moves an ended stream one step towards FREE */
    STREAM_EVENT_COUNT
};

struct stream_status {
    enum stream_state state;
    enum end_reason reason; /* REASON_NONE until the stream begins to end; then it never changes */
};

/* Returns the status after `event`. `reason` is used only with ON_END and ON_FAIL. ON_CLOSED
 * implies client_closed, and ON_TIMEOUT implies stalled. */
struct stream_status state_next(struct stream_status status, enum stream_event event,
                                enum end_reason reason);

/* Each returns NULL for REASON_NONE, CAUSE_NONE or a value out of range. */
const char *state_name(enum stream_state state);
const char *reason_name(enum end_reason reason);
const char *reason_description(enum end_reason reason);
const char *cause_name(enum stream_cause cause);
const char *cause_description(enum stream_cause cause);
const char *protocol_name(enum stream_protocol protocol);

bool cause_is_leak(enum stream_cause cause);
