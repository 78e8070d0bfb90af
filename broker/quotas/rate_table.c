/* The generic cell rate algorithm: each use moves a name's `paid_ns` ahead by its share of a
 * second, and a use that would move it more than a second ahead of the clock is refused. */
#include "broker/quotas/rate_table.h"

#include <stdlib.h>

#define SECOND_NS UINT64_C(1000000000)
/* More than one, so that names are forgotten faster than they are added. */
#define FORGOTTEN_PER_CHARGE 2

struct rate {
    struct hash_node node;
    struct list link;
    uint64_t paid_ns; /* from this time on, the name has its whole burst again */
};

void rate_table_init(struct rate_table *table)
{
    *table = (struct rate_table){0};
    list_init(&table->by_use);
}

static void free_rate(struct hash_node *node)
{
    free(container_of(node, struct rate, node));
}

void rate_table_free(struct rate_table *table)
{
    hash_table_free(&table->by_hash, free_rate);
    list_init(&table->by_use);
}

static struct rate *find(const struct rate_table *table, uint64_t name)
{
    struct hash_node *node = hash_table_first(&table->by_hash, name);
    return node ? container_of(node, struct rate, node) : NULL;
}

bool rate_table_allows(const struct rate_table *table, uint64_t name, uint64_t per_second,
                       uint64_t now_us)
{
    const struct rate *rate = find(table, name);
    return !rate || rate->paid_ns + SECOND_NS / per_second <= now_us * 1000 + SECOND_NS;
}

static void forget_idle(struct rate_table *table, uint64_t now_ns)
{
    size_t forgotten = 0;
    list_for_each (link, &table->by_use) {
        struct rate *oldest = container_of(link, struct rate, link);
        if (forgotten++ == FORGOTTEN_PER_CHARGE ||
            (oldest->paid_ns > now_ns && table->by_hash.count <= RATE_TABLE_MAX_NAMES))
            return;
        list_remove(link);
        hash_table_remove(&table->by_hash, &oldest->node);
        free(oldest);
    }
}

bool rate_table_charge(struct rate_table *table, uint64_t name, uint64_t per_second,
                       uint64_t now_us)
{
    struct rate *rate = find(table, name);
    if (rate) {
        list_remove(&rate->link);
    } else {
        rate = calloc(1, sizeof *rate);
        if (!rate || !hash_table_insert(&table->by_hash, &rate->node, name)) {
            free(rate);
            return false;
        }
    }
    rate->paid_ns = max_u64(rate->paid_ns, now_us * 1000) + SECOND_NS / per_second;
    list_append(&table->by_use, &rate->link);
    forget_idle(table, now_us * 1000);
    return true;
}
