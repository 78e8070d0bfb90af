/* The pending replies of one admin connection, or of one call of the HTTP API. They may become
 * ready in any order, but are sent in the order of their requests. */
#pragma once

#include "admin/protocol/origin.h"
#include "admin/protocol/output_buffer.h"
#include "base/os/completion.h"
#include "base/util/list.h"

struct event;

/* What a successful reply contains besides "ok". */
enum reply_shape {
    REPLY_PLAIN,
    REPLY_ID,
    REPLY_CLOSED,
    REPLY_DELETED,
    REPLY_UPGRADED,
    REPLY_BYTES,
};

struct reply_queue {
    struct output_buffer *output;
    struct event *wake; /* activated when a reply has been written to `output` */
    struct list pending;
    /* The number of pending replies, and the total length of their refs and origins. */
    size_t count, bytes;
    enum error_code last_code; /* of the reply that failed last */
};

struct reply;

void reply_queue_init(struct reply_queue *queue, struct output_buffer *output, struct event *wake);
/* Call this when the connection closes. Unfinished replies stay valid and must still be finished;
 * they are then discarded. */
void reply_queue_abandon(struct reply_queue *queue);
bool reply_queue_is_full(const struct reply_queue *queue);
/* The `ref` of the oldest pending reply, which is empty if there is none. */
struct text reply_queue_first_ref(const struct reply_queue *queue);

/* Adds a pending reply at the end of the queue. `ref` is the request's `ref` as JSON, or absent. If
 * memory runs out, it returns NULL and marks the output as failed. If the reply fails, that is
 * recorded as a refusal of `origin`, which is copied. */
struct reply *reply_begin(struct reply_queue *queue, struct text ref,
                          const struct command_origin *origin);

/* If the reply succeeds, it has `warnings` with the sentence "FIELD PROBLEM". Both strings must be
 * static. */
void reply_warn(struct reply *reply, const char *field, const char *problem);

/* Finish each reply with exactly one of these three. In `members`, each member is preceded by a
 * comma. reply_completion finishes the reply when the completion is called. */
void reply_succeed(struct reply *reply, struct text members);
void reply_fail(struct reply *reply, const struct error *error);
struct completion reply_completion(struct reply *reply, enum reply_shape shape);
