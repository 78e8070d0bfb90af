/* Reading an entry back costs Redis about a quarter as much as appending it. So a large batch keeps
 * its entries, and the script's reply adds their ids and their time. If they directly follow the
 * log's last entry, the reader copies them from here, and gets the same records as the other nodes.
 * In every other case it reads the Redis stream. */
#include "broker/cluster/batch.h"

#include "base/util/clock.h"

/* A smaller batch saves too little to be worth delaying the reading of other nodes' entries. */
#define LEAST_ENTRIES 16
/* The reader, which also runs at each tick, does not wait for a reply that is this late. */
#define REPLY_WAIT_MS 20

void own_entries_keep(struct redis_batch *batch, struct transaction *transaction)
{
    if (transaction->entry_count < LEAST_ENTRIES)
        return;
    batch->entry_count = transaction->entry_count;
    batch->entries = transaction_take_entries(transaction);
}

bool own_entries_find(const struct cluster *cluster, struct event_id after, struct raw_list *out)
{
    struct event_id next = {after.epoch, after.number + 1};
    list_for_each (link, &cluster->sender.batches) {
        const struct redis_batch *batch = batch_at(link);
        struct event_id first = batch->first_entry;
        if (batch->state != BATCH_DONE || first.epoch != next.epoch || next.number < first.number ||
            next.number - first.number >= batch->entry_count)
            continue;
        *out = (struct raw_list){buffer_text(&batch->entries), batch->entry_count, first,
                                 batch->time_us};
        for (struct stream_entry logged; out->own_id.number < next.number; out->count--)
            if (!raw_list_take_entry(out, &logged))
                return false;
        return true;
    }
    return false;
}

bool own_entries_are_expected(const struct cluster *cluster)
{
    list_for_each (link, &cluster->sender.batches) {
        const struct redis_batch *batch = batch_at(link);
        if (batch->state == BATCH_SENT && !failure_of(batch))
            return batch->entry_count > 0 &&
                   clock_since(clock_monotonic_ms(), batch->sent_ms) < REPLY_WAIT_MS;
    }
    return false;
}
