/* A client's connection: its socket, its TLS state, its unsent bytes and its deadline. A `struct
 * protocol` gives the bytes their meaning.
 *
 * A connection may be closed from anywhere, because closing only marks it and tells its protocol.
 * The socket is closed and the memory is freed at the end of the loop's turn, in
 * connections_reap. */
#pragma once

#include "base/os/timer_heap.h"
#include "base/util/list.h"
#include "worker/context.h"
#include "worker/net/peer.h"

#include <assert.h>

struct connection;

/* The callbacks through which a connection drives the protocol that it carries. */
struct protocol {
    /* The TLS handshake is complete. Only a connection's first protocol needs this. */
    void (*tls_ready)(struct connection *connection);
    /* Input has arrived. The bytes are valid only during the call. */
    void (*received)(struct connection *connection, struct text bytes);
    /* The client has shut down its sending side. If this is NULL, the connection is closed. */
    void (*half_closed)(struct connection *connection);
    /* The deadline set by connection_set_deadline has passed. */
    void (*timed_out)(struct connection *connection);
    /* The broker is stopping. Optional. */
    void (*drain)(struct connection *connection);
    /* Optional. Runs at the end of the loop's turn, after connection_schedule or after blocked
     * output has been written. */
    void (*proceed)(struct connection *connection);
    /* Optional. `wait_cause` or `progress_ms` has changed. */
    void (*waiting)(struct connection *connection);
    /* Optional. The connection is closing: detach every stream, but free nothing yet. */
    void (*closing)(struct connection *connection, enum end_reason reason);
    /* Optional. Frees the session. */
    void (*release)(struct connection *connection);
};

/* What a connection needs only for as long as requests can come on it. */
struct request_state {
    void *session;        /* the protocol's own; NULL at first */
    uint64_t deadline_ms; /* UINT64_MAX for none */
    struct peer peer;
};

/* There is one for each idle HTTP/1 stream, so it is kept small: state that is needed only some of
 * the time is behind a pointer. */
struct connection {
    struct list all;
    struct list queued; /* on the list of scheduled or of closed connections, or on neither */
    struct worker *worker;
    const struct protocol *protocol;
    union {
        struct request_state *requests; /* until connection_carry_stream */
        struct stream_handle stream;    /* from then on */
    };
    SSL *tls;
    struct output *output; /* NULL while nothing is unsent */
    struct timer timer;
    int fd;

    /* For dead_peer.c. */
    uint64_t peer_check_ms; /* when to check next; UINT64_MAX if nothing is in flight */
    uint64_t progress_ms;   /* when the bytes in flight last made progress */
    uint32_t acknowledged;  /* the kernel's progress count at the last check */
    uint8_t wait_cause;     /* enum stream_cause: what those bytes are waiting for */

    uint8_t listener;
    uint8_t interests; /* enum epoll_set_interest */
    bool is_unix : 1;
    bool handshaking : 1;    /* the PROXY header or the TLS handshake is not complete */
    bool blocked : 1;        /* the socket did not take all of the output */
    bool carries_stream : 1; /* see connection_carry_stream */
    bool stalled : 1;        /* the protocol has told its single stream of a stall */
    bool finishing : 1;      /* closes once the output is written */
    bool closed : 1;
    bool reset : 1; /* closes with a reset */
};

static inline struct request_state *connection_requests(const struct connection *connection)
{
    assert(!connection->carries_stream);
    return connection->requests;
}

static inline void *connection_session(const struct connection *connection)
{
    return connection_requests(connection)->session;
}

static inline struct peer *connection_peer(const struct connection *connection)
{
    return &connection_requests(connection)->peer;
}

/* Every connection starts with `first_protocol`, which may later put another in its place. */
bool connections_start(struct worker *worker, const struct protocol *first_protocol);
void connections_stop(struct worker *worker);

/* Takes ownership of an accepted socket, and closes it on failure. */
void connection_open(struct worker *worker, int fd, size_t listener, const struct address *peer);

/* Gives the connection to a protocol that carries one stream and reads no more requests. This frees
 * the request state, so the connection has no session, peer or deadline afterwards. */
void connection_carry_stream(struct connection *connection, const struct protocol *protocol);

/* The buffer to append output to. Call connection_write or connection_schedule afterwards. If
 * memory runs out, or the connection is closed, the output is discarded and the connection
 * closes. */
struct buffer *connection_output(struct connection *connection);
size_t connection_unsent_bytes(const struct connection *connection);

/* Writes now, unless the socket is known to be full. True if nothing is left unsent. */
bool connection_write(struct connection *connection);

/* Has `proceed` called, and then the output written, at the end of this turn of the loop. */
void connection_schedule(struct connection *connection);

/* Stops or resumes reading from the socket. */
void connection_pause(struct connection *connection, bool paused);

/* Sets the monotonic time at which `timed_out` is called. UINT64_MAX means never. */
void connection_set_deadline(struct connection *connection, uint64_t deadline_ms);
/* Does the same, unless the current deadline is earlier. */
void connection_set_deadline_no_later_than(struct connection *connection, uint64_t deadline_ms);

/* What the broker is waiting for the client to send. */
enum awaited {
    AWAITED_FIRST_REQUEST,   /* or a handshake; limits.request_timeout applies */
    AWAITED_REST_OF_REQUEST, /* limits.request_timeout applies */
    AWAITED_NEXT_REQUEST,    /* limits.idle_timeout applies */
};

/* How long the client has for that. A stopping broker waits only briefly for a request to begin. */
uint64_t connection_timeout_ms(const struct connection *connection, enum awaited awaited);
/* Sets the deadline to connection_timeout_ms from now. */
void connection_await(struct connection *connection, enum awaited awaited);

/* Closes the connection gracefully once its output is written. Of the protocol's callbacks, only
 * `waiting`, `closing` and `release` are still called. It waits briefly for the client to close
 * first, because closing with unread input would reset the connection and lose the end of the
 * output. */
void connection_finish(struct connection *connection);

/* Closes the connection without writing more. REASON_NONE is an orderly close by the broker that
 * need not wait for the client, and REASON_CLIENT_CLOSED is one by the client. Any other reason
 * resets the connection, which frees the kernel's buffers at once. Calling it again does
 * nothing. */
void connection_close(struct connection *connection, enum end_reason reason);

/* Calls `proceed` for each scheduled connection, and writes its output. */
void connections_run_scheduled(struct worker *worker);
bool connections_have_work(const struct worker *worker);
/* Frees connections that have been closed, and continues a drain. It does a bounded share of each
 * in one turn. */
void connections_reap(struct worker *worker);

/* Tells each connection that the broker is stopping. */
void connections_drain(struct worker *worker);
/* For the end of the worker: the next connections_reap frees them all. */
void connections_close_all(struct worker *worker, enum end_reason reason);
