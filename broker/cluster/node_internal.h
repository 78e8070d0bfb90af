/* The state of a cluster node, shared by the files that make it up:
 *
 *   node.c               connecting and disconnecting, the tick, the lag and the status
 *   batch_sender.c       queues operations, sends them as transactions, and retries conflicts
 *   batch_replies.c      takes Redis's replies to those
 *   stream_reader.c      reads the Redis stream
 *   own_entries.c        keeps the entries of large batches, so they need not be read back
 *   log_copy.c           appends what was read to the log
 *   revocation_loader.c  reads the revocations that are in force
 *   eraser.c             removes deleted events from Redis
 *   full_redis.c         makes room when Redis is out of memory */
#pragma once

#include "broker/cluster/node.h"
#include "broker/cluster/redis_sequencer.h"

/* Something that waits to be stored in Redis: an operation, a revocation or a close. */
struct cluster_request {
    struct list link;
    struct completion completion;
    enum request_kind {
        REQUEST_OPERATION,
        REQUEST_REVOKE,
        REQUEST_CLOSE
    } kind;
    struct operation operation; /* for the other kinds, `data` is the body of the entry */
    size_t bytes;               /* of `storage` */
    uint64_t arrived_ms;        /* monotonic */
    struct planned_id planned;
    struct error *refusal; /* owned; or NULL */
    char storage[];
};

struct request_totals {
    size_t count, bytes;
};

struct batch_sender {
    struct event *flush;
    struct redis_sequencer sequencer;
    struct list waiting; /* requests that are not sent, oldest first */
    struct list batches; /* sent, but not yet answered to their callers; oldest first */
    struct request_totals waiting_totals, sent_totals;
    size_t in_flight; /* batches that Redis has not yet replied to */
    size_t expiries;  /* requests that are timers' expiries */
    uint64_t serial;  /* of the last batch that had requests */

    bool is_retry_due;       /* a batch did not run; send nothing until its requests are back */
    size_t retry_count;      /* how many requests had a conflict and go next, by themselves */
    bool retry_is_caught_up; /* the log had caught up with that conflict */
    unsigned conflicts;      /* in a row */

    bool wants_poll;        /* the next batch asks for due timers, and is sent even if empty */
    bool has_more_due;      /* the last poll could not return all that are due */
    bool is_script_known;   /* Redis has the script, as far as this node knows */
    bool is_server_checked; /* the script has checked this connection's server */
    bool awaits_refresh;
    bool awaits_settling;  /* send nothing until every batch has been answered */
    uint64_t refreshed_ms; /* when the server last described itself; monotonic */
    struct error refusal;  /* why Redis did not run the last batch; or ERROR_NONE */
};

struct stream_reader {
    bool is_reading, is_committing;
    /* The last read reached the end of the Redis stream. This keeps its value while Redis is
     * disconnected. */
    bool is_caught_up;
    bool needs_large_read;      /* the next entry is larger than a usual read */
    uint64_t count;             /* how many entries to ask for; 0 means a few */
    uint64_t resume_ms;         /* after a failure, when to read again; monotonic */
    uint64_t commit_started_ms; /* monotonic */
    struct buffer entries;      /* a reply that waits for the notes of its missing entries */
    struct error refusal;
};

struct revocation_loader {
    bool is_loading, must_restart, has_loaded;
    uint64_t next_index;
    uint64_t finished_ms; /* monotonic */
};

struct eraser {
    bool is_running;
    struct event_id through; /* the deletion that the sweep started from */
    struct event_id cursor;  /* the sweep has examined this entry and all later ones */
    uint64_t count;          /* how many entries to ask for */
    uint64_t retry_ms;       /* when to ask for the lease again; monotonic */
    /* The hashes of the deleted selectors so far, by open addressing. 0 is a free slot. */
    uint64_t *deletions;
    size_t deletion_count, capacity;
};

struct full_redis {
    enum {
        ROOM_ENOUGH,
        ROOM_TRIMMING,
        ROOM_WAITING
    } state;
    /* The last entry in the log at the last two ticks, newest first. */
    struct event_id logged[2];
    struct error refusal;
};

struct cluster {
    struct close_handler close_streams;
    struct event *batch_done;
    struct log_writer *writer;
    struct group_commit *group_commit;
    struct redis_client *redis;
    struct event *tick;

    struct key_names keys;
    struct cluster_script scripts[SCRIPT_COUNT];
    struct stream_limits limits;
    uint64_t format, replicas, timeout_ms, erase_within_ms;
    bool has_kept_classes;
    uint64_t node_id; /* random; identifies this run of this node */

