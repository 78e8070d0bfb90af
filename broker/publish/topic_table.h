/* The topics that have something retained or a wait running: how many events each has, and whether
 * it is finished. It follows the log's records, so the size of the history bounds it. */
#pragma once

#include "base/model/status.h"
#include "base/util/hash_table.h"
#include "shm/log/record.h"

struct finish_timer;

struct topic {
    struct hash_node node;
    struct topic *children[2]; /* in byte order */
    uint64_t events;
    uint64_t end;                      /* the position of its end; 0 if it is not finished */
    uint64_t last;                     /* the last position appended on it; 0 after a roll-back */
    struct finish_timer *finish_timer; /* or NULL; see waits.h */
    uint32_t period;                   /* of its last event, counted from the epoch */
    uint32_t recent[2];                /* events in that period, and in the one before */
    uint32_t length;
    char name[];
};

/* All zeros, with a random key, is an empty catalog. */
struct topic_table {
    struct hash_key key;
    struct hash_table by_name;
    struct topic *root;
};

static inline struct text topic_name(const struct topic *topic)
{
    return (struct text){topic->name, topic->length};
}

void topic_table_free(struct topic_table *table);

struct topic *topic_table_find(const struct topic_table *table, struct text name);
/* Finds or makes it. NULL without memory. */
struct topic *topic_table_find_or_add(struct topic_table *table, struct text name);
/* Frees the topic if it has no events, no end and no wait. */
void topic_table_prune(struct topic_table *table, struct topic *topic);

/* Counts an event or an end on each of its topics. False, with nothing changed, without memory. */
bool topic_table_add_record(struct topic_table *table, const struct record *record);
/* Undoes that for one of its topics, but does not prune. */
void topic_subtract_record(struct topic *topic, const struct record *record);

/* Events a second, over about the five seconds before `now_us`. */
double topic_rate(const struct topic *topic, uint64_t now_us);

/* As `list_topics` in struct master_api. */
void topic_table_list(const struct topic_table *table, struct text prefix, struct text after,
                      size_t limit, topic_visitor *visit, void *context);
