/* One run of scripts/append.lua: guards, stream entries and writes. If every guard holds, Redis
 * appends the entries and makes the writes. Otherwise it changes nothing, and replies with the
 * values that it found. This module builds the command and reads the reply; it knows no rules. */
#pragma once

#include "broker/cluster/entry_codec.h"
#include "broker/cluster/key_names.h"
#include "broker/cluster/redis/client.h"
#include "broker/cluster/script.h"

/* The parts of the command, in order. */
enum transaction_part {
    PART_ABSENT_KEYS,
    PART_OTHER_KEYS,
    PART_HEADER,
    PART_ABSENT_FIELDS,
    PART_PATTERNS,
    PART_ENTRIES,
    PART_WRITES,
    PART_COUNT,
};

/* A zeroed struct with `keys` set is empty. If memory runs out, transaction_send fails. */
struct transaction {
    const struct key_names *keys;
    struct redis_arguments parts[PART_COUNT];
    size_t entry_count, pattern_count;
    bool needs_deletions_read; /* a guard: the node has read every deletion in the stream */
    bool failed;
};

/* A place in Redis that holds a value. */
struct cell {
    enum cell_type {
        CELL_STRING,   /* the key that is `key` followed by `name` */
        CELL_FIELD,    /* the field `name` of the hash `key` */
        CELL_DEADLINE, /* a member of a sorted set by deadline; its value is "due" or "later" */
    } type;
    unsigned key; /* enum key_name */
    struct text name;
};

void transaction_clear(struct transaction *transaction);
void transaction_free(struct transaction *transaction);

/* These two are the cheap guards: a CELL_STRING does not exist; a topic has no timer. */
void transaction_guard_absent(struct transaction *transaction, struct cell cell);
void transaction_guard_no_timers(struct transaction *transaction, struct text topic);
/* The value, which is empty if the cell does not exist, must match a Lua pattern. Returns the index
 * of the value in the reply. */
size_t transaction_guard(struct transaction *transaction, struct cell cell, struct text pattern);

/* Returns the index of the entry. */
size_t transaction_append(struct transaction *transaction, struct text kind, struct text body);

/* Sets a CELL_STRING to the id of an entry, followed by `suffix`. */
void transaction_set_id(struct transaction *transaction, struct cell cell, size_t entry,
                        struct text suffix, uint64_t lifetime_ms);
/* Sets a CELL_FIELD to `prefix`, followed by the id of an entry. */
void transaction_set_field(struct transaction *transaction, struct cell cell, struct text prefix,
                           size_t entry);
void transaction_set_deadline(struct transaction *transaction, struct cell cell, uint64_t after_ms);
void transaction_remove(struct transaction *transaction, struct cell cell);
/* Keeps a note of a deletion, for nodes that miss its entry, and for the eraser. */
void transaction_note_deletion(struct transaction *transaction, size_t entry, struct text selector);
/* Runs any command. It may use only the keys before APPEND_SCRIPT_KEYS. */
void transaction_call(struct transaction *transaction, const struct text *arguments, size_t count);

struct stream_limits {
    uint64_t max_events, max_bytes, max_notes; /* a `max_bytes` of 0 means no limit */
};

struct transaction_header {
    const struct cluster_script *script;
    bool by_sha1;
    struct stream_limits limits;
    /* The script starts a new epoch if the server is not the one that it last ran on, or if it
     * lacks `seen`. An empty `replication_id` skips the first check. */
    struct text replication_id, run_id;
    bool was_promoted;
    struct event_id seen;
    uint64_t salt; /* below 1,000; added to a new epoch, so that two servers' epochs differ */
    /* The transaction is skipped unless `predecessor` is 0, or the serial of this node's last
     * transaction that ran. A `serial` of 0 does not count as one. */
    uint64_t serial, predecessor;
    uint64_t due_limit;     /* how many topics to return for each kind of timer that is due */
    struct event_id logged; /* the last entry that the node has read */
};

/* `command` has the callback. Returns false if nothing was sent. */
bool transaction_send(struct transaction *transaction, const struct transaction_header *header,
                      struct redis_client *redis, struct redis_command command);

/* After the send, gives away the kind and the body of each entry, as strings of the protocol. */
struct buffer transaction_take_entries(struct transaction *transaction);

/* It borrows from the reply. */
struct transaction_result {
    enum {
        TRANSACTION_DONE,
        TRANSACTION_CONFLICT,
        TRANSACTION_SKIPPED
    } status;
    struct event_id last; /* the stream's last id */
    /* When done, the value for each transaction_guard. After a conflict, the key, the field and the
     * value for each of those, and for each cheap guard that failed. */
    const redisReply *values;
    /* The rest is set only when done. An id's epoch is 0 if there is none. */
    struct event_id first_entry;
    uint64_t time_us;         /* of every entry */
    struct event_id unerased; /* the last deletion, if the eraser has not dealt with it */
    const redisReply *due[2]; /* topics, by enum topic_timer */
};

bool transaction_parse_result(const redisReply *reply, struct transaction_result *out);
