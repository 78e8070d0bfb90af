/* A client's connection: its socket, its TLS, its unsent bytes and its deadline. What the bytes
 * mean is up to its protocol.
 *
 * Closing is safe from anywhere: it marks the connection and tells the protocol. The socket and
 * the memory go at the end of the loop's turn, in connections_reap. */
#pragma once

#include "base/os/timer_heap.h"
#include "base/util/list.h"
#include "worker/context.h"

struct connection;

/* The callbacks through which a connection drives the protocol that it carries. */
struct protocol {
    /* The TLS handshake is complete. Only a connection's first protocol needs this. */
    void (*tls_ready)(struct connection *connection);
    /* Input has arrived. The bytes are valid only during the call. */
    void (*received)(struct connection *connection, struct text bytes);
    /* The client will send no more. Optional: without it, that closes the connection. */
    void (*half_closed)(struct connection *connection);
    /* The time given to connection_set_deadline has come. */
    void (*timed_out)(struct connection *connection);
    /* The broker is stopping. Optional. */
    void (*drain)(struct connection *connection);
    /* Optional: its turn after connection_schedule, or after the output was written at last. */
    void (*proceed)(struct connection *connection);
    /* Optional: `wait` or `progress_ms` has changed. */
    void (*waiting)(struct connection *connection);
    /* Optional: the connection is closing, so let go of every stream. Free nothing yet. */
    void (*closing)(struct connection *connection, enum end_reason reason);
    /* Optional: frees `session`. */
    void (*release)(struct connection *connection);
};

/* There is one for each idle HTTP/1 stream, so what is needed only at times hangs off a pointer. */
struct connection {
    struct list all;
    struct list queued; /* scheduled, or closed */
    struct worker *worker;
    const struct protocol *protocol;
    union {
        void *session;
        struct stream_handle stream; /* for a protocol that carries one stream and no more */
    };
    SSL *tls;
    struct output *output;          /* NULL while nothing is unsent */
    struct socket_identity *socket; /* NULL once no more requests can come */
    uint64_t deadline_ms;           /* UINT64_MAX for none */
    struct timer timer;
    int fd;

    /* For peer.c. */
    uint64_t peer_check_ms; /* when to ask the kernel next; UINT64_MAX while nothing is in flight */
    uint64_t progress_ms;   /* when the bytes in flight last moved */
    uint32_t acknowledged;  /* the kernel's count at the last look, truncated */
    uint8_t wait_cause;     /* enum stream_cause: what they wait for */

    uint8_t listener;
    uint8_t interests; /* enum epoll_set_interest */
    bool is_unix : 1;
    bool handshaking : 1;
    bool blocked : 1;   /* the socket did not take all of the output */
    bool stalled : 1;   /* for a protocol with one stream: it has told the stream so */
    bool finishing : 1; /* closes once the output is written */
    bool closed : 1;
    bool reset : 1; /* closes with a reset */
};

/* Every connection starts with `first_protocol`, which may later put another in its place. */
bool connections_start(struct worker *worker, const struct protocol *first_protocol);
void connections_stop(struct worker *worker);

/* Takes over an accepted socket, even on failure. */
void connection_open(struct worker *worker, int fd, size_t listener, const struct address *peer);

/* Where to append output; then call connection_write or connection_schedule. If memory runs out, or
 * the connection is closed, what is appended is discarded and the connection closes. */
struct buffer *connection_output(struct connection *connection);
size_t connection_unsent_bytes(const struct connection *connection);

/* Writes now, unless the socket is known to be full. True if nothing is left unsent. */
bool connection_write(struct connection *connection);

/* At the end of this turn: calls `proceed`, then writes. */
void connection_schedule(struct connection *connection);

void connection_pause(struct connection *connection, bool paused);

/* Monotonic; UINT64_MAX for none. */
void connection_set_deadline(struct connection *connection, uint64_t deadline_ms);
/* limits.request_timeout, or less while the broker is stopping and the client is idle. */
uint64_t connection_timeout_ms(const struct connection *connection, bool idle);
/* Sets the deadline that far from now. */
void connection_start_request_timer(struct connection *connection, bool idle);

/* Closes in good order once the output is written. The protocol hears nothing more but `lost` and
 * `release`. It waits a little for the client to close first, since closing with input unread
 * would reset the connection and lose the end of the output. */
void connection_finish(struct connection *connection);

/* Closes without writing more. REASON_NONE is an orderly end that needs no wait, and
 * REASON_CLIENT_CLOSED the client's; any other resets, which frees the kernel's buffers at once.
 * A repeat is harmless. */
void connection_close(struct connection *connection, enum end_reason reason);

/* Runs the scheduled connections. */
void connections_run_scheduled(struct worker *worker);
bool connections_have_work(const struct worker *worker);
void connections_reap(struct worker *worker);

void connections_drain(struct worker *worker);
void connections_close_all(struct worker *worker, enum end_reason reason);
