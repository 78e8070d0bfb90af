/* A non-blocking connection, plain or TLS, and the epoll loop that serves them all. */
#pragma once

#include "bench/load/options.h"
#include "bench/load/tally.h"

#include <openssl/types.h>

struct loop {
    int epoll_fd;
    SSL_CTX *tls;
    struct ssl_session_st *session; /* the first that can be resumed, or NULL */
    uint8_t source_block; /* connections come from 127.1.BLOCK.*, so that ports do not run out */
    uint64_t connections; /* ever opened */
    struct tally tally;
    char input[256 << 10];
};

struct link;

/* Returns false if it has closed the link. */
typedef bool link_receive(struct link *link, struct text bytes);

/* Embedded in its owner. If the server closes it the run fails, unless streams may end. */
struct link {
    struct loop *loop;
    link_receive *receive;
    struct buffer output; /* append, then call link_flush */
    SSL *tls;
    int fd;
    bool wants_write;
};

struct loop *loop_new(uint8_t source_block);

/* Waits up to `timeout_ms` and serves the links that are ready. True if standard input is. */
bool loop_turn(struct loop *loop, int timeout_ms);

/* Output may be flushed at once: it waits for the connection and the handshake. */
void link_open(struct link *link, struct loop *loop, const struct options *options,
               link_receive *receive);
void link_flush(struct link *link);

/* Keeps the connection open, and never reads from it again. */
void link_stop_reading(struct link *link);
void link_close(struct link *link);
