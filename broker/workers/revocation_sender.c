/* Each run sends a bounded slice to every worker. While any has more to get, a timer runs again. */
#include "broker/workers/revocation_sender.h"

#include "base/os/loop.h"

#include <stdlib.h>

#define REVOCATIONS_PER_TURN 512
#define MAX_QUEUED_BYTES ((size_t)1 << 20)
#define RETRY_MS 2

struct revocation_sender {
    const struct worker_list *workers;
    struct event *retry;
    struct recipient {
        struct revocation_cursor cursor;
        bool has_whole_table;
    } in_slot[MAX_WORKER_SLOTS];
};

/* Returns true if the worker has been sent everything. */
static bool send_slice(struct recipient *recipient, struct channel *channel)
{
    for (int i = 0; i < REVOCATIONS_PER_TURN && channel_queued_bytes(channel) < MAX_QUEUED_BYTES;
         i++) {
        const struct revocation *revocation = revocation_cursor_next(&recipient->cursor);
        if (revocation) {
            message_send_revoke(channel, &(struct message_revoke){.revocation = *revocation,
                                                                  .sent_ms = clock_monotonic_ms()});
            continue;
        }
        if (!recipient->has_whole_table)
            message_send_empty(channel, MESSAGE_REVOCATIONS_SENT);
        recipient->has_whole_table = true;
        return true;
    }
    return false;
}

void revocation_sender_run(struct revocation_sender *sender)
{
    bool all_sent = true;
    for (size_t slot = 0; slot < sender->workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(sender->workers, slot);
        if (worker)
            all_sent &= send_slice(&sender->in_slot[slot], worker->channel);
    }
    /* Activating an event needs no memory, and setting a timer may. */
    if (!all_sent && !loop_set_timer(sender->retry, RETRY_MS))
        event_active(sender->retry, EV_TIMEOUT, 0);
}

static void on_retry(evutil_socket_t fd, short what, void *sender)
{
    (void)fd, (void)what;
    revocation_sender_run(sender);
}

void revocation_sender_add_worker(struct revocation_sender *sender, size_t slot,
                                  struct revocations *revocations)
{
    revocation_cursor_open(&sender->in_slot[slot].cursor, revocations);
    sender->in_slot[slot].has_whole_table = false;
    revocation_sender_run(sender);
}

struct revocation_sender *revocation_sender_new(struct event_base *base,
                                                const struct worker_list *workers)
{
    struct revocation_sender *sender = calloc(1, sizeof *sender);
    if (!sender)
        return NULL;
    sender->workers = workers;
    sender->retry = evtimer_new(base, on_retry, sender);
    if (sender->retry)
        return sender;
    free(sender);
    return NULL;
}

void revocation_sender_free(struct revocation_sender *sender)
{
    if (!sender)
        return;
    for (size_t slot = 0; slot < MAX_WORKER_SLOTS; slot++)
        revocation_cursor_close(&sender->in_slot[slot].cursor);
    event_free(sender->retry);
    free(sender);
}
