/* Creates and maps the log's shared state, and implements its tables of epochs and lost ranges. */
#include "shm/log/shared_state.h"

#include "shm/region.h"

/* Every node of a cluster knows this id as "before everything", even one with an empty log. */
static const struct event_id cluster_start = {FIRST_CLUSTER_EPOCH, 0};

struct log_shared *log_shared_create(int *fd)
{
    return region_create_single_writer("sse-broker-log", sizeof(struct log_shared), fd);
}

const struct log_shared *log_shared_attach(int fd)
{
    return region_map(fd, sizeof(struct log_shared), false);
}

void log_shared_detach(const struct log_shared *shared)
{
    region_unmap((void *)shared, sizeof *shared);
}

static const struct log_epoch *epoch_at(const struct log_shared *shared, uint64_t index)
{
    return &shared->epochs[index % LOG_EPOCHS];
}

static struct event_id id_within(const struct log_epoch *epoch, uint64_t position)
{
    return (struct event_id){epoch->id.epoch, epoch->id.number + (position - epoch->position)};
}

void log_shared_assign_id(struct log_shared *shared, uint64_t position, struct event_id id)
{
    uint64_t count = shared->epoch_count;
    if (count > 0) {
        const struct log_epoch *last = epoch_at(shared, count - 1);
        if (position <= last->position || event_id_equals(id_within(last, position), id))
            return;
    }
    shared->epochs[count % LOG_EPOCHS] = (struct log_epoch){position, id};
    shared->epoch_count = count + 1;
}

struct event_id log_shared_id(const struct log_shared *shared, uint64_t position)
{
    if (position == 0 && shared->clustered)
        return cluster_start;
    uint64_t high = shared->epoch_count;
    uint64_t start = log_ring_start(high, LOG_EPOCHS);
    uint64_t low = start;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (epoch_at(shared, middle)->position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == start)
        return (struct event_id){shared->origin, position};
    return id_within(epoch_at(shared, low - 1), position);
}

/* Resolves an id from a cluster that is not in this node's log. The log may hold other runs of ids
 * from the same epoch: `below` is the last position of the run before the id, and `above` is the
 * first position of the run after it. Each is 0 if there is no such run. */
static enum log_cursor resolve_missed(const struct log_shared *shared, struct event_id id,
                                      uint64_t below, uint64_t above, uint64_t *position)
{
    /* This node skipped the id. The run after it starts with the lost range, so resume just before
     * that. */
    if (above > 0) {
        *position = above - 1;
        return CURSOR_KNOWN;
    }
    *position = below;
    if (below > 0 && shared->lost_ranges_through > below &&
        /* Redis lost the id in a failover. */
        id.epoch < log_shared_last_cluster_id(shared).epoch)
        return CURSOR_KNOWN;
    return CURSOR_UNKNOWN;
}

static struct event_id last_cluster_id(const struct log_shared *shared, uint64_t last)
{
    uint64_t count = shared->epoch_count;
    for (uint64_t i = count; i-- > log_ring_start(count, LOG_EPOCHS);) {
        const struct log_epoch *epoch = epoch_at(shared, i);
        if (epoch->position > last)
            continue;
        if (epoch->id.epoch >= FIRST_CLUSTER_EPOCH)
            return id_within(epoch, last);
        last = epoch->position - 1;
    }
    return (struct event_id){0};
}

struct event_id log_shared_last_cluster_id(const struct log_shared *shared)
{
    return last_cluster_id(shared, shared->committed);
}

enum log_cursor log_shared_resolve(const struct log_shared *shared, struct event_id id,
                                   uint64_t *position)
{
    uint64_t last = shared->committed;
    if (event_id_equals(id, cluster_start)) {
        *position = 0;
        return shared->clustered ? CURSOR_KNOWN : CURSOR_UNKNOWN;
    }
    if (shared->clustered && id.epoch >= FIRST_CLUSTER_EPOCH &&
        event_id_is_before(last_cluster_id(shared, last), id))
        return CURSOR_AHEAD;

    uint64_t below = 0;
    uint64_t above = 0;
    uint64_t count = shared->epoch_count;
    for (uint64_t i = count; i-- > log_ring_start(count, LOG_EPOCHS);) {
        const struct log_epoch *epoch = epoch_at(shared, i);
        if (epoch->position > last)
            continue;
        if (epoch->id.epoch == id.epoch) {
            if (id.number < epoch->id.number) {
                above = epoch->position;
            } else if (id.number - epoch->id.number <= last - epoch->position) {
                *position = epoch->position + (id.number - epoch->id.number);
                return CURSOR_KNOWN;
            } else if (below == 0) {
                below = last;
            }
        }
        last = epoch->position - 1;
    }
    if (id.epoch >= FIRST_CLUSTER_EPOCH)
        return resolve_missed(shared, id, below, above, position);
    if (id.epoch != shared->origin || id.number > last)
        return CURSOR_UNKNOWN;
    *position = id.number;
    return CURSOR_KNOWN;
}

/* The index of the first range that ends after `after`, or the count. */
static size_t first_ending_after(const struct log_lost_ranges *table, size_t count, uint64_t after)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (table->ranges[middle].last <= after)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

void log_shared_add_lost_range(struct log_shared *shared, struct log_lost_range added)
{
    const struct log_lost_ranges *old = &shared->lost_ranges[shared->lost_ranges_version % 2];
    size_t before = first_ending_after(old, old->count, added.first > 2 ? added.first - 2 : 0);
    size_t after = before;
    for (; after < old->count && old->ranges[after].first - 1 <= added.last; after++) {
        const struct log_lost_range *touched = &old->ranges[after];
        if (touched->first <= added.first && touched->last >= added.last)
            return;
        added.first = min_u64(added.first, touched->first);
        added.last = max_u64(added.last, touched->last);
        added.time_ms = max_u64(added.time_ms, touched->time_ms);
    }
    size_t dropped = after == before && old->count == LOG_LOST_RANGES;
    if (dropped)
        log_shared_mark_uncertain(shared, before > 0 ? old->ranges[0].last : added.last);
    if (dropped > before)
        return;

    struct log_lost_ranges *new = &shared->lost_ranges[(shared->lost_ranges_version + 1) % 2];
    size_t at = before - dropped;
    memcpy(new->ranges, old->ranges + dropped, at * sizeof added);
    new->ranges[at] = added;
    memcpy(new->ranges + at + 1, old->ranges + after, (old->count - after) * sizeof added);
    new->count = at + 1 + old->count - after;
    shared->lost_ranges_version++;
    shared->lost_ranges_through = new->ranges[new->count - 1].last;
}

bool log_shared_next_lost_range(const struct log_shared *shared, uint64_t after,
                                struct log_lost_range *out)
{
    if (after >= shared->lost_ranges_through)
        return false;
    for (;;) {
        uint64_t version = shared->lost_ranges_version;
        const struct log_lost_ranges *table = &shared->lost_ranges[version % 2];
        size_t count = min_u64(table->count, LOG_LOST_RANGES);
        *out = table->ranges[first_ending_after(table, count, after) % LOG_LOST_RANGES];
        atomic_thread_fence(memory_order_acquire);
        if (shared->lost_ranges_version == version)
            return true;
    }
}

bool log_shared_in_lost_range(const struct log_shared *shared, uint64_t position)
{
    struct log_lost_range lost_range;
    return log_shared_next_lost_range(shared, position - 1, &lost_range) &&
           lost_range.first <= position;
}

void log_shared_mark_uncertain(struct log_shared *shared, uint64_t through)
{
    if (shared->uncertain_through < through)
        shared->uncertain_through = through;
}