    bool is_up;
    bool script_has_run; /* the script has replied since Redis was last connected */
    uint64_t connect_count;
    /* Until this monotonic time, requests wait for a connection instead of failing. */
    uint64_t connect_deadline_ms;

    struct event_id redis_last_id; /* the Redis stream's last id, from the latest reply */
    struct event_id first_seen_id; /* the same, from the first reply */
    bool has_older_streams;        /* an upgrade has kept streams from before that reply */
    /* For measuring lag: `lag_target` was the last id in Redis at `lag_target_ms`. When the log
     * reaches that id, that time becomes `complete_ms`. */
    struct event_id lag_target;
    uint64_t lag_target_ms, complete_ms;

    struct batch_sender sender;
    struct stream_reader reader;
    struct revocation_loader revocations;
    struct eraser eraser;
    struct full_redis full;
};

/* The last id in the node's log; its epoch is 0 if there is none. */
static inline struct event_id cluster_last_logged_id(const struct cluster *cluster)
{
    return log_shared_last_cluster_id(log_writer_shared(cluster->writer));
}

static inline bool cluster_has_logged(const struct cluster *cluster, struct event_id id)
{
    return !event_id_is_before(cluster_last_logged_id(cluster), id);
}

/* node.c */
/* The script has replied. `last_id` is the stream's last id, or NULL if the script failed. */
void cluster_on_script_reply(struct cluster *cluster, const struct event_id *last_id,
                             uint64_t asked_ms);
void cluster_on_log_advanced(struct cluster *cluster);
/* Makes requests wait a little for the next connection, instead of failing. */
void cluster_expect_connection(struct cluster *cluster);

/* batch_sender.c */
bool batch_sender_init(struct cluster *cluster, struct event_base *base);
/* Call this after the Redis client is freed. It fails what is still waiting. */
void batch_sender_free(struct cluster *cluster);
/* Copies the operation. */
void batch_sender_add(struct cluster *cluster, enum request_kind kind,
                      const struct operation *operation, struct completion completion);
/* Answers the batches that are settled, and sends what can be sent. */
void batch_sender_advance(struct cluster *cluster);
void batch_sender_on_refreshed(struct cluster *cluster);
/* Fails the requests that are not sent, and shows the error in the node's status. */
void batch_sender_refuse(struct cluster *cluster, const struct error *error);

/* stream_reader.c: gets the next entries, unless that is under way or cannot be done now. */
void stream_reader_read(struct cluster *cluster);

/* log_copy.c */
/* The undecoded elements of a reply. */
struct raw_list {
    struct text rest;
    uint64_t count; /* as Redis announced it; `rest` may be cut off before the last */
    /* If its epoch is not 0, the elements are not from a reply but from this node's transaction.
     * Each is then only a kind and a body, and these give the first one's id and their time. */
    struct event_id own_id;
    uint64_t own_time_us;
};

/* Leaves `count` as it is. Returns false at the end of the list, or where it is cut off. */
bool raw_list_take_entry(struct raw_list *entries, struct stream_entry *out);

struct copy_result {
    uint64_t entries;  /* how many were taken */
    uint64_t position; /* of the last record that was appended, or 0 */
    bool has_lost_range;
};

/* True if entries are missing between the log's last one and this one. */
bool log_copy_is_after_hole(const struct cluster *cluster, const struct stream_entry *entry);
/* Appends the entries, and in place of missing ones their notes or a lost range. If
 * `has_all_notes` is false, it stops at the first hole after the last note. */
struct copy_result log_copy(struct cluster *cluster, struct raw_list entries, struct raw_list notes,
                            bool has_all_notes);
/* Reports in `health` whether this node has missed entries of classes that keep events. */
void log_copy_check_kept_events(const struct cluster *cluster);

/* own_entries.c */
/* Finds the entries that directly follow `after` in Redis, if this node still holds them. They are
 * valid until their batch is answered. */
bool own_entries_find(const struct cluster *cluster, struct event_id after, struct raw_list *out);
/* True if Redis is about to reply to a batch whose entries own_entries_find would give. */
bool own_entries_are_expected(const struct cluster *cluster);

/* revocation_loader.c: reads the list from its start, after any reading that is under way. */
void revocation_loader_start(struct cluster *cluster);

/* eraser.c: `deletion` is the last deletion, and its events may still be in Redis. */
void eraser_start(struct cluster *cluster, struct event_id deletion);

/* full_redis.c: Redis has refused a batch for lack of memory. Nothing may be sent until the state
 * is ROOM_ENOUGH again. */
void full_redis_make_room(struct cluster *cluster, const struct error *refusal);
void full_redis_tick(struct cluster *cluster);
