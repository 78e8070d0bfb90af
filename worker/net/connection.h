/* A client's connection: its socket, its TLS, its unsent bytes and its deadline. What the bytes
 * mean is up to its protocol.
 *
 * Closing is safe from anywhere: it marks the connection and tells the protocol. The socket and
 * the memory go at the end of the loop's turn, in conns_reap. */
#pragma once

#include "base/os/timer_heap.h"
#include "base/util/list.h"
#include "worker/context.h"

struct conn;

struct protocol {
    void (*received)(struct conn *conn, struct text bytes);
    /* The client will send no more. Optional: without it, that closes the connection. */
    void (*half_closed)(struct conn *conn);
    /* The time given to conn_set_deadline has come. */
    void (*timed_out)(struct conn *conn);
    /* The broker is stopping. Optional. */
    void (*drain)(struct conn *conn);
    /* Optional: its turn after conn_schedule, or after the output was written at last. */
    void (*proceed)(struct conn *conn);
    /* Optional: `wait` or `progress_ms` has changed. */
    void (*waiting)(struct conn *conn);
    /* Optional: the connection is closing, so let go of every stream. Free nothing yet. */
    void (*lost)(struct conn *conn, enum end_reason reason);
    /* Optional: frees `session`. */
    void (*release)(struct conn *conn);
};

/* There is one for each idle HTTP/1 stream, so what is needed only at times hangs off a pointer. */
struct conn {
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
    uint64_t look_ms;      /* when to ask the kernel next; UINT64_MAX while nothing is in flight */
    uint64_t progress_ms;  /* when the bytes in flight last moved */
    uint32_t acknowledged; /* the kernel's count at the last look, truncated */
    uint8_t wait;          /* enum stream_cause: what they wait for */

    uint8_t listener;
    uint8_t interests; /* enum poller_interest */
    bool is_unix : 1;
    bool handshaking : 1;
    bool blocked : 1;   /* the socket did not take all of the output */
    bool stalled : 1;   /* for a protocol with one stream: it has told the stream so */
    bool finishing : 1; /* closes once the output is written */
    bool closed : 1;
    bool reset : 1; /* closes with a reset */
};

bool conns_start(struct worker *worker);
void conns_stop(struct worker *worker);

/* Takes over an accepted socket, even on failure. */
void conn_open(struct worker *worker, int fd, size_t listener, const struct address *peer);

/* Where to append output; then call conn_write or conn_schedule. If memory runs out, or the
 * connection is closed, what is appended is discarded and the connection closes. */
struct buffer *conn_output(struct conn *conn);
size_t conn_unsent_bytes(const struct conn *conn);

/* Writes now, unless the socket is known to be full. True if nothing is left unsent. */
bool conn_write(struct conn *conn);

/* At the end of this turn: calls `proceed`, then writes. */
void conn_schedule(struct conn *conn);

void conn_pause(struct conn *conn, bool paused);

/* Monotonic; UINT64_MAX for none. */
void conn_set_deadline(struct conn *conn, uint64_t deadline_ms);
/* limits.request_timeout, or less while the broker is stopping and the client is idle. */
uint64_t conn_patience_ms(const struct conn *conn, bool idle);
/* Sets the deadline that far from now. */
void conn_expect_input(struct conn *conn, bool idle);

/* Closes in good order once the output is written. The protocol hears nothing more but `lost` and
 * `release`. It waits a little for the client to close first, since closing with input unread
 * would reset the connection and lose the end of the output. */
void conn_finish(struct conn *conn);

/* Closes without writing more. REASON_NONE is an orderly end that needs no wait, and
 * REASON_CLIENT_CLOSED the client's; any other resets, which frees the kernel's buffers at once.
 * A repeat is harmless. */
void conn_close(struct conn *conn, enum end_reason reason);

/* Runs the scheduled connections. */
void conns_proceed(struct worker *worker);
bool conns_have_work(const struct worker *worker);
void conns_reap(struct worker *worker);

void conns_drain(struct worker *worker);
void conns_close_all(struct worker *worker, enum end_reason reason);
