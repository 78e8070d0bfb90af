/* The replies that one client is owed. They may become ready in any order, and leave in the order
 * of their requests. */
#pragma once

#include "admin/protocol/output_buffer.h"
#include "base/os/completion.h"
#include "base/util/list.h"

struct event;

/* What a success says beside "ok". */
enum reply_shape {
    REPLY_PLAIN,
    REPLY_ID,
    REPLY_CLOSED,
};

struct reply_queue {
    struct output_buffer *output;
    struct event *wake; /* made active when a reply has gone to the outlet */
    struct list pending;
    size_t count, bytes;
};

struct reply;

void reply_queue_init(struct reply_queue *queue, struct output_buffer *output, struct event *wake);
/* Those that have yet to be finished stay valid, and then go nowhere. */
void reply_queue_abandon(struct reply_queue *queue);
bool reply_queue_is_full(const struct reply_queue *queue);

/* Takes the next place. `ref` is JSON, or absent. NULL without memory, which fails the outlet. */
struct reply *reply_begin(struct reply_queue *queue, struct text ref);

/* Exactly one of these three finishes a reply. `members` each follow a comma. */
void reply_succeed(struct reply *reply, struct text members);
void reply_fail(struct reply *reply, const struct error *error);
struct completion reply_completion(struct reply *reply, enum reply_shape shape);
