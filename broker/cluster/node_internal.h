/* The state of a cluster node, shared by three files. node.c tracks the connection and builds the
 * operations, batch_sender.c sends them to Redis, and stream_reader.c copies the Redis stream into
 * the log. */
#pragma once

#include "broker/cluster/entry_codec.h"
#include "broker/cluster/node.h"
#include "broker/cluster/redis/client.h"
#include "broker/cluster/script.h"

struct batch_sender {
    struct event *flush;
    /* The script arguments of the unsent operations, each encoded with binary_put_text. */
    struct buffer arguments;
    struct buffer operations; /* the unsent operations, as struct operation */
    struct list batches;      /* sent, but not yet answered to their callers; oldest first */
    size_t in_flight;         /* batches that Redis has not yet replied to */
    size_t unanswered;        /* operations in `batches` */
    struct error refusal;     /* why Redis did not run the last batch; or ERROR_NONE */
};

struct stream_reader {
    bool is_reading, is_committing;
    /* The last read reached the end of the Redis stream. This keeps its value while Redis is
     * disconnected. */
    bool is_caught_up;
    uint64_t count;     /* how many entries to ask for; 0 means FIRST_COUNT */
    uint64_t resume_ms; /* after a failure, when to read again; monotonic */
    struct error refusal;
};

struct cluster {
    struct close_handler close_streams;
    struct event *batch_done;
    struct log_writer *writer;
    struct group_commit *group_commit;
    struct redis_client *redis;
    struct event *tick;

    char *stream_key;
    struct buffer revocations_key, scratch;
    struct cluster_script script;
    uint64_t max_events, replicas, timeout_ms;
    uint64_t node_id; /* random; identifies this run of this node */

    bool is_up;
    bool script_has_run; /* the script has replied since Redis was last connected */
    uint64_t connect_count;
    /* Until this monotonic time, operations wait for the first connection instead of failing. */
    uint64_t first_connect_deadline_ms;

    struct event_id redis_last_id; /* the Redis stream's last id, from the latest reply */
    struct event_id first_seen_id; /* the same, from the first reply */
    /* For measuring lag: `lag_target` was the last id in Redis at `lag_target_ms`. When the log
     * reaches that id, that time becomes `complete_ms`. */
    struct event_id lag_target;
    uint64_t lag_target_ms, complete_ms;

    struct batch_sender sender;
    struct stream_reader reader;
};

/* Returns the last id from Redis that the log has committed. Its epoch is 0 if there is none. */
static inline struct event_id cluster_last_logged_id(const struct cluster *cluster)
{
    return log_shared_last_cluster_id(log_writer_shared(cluster->writer));
}

static inline struct text reply_text(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_STRING ? (struct text){reply->str, reply->len} : TEXT_ABSENT;
}

static inline bool reply_is_array(const redisReply *reply, size_t least)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= least;
}

/* node.c: the script has replied to a request that was sent at `asked_ms`. `last_id` is the Redis
 * stream's last id, or NULL if the script failed. */
void cluster_on_script_reply(struct cluster *cluster, const struct event_id *last_id,
                             uint64_t asked_ms);
/* A batch of entries from Redis has been committed to the log, or has failed. */
void cluster_on_log_advanced(struct cluster *cluster);

/* batch_sender.c */
bool batch_sender_init(struct cluster *cluster, struct event_base *base);
/* Answers every pending operation. Free the Redis client first. */
void batch_sender_free(struct cluster *cluster);
void batch_sender_load_script(struct cluster *cluster);
/* To queue an operation, add its arguments and then end it. If the operation is a revocation,
 * `revocation` is its encoded body; otherwise it is absent. */
void batch_sender_add_text(struct cluster *cluster, struct text text);
void batch_sender_add_number(struct cluster *cluster, uint64_t number);
void batch_sender_end_operation(struct cluster *cluster, struct text revocation,
                                struct completion completion);
/* Sends the queued operations as one batch. With `even_if_empty`, it runs the script even without
 * operations, which fires the finish timers that are due and tests the connection. */
void batch_sender_flush(struct cluster *cluster, bool even_if_empty);
/* Calls the completions of the batches that are ready to be answered, oldest first. */
void batch_sender_answer_ready(struct cluster *cluster);

/* stream_reader.c: starts the next read, unless one is in progress or it is too early. */
void stream_reader_read(struct cluster *cluster);
void stream_reader_load_revocations(struct cluster *cluster);
