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

struct replies {
    struct outlet *outlet;
    struct event *wake; /* made active when a reply has gone to the outlet */
    struct list queue;
    size_t count, bytes;
};

struct reply;

void replies_init(struct replies *replies, struct outlet *outlet, struct event *wake);
/* Those that have yet to be finished stay valid, and then go nowhere. */
void replies_abandon(struct replies *replies);
bool replies_are_full(const struct replies *replies);

/* Takes the next place. `ref` is JSON, or absent. NULL without memory, which fails the outlet. */
struct reply *reply_begin(struct replies *replies, struct text ref);

/* Exactly one of these three finishes a reply. `members` each follow a comma. */
void reply_succeed(struct reply *reply, struct text members);
void reply_fail(struct reply *reply, const struct error *error);
struct completion reply_completion(struct reply *reply, enum reply_shape shape);
