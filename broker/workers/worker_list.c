/* Operations on all workers. */
#include "broker/workers/worker_list.h"

bool worker_list_is_empty(const struct worker_list *workers)
{
    for (size_t slot = 0; slot < workers->slot_count; slot++)
        if (workers->in_slot[slot])
            return false;
    return true;
}

bool worker_list_has_unanswered_publishes(const struct worker_list *workers)
{
    for (size_t slot = 0; slot < workers->slot_count; slot++)
        if (workers->in_slot[slot] && workers->in_slot[slot]->references > 1)
            return true;
    return false;
}

bool worker_list_has_room_for_upgrade(const struct worker_list *workers)
{
    size_t running = 0;
    for (size_t slot = 0; slot < workers->slot_count; slot++)
        running += workers->in_slot[slot] != NULL;
    /* Going back to the previous program needs a further set of slots. */
    return running + (size_t)2 * CONFIG_MAX_WORKERS <= MAX_WORKER_SLOTS;
}

struct worker_process *worker_list_connected(const struct worker_list *workers, size_t slot)
{
    struct worker_process *worker = workers->in_slot[slot];
    return worker && worker->channel ? worker : NULL;
}

void worker_list_wake(struct worker_list *workers)
{
    for (size_t slot = 0; slot < workers->slot_count; slot++)
        if (workers->in_slot[slot])
            worker_process_wake(workers->in_slot[slot], &workers->wake_plan);
    wake_plan_reset(&workers->wake_plan);
}

void worker_list_resume_reading(const struct worker_list *workers)
{
    for (size_t slot = 0; slot < workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(workers, slot);
        if (worker)
            channel_pause(worker->channel, false);
    }
}

void worker_list_kill(const struct worker_list *workers, const char *cause)
{
    for (size_t slot = 0; slot < workers->slot_count; slot++)
        if (workers->in_slot[slot])
            worker_process_kill(workers->in_slot[slot], cause);
}
