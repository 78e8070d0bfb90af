/* The state of a node, for its three files: cluster.c holds the link and words the operations,
 * cluster_sender.c sends them in batches, and cluster_follower.c copies the stream to the log. */
#pragma once

#include "broker/cluster/entry_codec.h"
#include "broker/cluster/node.h"
#include "broker/cluster/redis/client.h"
#include "broker/cluster/script.h"

struct batch_sender {
    struct event *flush;
    struct buffer arguments;  /* of the operations that are gathering, each as binary_put_text */
    struct buffer operations; /* struct operation, for the same */
    struct list batches;      /* sent, and not yet answered to their callers; oldest first */
    size_t in_flight;         /* of those, the ones that wait for Redis */
    size_t unanswered;        /* operations in `batches` */
    struct error refusal;     /* why Redis did not run the last batch; or ERROR_NONE */
};

struct stream_reader {
    bool is_reading, is_committing;
    bool is_caught_up;  /* the last read left nothing. It stays so while the link is down */
    uint64_t count;     /* entries to ask for; 0 starts small */
    uint64_t resume_ms; /* after a failure; monotonic */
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
    uint64_t node_id; /* random, for this run */

    bool is_up;
    bool script_has_run; /* the script has answered since the link came up */
    uint64_t connect_count;
    uint64_t first_connect_deadline_ms; /* operations wait this long for the first connection;
                                           monotonic */

    struct event_id redis_last_id; /* the stream's last id, as last heard */
    struct event_id first_seen_id; /* and as first heard */
    /* Once the log reaches `mark`, it had everything at `lag_target_ms`. */
    struct event_id lag_target;
    uint64_t lag_target_ms, complete_ms;

    struct batch_sender sender;
    struct stream_reader reader;
};

/* The last id in the node's log; its epoch is 0 if there is none. */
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

/* cluster.c: the script has answered, with the stream's last id unless it failed. */
void cluster_on_script_reply(struct cluster *cluster, const struct event_id *last_id,
                             uint64_t asked_ms);
/* The log has grown. */
void cluster_on_log_advanced(struct cluster *cluster);

/* cluster_sender.c */
bool batch_sender_init(struct cluster *cluster, struct event_base *base);
/* After the link is freed. */
void batch_sender_free(struct cluster *cluster);
void batch_sender_load_script(struct cluster *cluster);
/* Add the operation's words, then end it. `revocation` is its encoded body, if it is one. */
void batch_sender_add_text(struct cluster *cluster, struct text word);
void batch_sender_add_number(struct cluster *cluster, uint64_t number);
void batch_sender_end_operation(struct cluster *cluster, struct text revocation,
                                struct completion completion);
/* Sends what has gathered. With `even_if_empty`, that also ends waits and tests the link. */
void batch_sender_flush(struct cluster *cluster, bool even_if_empty);
/* Answers the callers of the batches that are settled. */
void batch_sender_answer_ready(struct cluster *cluster);

/* cluster_follower.c. Reading is harmless when it is not the time for it. */
void stream_reader_read(struct cluster *cluster);
void stream_reader_load_revocations(struct cluster *cluster);
