/* The webhooks that have not been delivered, in memory and in the file "presence" of the history
 * folder. The file also has the members, so that after a restart those who do not come back leave,
 * and those who do come back do not join twice.
 *
 * The queue has several lanes, each in order. All webhooks of one topic are in the same lane. */
#pragma once

#include "base/os/callback.h"
#include "broker/presence/roster.h"

#define WEBHOOK_LANES 8

/* The file stores these numbers. */
enum webhook_type {
    WEBHOOK_JOIN,
    WEBHOOK_LEAVE,
    WEBHOOK_OCCUPIED,
    WEBHOOK_EMPTY,
    WEBHOOK_TYPE_COUNT,
};

struct webhook {
    uint64_t id;
    uint64_t time_ms; /* wall time */
    enum webhook_type type;
    bool is_unshared; /* the other nodes may not have seen this change */
    struct presence_member member;
};

struct webhook_queue;

/* Reads the file, which blocks, and restores its members to the roster. Borrows the roster and the
 * folder. `saved` is called after each write to the file. */
struct webhook_queue *webhook_queue_open(struct event_base *base, int folder, struct roster *roster,
                                         struct callback saved, struct error *error);
/* Blocks until everything is in the file. Does nothing for NULL. */
void webhook_queue_close(struct webhook_queue *queue);

/* Copies the webhook, and gives it an id. Returns how many webhooks were dropped for lack of room.
 */
size_t webhook_queue_add(struct webhook_queue *queue, const struct webhook *webhook);

/* The lane's oldest webhook, or NULL. It is valid until the queue is changed. */
const struct webhook *webhook_queue_first(const struct webhook_queue *queue, size_t lane);
/* True if the lane's oldest webhook is in the file, or if waiting for that is of no use. */
bool webhook_queue_first_is_saved(const struct webhook_queue *queue, size_t lane);
void webhook_queue_remove_first(struct webhook_queue *queue, size_t lane);

/* Starts to write the changes to the file, unless a write is under way. The names in removed
 * webhooks are off the disk about `erase_within_ms` later, if this is called that often. */
void webhook_queue_save(struct webhook_queue *queue, uint64_t erase_within_ms);
