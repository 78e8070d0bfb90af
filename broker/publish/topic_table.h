/* The topics that have records in the log or a running finish timer, with each one's number of
 * events and whether it is finished. It mirrors the log's records, so the size of the history
 * bounds it. */
#pragma once

#include "base/model/status.h"
#include "base/util/hash_table.h"
#include "shm/log/record.h"

struct finish_timer;

struct topic {
    struct hash_node node;
    struct topic *children[2]; /* in the treap: topics that sort before and after this one */
    uint64_t events;
    uint64_t end;  /* the position of its end; 0 if it is not finished */
    uint64_t last; /* the position of its last record; 0 if that was rolled back or evicted */
    struct finish_timer *finish_timer; /* or NULL; see finish_timers.h */
    uint32_t period;    /* the rate period of its last event, counted from the Unix epoch */
    uint32_t recent[2]; /* events in that period, and in the one before */
    uint32_t length;
    char name[];
};

/* A zeroed struct with a random key is an empty table. */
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
/* Returns NULL if out of memory. */
struct topic *topic_table_find_or_add(struct topic_table *table, struct text name);
/* Frees the topic if it has no events, no end and no finish timer. */
void topic_table_prune(struct topic_table *table, struct topic *topic);

/* Counts an event or an end on each of its topics. If out of memory, it changes nothing and returns
 * false. */
bool topic_table_add_record(struct topic_table *table, const struct record *record);
/* Undoes topic_table_add_record for one topic. It does not prune the topic. */
void topic_subtract_record(struct topic *topic, const struct record *record);

/* Returns the topic's events per second, over about the five seconds before `now_us`. */
double topic_rate(const struct topic *topic, uint64_t now_us);

/* Visits, in byte order, up to `limit` topics that start with `prefix`, sort after `after`, and
 * have an event or an end in the log. */
void topic_table_list(const struct topic_table *table, struct text prefix, struct text after,
                      size_t limit, topic_visitor *visit, void *context);
