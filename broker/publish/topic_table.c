/* Topics are found through a hash table, and listed through a treap whose priorities are the same
 * keyed hashes, so a page of a listing costs the same however many topics there are. */
#include "broker/publish/topic_table.h"

#include "base/util/clock.h"
#include "base/util/list.h"

#include <stdlib.h>

#define RATE_PERIOD_US 5000000

static int compare(struct text a, struct text b)
{
    size_t common = min_u64(a.length, b.length);
    int order = common > 0 ? memcmp(a.bytes, b.bytes, common) : 0;
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

static bool is_after(const struct topic *a, const struct topic *b)
{
    return compare(topic_name(a), topic_name(b)) > 0;
}

static void tree_insert(struct catalog *catalog, struct topic *topic)
{
    struct topic **link = &catalog->root;
    while (*link && (*link)->node.hash > topic->node.hash)
        link = &(*link)->children[is_after(topic, *link)];

    /* What hung there is split between the new topic's two sides. */
    struct topic **sides[2] = {&topic->children[0], &topic->children[1]};
    for (struct topic *rest = *link; rest;) {
        int side = is_after(rest, topic);
        *sides[side] = rest;
        sides[side] = &rest->children[!side];
        rest = *sides[side];
    }
    *sides[0] = *sides[1] = NULL;
    *link = topic;
}

static void tree_remove(struct catalog *catalog, const struct topic *topic)
{
    struct topic **link = &catalog->root;
    while (*link != topic)
        link = &(*link)->children[is_after(topic, *link)];

    struct topic *sides[2] = {topic->children[0], topic->children[1]};
    while (sides[0] && sides[1]) {
        int side = sides[1]->node.hash > sides[0]->node.hash;
        *link = sides[side];
        link = &sides[side]->children[!side];
        sides[side] = *link;
    }
    *link = sides[0] ? sides[0] : sides[1];
}

/* The first topic after `name`, or at it if `inclusive`. */
static const struct topic *tree_next(const struct catalog *catalog, struct text name,
                                     bool inclusive)
{
    const struct topic *best = NULL;
    for (const struct topic *topic = catalog->root; topic;) {
        int order = compare(topic_name(topic), name);
        bool fits = order > 0 || (order == 0 && inclusive);
        if (fits)
            best = topic;
        topic = topic->children[!fits];
    }
    return best;
}

static void free_topic(struct hash_node *node)
{
    free(container_of(node, struct topic, node));
}

void catalog_free(struct catalog *catalog)
{
    shards_free(&catalog->shards, free_topic);
    catalog->root = NULL;
}

static struct topic *find(const struct catalog *catalog, struct text name, uint64_t hash)
{
    struct hash_node *node = hash_table_first(&catalog->shards.tables[shard_of(hash)], hash);
    for (; node; node = hash_table_next(node)) {
        struct topic *topic = container_of(node, struct topic, node);
        if (text_equals(topic_name(topic), name))
            return topic;
    }
    return NULL;
}

struct topic *catalog_find(const struct catalog *catalog, struct text name)
{
    return find(catalog, name, hash_text(&catalog->key, name));
}

struct topic *catalog_take(struct catalog *catalog, struct text name)
{
    uint64_t hash = hash_text(&catalog->key, name);
    struct topic *topic = find(catalog, name, hash);
    if (topic)
        return topic;
    topic = calloc(1, sizeof *topic + name.length);
    if (!topic)
        return NULL;
    topic->length = (uint32_t)name.length;
    memcpy(topic->name, name.bytes, name.length);
    if (!hash_table_insert(&catalog->shards.tables[shard_of(hash)], &topic->node, hash)) {
        free(topic);
        return NULL;
    }
    tree_insert(catalog, topic);
    return topic;
}

void catalog_prune(struct catalog *catalog, struct topic *topic)
{
    if (topic->events > 0 || topic->end > 0 || topic->wait)
        return;
    tree_remove(catalog, topic);
    hash_table_remove(&catalog->shards.tables[shard_of(topic->node.hash)], &topic->node);
    free(topic);
}

void topic_subtract(struct topic *topic, const struct record *record)
{
    if (record->kind == RECORD_EVENT && topic->events > 0)
        topic->events--;
    if (topic->end == record->position)
        topic->end = 0;
    if (topic->last == record->position)
        topic->last = 0;
}

/* Takes the record off its topics that come before `stop`. */
static void undo_add(struct catalog *catalog, const struct record *record, const char *stop)
{
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name) && name.bytes != stop;) {
        struct topic *topic = catalog_find(catalog, name);
        topic_subtract(topic, record);
        catalog_prune(catalog, topic);
    }
}

/* Events are counted by their own times, so those read back at a start do not look like a burst. */
static void count_recent(struct topic *topic, uint64_t time_us)
{
    uint32_t period = (uint32_t)(time_us / RATE_PERIOD_US);
    if (period + 1 == topic->period) {
        topic->recent[1]++;
        return;
    }
    if (period != topic->period) {
        topic->recent[1] = period == topic->period + 1 ? topic->recent[0] : 0;
        topic->recent[0] = 0;
        topic->period = period;
    }
    topic->recent[0]++;
}

double topic_rate(const struct topic *topic, uint64_t now_us)
{
    /* A window one period long slides over the counts, each taken as evenly spread. */
    double periods = (double)now_us / RATE_PERIOD_US - topic->period, events = 0;
    for (int i = 0; i < 2; i++) {
        double share = 2 - i - periods;
        events += topic->recent[i] * (share > 1 ? 1 : share > 0 ? share : 0);
    }
    return events * 1e6 / RATE_PERIOD_US;
}

bool catalog_add(struct catalog *catalog, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name);) {
        struct topic *topic = catalog_take(catalog, name);
        if (!topic) {
            undo_add(catalog, record, name.bytes);
            return false;
        }
        if (record->kind == RECORD_EVENT) {
            topic->events++;
            count_recent(topic, record->time_us);
        } else {
            topic->end = record->position;
        }
        topic->last = record->position;
    }
    return true;
}

void catalog_list(const struct catalog *catalog, struct text prefix, struct text after,
                  size_t limit, topic_visitor *visit, void *context)
{
    uint64_t now_us = clock_wall_us();
    bool from_prefix = compare(prefix, after) > 0;
    const struct topic *topic = tree_next(catalog, from_prefix ? prefix : after, from_prefix);
    for (; topic && limit > 0 && text_starts_with(topic_name(topic), prefix);
         topic = tree_next(catalog, topic_name(topic), false)) {
        if (topic->events == 0 && topic->end == 0)
            continue;
        visit(context, &(struct topic_status){topic_name(topic), topic->events,
                                              topic_rate(topic, now_us), topic->end > 0});
        limit--;
    }
}
