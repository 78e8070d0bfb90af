/* The state of the calls. calls.c schedules them and sends their replies, and call_lines.c checks
 * and starts their commands. */
#pragma once

#include "admin/api/calls.h"
#include "admin/commands/dispatch.h"
#include "base/crypto/token_verifier.h"

struct api_calls {
    struct admin *admin;
    struct list all;
    size_t count, body_bytes;
    /* The calls that are reading, or have a long reply that is not sent yet. */
    size_t reader_count;
    struct list waiting; /* oldest first */
    struct event *retry;
    struct token_verifier verifier;
    bool has_keys; /* the verifier has the present configuration's keys */
    struct buffer scratch;
};

/* Why a call cannot start its next command. */
enum call_wait {
    WAIT_NOTHING,
    WAIT_REPLIES,    /* its own earlier commands must be answered first */
    WAIT_CONGESTION, /* the master takes no publishes for now */
    WAIT_READERS,    /* too many other calls are reading */
};

struct api_call {
    struct sliced_job job; /* runs a batch's lines in slices */
    struct api_calls *calls;
    struct list node, waiting_node;
    uint64_t serial, request;
    uint64_t last_start_ms; /* no command starts after this, so that the reply is in time */
    uint64_t deadline_ms;
    struct api_request api; /* points into `texts` */
    struct text rest;       /* the part of the body that has not been started; absent at the end */

    struct event *wake;
    struct output_buffer output;
    struct reply_queue replies;
    struct running_command running;
    enum call_wait wait;
    bool is_reader; /* it is counted in reader_count */
    char texts[];
};

/* True if the call's next command can start, or must be refused because its time is over. */
bool call_can_continue(const struct api_call *call);

/* Starts the next command, or answers it with an error, or sets `wait`. */
void call_start_next(struct api_call *call);
