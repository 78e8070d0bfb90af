/* The tenants' part of the topic table.
 *
 *   accounts.c   what each tenant uses: the sum of its topics' rows, stored in the index
 *   ranking.c    the largest tenant of each segment list
 *   eviction.c   evicting a tenant's oldest events, for its own budget or for a full class
 *   upkeep.c     the background work after a start or a change of the configuration
 *
 * The topics of no tenant share one account, whose name is empty. It has no budget of its own, but
 * competes in a full class. Call the functions that take a topic or a record only if
 * tenants_are_on. */
#pragma once

#include "broker/log/writer.h"
#include "broker/topics/tenants/ranking.h"
#include "shm/topics/keys.h"

struct topic;
struct topic_table;

/* The part that the manifest stores. */
struct tenant_totals {
    uint64_t generation;  /* the accounts of earlier generations are void */
    uint64_t config_hash; /* of the settings that the accounts depend on; 0 without tenants */
    uint64_t is_counted;  /* every topic is in its account */
};

struct tenants {
    struct ranking ranking;
    /* Until is_counted, the accounts include only the topics up to this one. */
    struct buffer last_counted;

    /* A review visits every account, to rank it and to apply max_bytes. */
    bool is_reviewing, needs_review;
    bool is_ranked; /* a review has been completed */
    struct buffer last_reviewed;
    uint64_t reviewed_ms; /* monotonic */
    uint64_t max_bytes;   /* the limit that has been applied, or is being applied */

    /* The names of tenants that were left over their budget, each followed by LF. */
    struct buffer over_budget;
};

struct account {
    struct text tenant; /* points into `key_bytes` */
    struct index_key key;
    struct key_bytes key_bytes;

    uint64_t finish_timers;
    uint64_t newest; /* the position of its last event or end */
    uint64_t swept;  /* up to here, it has no entry that can be evicted */
    uint32_t lists;  /* a bit for each element of `parts` that is in use */
    struct account_part {
        uint64_t bytes;        /* of the topics whose newest entry is in this segment list */
        uint64_t latest_bytes; /* of those topics' newest events and ends */
        uint64_t swept;        /* likewise, but for this list alone */
    } parts[LOG_SEGMENT_LISTS];
};

/* accounts.c */

/* The name of the account that a topic belongs to. */
struct text account_name(const struct topic_table *table, struct text topic);
/* The start of the keys of the present accounts. */
struct text account_key_prefix(const struct topic_table *table, struct key_bytes *out);
/* True if a key of KEYS_TENANT is from before `generation`. */
bool account_key_is_void(struct text key, uint64_t generation);
/* Returns false if the table is broken. */
bool account_load(struct topic_table *table, struct text tenant, struct account *out);
void account_store(struct topic_table *table, const struct account *account);
void account_rank(struct topic_table *table, const struct account *account, uint32_t lists);
uint64_t account_bytes(const struct account *account);
uint64_t account_evictable_bytes(const struct topic_table *table, const struct account *account,
                                 unsigned list_index);
/* Applies the difference between the topic's stored row and its new one. */
void tenants_count_change(struct topic_table *table, const struct topic *topic);

/* eviction.c */

/* Evicts the tenant's oldest events while it is over max_bytes. Returns false if the budget of work
 * ran out first. */
bool tenant_apply_max_bytes(struct topic_table *table, struct text tenant, size_t *budget);
/* Call this when an event has been applied to the row, before it is stored. */
void tenants_after_event(struct topic_table *table, struct topic *topic);
/* Call this when an event or an end has been applied to all its topics. */
void tenants_after_entry(struct topic_table *table, const struct record *record);
/* See `make_room` in struct log_observer. */
enum log_room tenants_make_room(struct topic_table *table, const struct record *oldest,
                                size_t *work);

/* upkeep.c */

/* Call this before recovery, whenever the index has been emptied, and after each reload. */
void tenants_configure(struct topic_table *table, bool is_index_empty);
/* Has the background work bring the tenant within its budget. */
void tenants_defer(struct topic_table *table, struct text tenant);
/* Does one slice of the background work. Returns true if more is left. */
bool tenants_work(struct topic_table *table);
void tenants_free(struct tenants *tenants);
