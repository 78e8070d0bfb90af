/* The running workers, by worker slot. The supervisor adds and removes them; other modules use the
 * list to reach every worker. */
#pragma once

#include "broker/workers/spawn.h"
#include "broker/workers/wake_plan.h"

struct worker_list {
    size_t slot_count;                                /* no later slot is used */
    struct worker_process *in_slot[MAX_WORKER_SLOTS]; /* NULL while the slot is empty */
    struct wake_plan wake_plan;
};

bool worker_list_is_empty(const struct worker_list *workers);
bool worker_list_has_unanswered_publishes(const struct worker_list *workers);
/* True if there are enough empty slots for a new master's workers, however many it wants. */
bool worker_list_has_room_for_upgrade(const struct worker_list *workers);
/* Returns the slot's worker if messages can be sent to it, and otherwise NULL. */
struct worker_process *worker_list_connected(const struct worker_list *workers, size_t slot);

/* Tells the workers that the log has changed, as the wake plan says, and resets the plan. */
void worker_list_wake(struct worker_list *workers);
/* Reads from every worker again, after publish_request_handle has paused some. */
void worker_list_resume_reading(const struct worker_list *workers);
/* See worker_process_kill. */
void worker_list_kill(const struct worker_list *workers, const char *cause);
