/* Topics are looked up in a hash table, and listed in order through a treap (a randomised binary
 * search tree) that uses the same keyed hashes as its priorities. So listing one page does not have
 * to visit or sort all topics. */
#include "broker/publish/topic_table.h"

#include "base/util/clock.h"
#include "base/util/list.h"

#include <stdlib.h>

#define RATE_PERIOD_US 5000000

static bool is_after(const struct topic *a, const struct topic *b)
{
    return text_compare(topic_name(a), topic_name(b)) > 0;
}

static void tree_insert(struct topic_table *table, struct topic *topic)
{
    struct topic **link = &table->root;
    while (*link && (*link)->node.hash > topic->node.hash)
        link = &(*link)->children[is_after(topic, *link)];

    /* Split the subtree that was at this link into the new topic's left and right children. */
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

static void tree_remove(struct topic_table *table, const struct topic *topic)
{
    struct topic **link = &table->root;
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

/* Returns the first topic that sorts after `name`, or is equal to it if `inclusive`. */
static const struct topic *tree_next(const struct topic_table *table, struct text name,
                                     bool inclusive)
{
    const struct topic *best = NULL;
    for (const struct topic *topic = table->root; topic;) {
        int order = text_compare(topic_name(topic), name);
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

void topic_table_free(struct topic_table *table)
{
    hash_table_free(&table->by_name, free_topic);
    table->root = NULL;
}

static struct text name_of(const struct hash_node *node)
{
    return topic_name(container_of(node, struct topic, node));
}

static struct topic *find(const struct topic_table *table, struct text name, uint64_t hash)
{
    struct hash_node *node = hash_table_find(&table->by_name, hash, name, name_of);
    return node ? container_of(node, struct topic, node) : NULL;
}

struct topic *topic_table_find(const struct topic_table *table, struct text name)
{
    return find(table, name, hash_text(&table->key, name));
}

struct topic *topic_table_find_or_add(struct topic_table *table, struct text name)
{
    uint64_t hash = hash_text(&table->key, name);
    struct topic *topic = find(table, name, hash);
    if (topic)
        return topic;
    topic = calloc(1, sizeof *topic + name.length);
    if (!topic)
        return NULL;
    topic->length = (uint32_t)name.length;
    memcpy(topic->name, name.bytes, name.length);
    if (!hash_table_insert(&table->by_name, &topic->node, hash)) {
        free(topic);
        return NULL;
    }
    tree_insert(table, topic);
    return topic;
}

void topic_table_prune(struct topic_table *table, struct topic *topic)
{
    if (topic->events > 0 || topic->end > 0 || topic->finish_timer)
        return;
    tree_remove(table, topic);
    hash_table_remove(&table->by_name, &topic->node);
    free(topic);
}

void topic_subtract_record(struct topic *topic, const struct record *record)
{
    if (record->kind == RECORD_EVENT && topic->events > 0)
        topic->events--;
    if (topic->end == record->position)
        topic->end = 0;
    if (topic->last == record->position)
        topic->last = 0;
}

/* Subtracts the record from those of its topics that come before `stop` in record->topics. */
static void undo_add(struct topic_table *table, const struct record *record, const char *stop)
{
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name) && name.bytes != stop;) {
        struct topic *topic = topic_table_find(table, name);
        topic_subtract_record(topic, record);
        topic_table_prune(table, topic);
    }
}

/* Counts an event for the rate. It uses the event's own time, so that events recovered at start-up
 * do not look like a burst. */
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
    /* Estimate the events in a window that is one period long and ends now. Each of the two counts
     * contributes the share of its period that the window covers. */
    double periods = (double)now_us / RATE_PERIOD_US - topic->period, events = 0;
    for (int i = 0; i < 2; i++) {
        double share = 2 - i - periods;
        events += topic->recent[i] * (share > 1 ? 1 : share > 0 ? share : 0);
    }
    return events * 1e6 / RATE_PERIOD_US;
}

bool topic_table_add_record(struct topic_table *table, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name);) {
        struct topic *topic = topic_table_find_or_add(table, name);
        if (!topic) {
            undo_add(table, record, name.bytes);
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

void topic_table_list(const struct topic_table *table, struct text prefix, struct text after,
                      size_t limit, topic_visitor *visit, void *context)
{
    uint64_t now_us = clock_wall_us();
    bool from_prefix = text_compare(prefix, after) > 0;
    const struct topic *topic = tree_next(table, from_prefix ? prefix : after, from_prefix);
    for (; topic && limit > 0 && text_starts_with(topic_name(topic), prefix);
         topic = tree_next(table, topic_name(topic), false)) {
        if (topic->events == 0 && topic->end == 0)
            continue;
        visit(context, &(struct topic_status){topic_name(topic), topic->events,
                                              topic_rate(topic, now_us), topic->end > 0});
        limit--;
    }
}
