/* The path of a publish: publisher_submit checks the publication, and normalize.c turns it into a
 * record. On a single node, local_sequencer.c applies the rules and appends the record. In a
 * cluster it goes to Redis instead, and comes back through broker/cluster/stream_reader.c. Either
 * way, broker/log/group_commit.c then commits it, and the completion is called. */
#include "broker/publish/publisher.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "broker/cluster/node.h"
#include "broker/publish/local_sequencer.h"
#include "broker/publish/normalize.h"
#include "broker/publish/revoke.h"
#include "broker/publish/tables.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

/* In a cluster, Redis runs the finish timers. The node's own timers are a fallback, and fire this
 * much later. */
#define CLUSTER_GRACE_MS 2000

struct publisher {
    const struct config *config;

    struct log_writer *writer;
    struct job_thread *delete_thread;
    struct publish_tables tables;
    struct revoker revoker;
    struct group_commit *group_commit;
    struct cluster *cluster; /* NULL on a single node */

    struct buffer scratch;
    uint64_t events_at_start;
    struct event *congestion_check; /* activated whenever a batch has been answered */
    struct callback congestion_over;
    bool was_congested;
};

static void on_congestion_check(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct publisher *publisher = context;
    if (publisher->was_congested && !publisher_is_congested(publisher)) {
        publisher->was_congested = false;
        callback_call(publisher->congestion_over);
    }
}

static void note_congestion(struct publisher *publisher)
{
    publisher->was_congested = publisher->was_congested || publisher_is_congested(publisher);
}

static void on_finish_timer_expired(void *context, struct topic *topic)
{
    struct publisher *publisher = context;
    /* Do nothing if the topic has an end already, or an uncommitted event that will restart the
     * timer. */
    if (topic->end > 0 || topic->last > log_writer_shared(publisher->writer)->committed)
        return;
    struct record record = {.time_us = clock_wall_us(), .topics = topic_name(topic)};
    if (publisher->cluster)
        cluster_abandon(publisher->cluster, record.topics);
    else
        group_commit_append_end(publisher->group_commit, &record, true);
    note_congestion(publisher);
}

static void on_cluster_close_request(void *context, struct close_request request,
                                     struct completion completion)
{
    struct publisher *publisher = context;
    if (request.revocation)
        revoke_apply(&publisher->revoker, request.revocation, completion);
    else
        close_handler_call(publisher->revoker.close_streams, request, completion);
}

static void release(struct publisher *publisher)
{
    group_commit_free(publisher->group_commit);
    job_thread_free(publisher->delete_thread);
    publish_tables_close(&publisher->tables);
    log_writer_close(publisher->writer);
    if (publisher->congestion_check)
        event_free(publisher->congestion_check);
    buffer_free(&publisher->scratch);
    free(publisher);
}

static bool start(struct publisher *publisher, struct event_base *base, struct callback log_changed,
                  struct error *error)
{
    publisher->writer = log_writer_open(publisher->config, error);
    if (!publisher->writer)
        return false;
    publisher->delete_thread = job_thread_new(base);
    publisher->congestion_check = event_new(base, -1, 0, on_congestion_check, publisher);
    if (publisher->delete_thread && publisher->congestion_check) {
        publisher->tables.finish_timers.expired = on_finish_timer_expired;
        publisher->tables.finish_timers.context = publisher;
        publisher->tables.finish_timers.grace_ms =
            publisher->config->redis.url ? CLUSTER_GRACE_MS : 0;
        if (!publish_tables_open(&publisher->tables, base, publisher->writer,
                                 publisher->delete_thread, error))
            return false;

        publisher->group_commit = group_commit_new(
            base, publisher->writer, publisher->delete_thread, &publisher->tables.state_file,
            log_changed, publisher->congestion_check);
    }
    if (!publisher->group_commit)
        return error_set(error, ERROR_UNAVAILABLE, "cannot start the history's threads: %s",
                         strerror(errno));
    group_commit_configure(publisher->group_commit, publisher->config);
    publisher->events_at_start = log_writer_usage(publisher->writer).events_ever;
    if (!publisher->config->redis.url)
        return true;

    publisher->cluster =
        cluster_new(base, publisher->config, publisher->writer, publisher->group_commit,
                    (struct close_handler){on_cluster_close_request, publisher},
                    publisher->congestion_check, error);
    return publisher->cluster != NULL;
}

struct publisher *publisher_open(struct event_base *base, const struct config *config,
                                 struct callback log_changed, struct callback congestion_over,
                                 struct close_handler close_streams, struct error *error)
{
    struct publisher *publisher = calloc(1, sizeof *publisher);
    if (!publisher) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    publisher->config = config;
    publisher->congestion_over = congestion_over;
    publisher->revoker =
        (struct revoker){.tables = &publisher->tables, .close_streams = close_streams};
    if (start(publisher, base, log_changed, error))
        return publisher;
    release(publisher);
    return NULL;
}

void publisher_configure(struct publisher *publisher, const struct config *config)
{
    publisher->config = config;
    log_writer_configure(publisher->writer, config);
    group_commit_configure(publisher->group_commit, config);
}

void publisher_close(struct publisher *publisher)
{
    cluster_free(publisher->cluster);
    publisher->cluster = NULL;
    do {
        group_commit_flush(publisher->group_commit);
        state_file_save(&publisher->tables.state_file, NULL, NULL);
        job_thread_wait(publisher->delete_thread);
    } while (!publisher_is_idle(publisher));
    int errnum = log_writer_finish(publisher->writer);
    if (errnum)
        logging_error("cannot sync history.dir: %s", strerror(errnum));
    release(publisher);
}

int publisher_log_descriptor(const struct publisher *publisher)
{
    return log_writer_descriptor(publisher->writer);
}

int publisher_history_descriptor(const struct publisher *publisher)
{
    return log_writer_folder(publisher->writer);
}

/* Checks the publication against the limits, and normalises it. */
static bool admit(struct publisher *publisher, const struct publication *publication,
                  struct record *event, struct error *error)
{
    const struct config *config = publisher->config;
    if (!publication_check(publication, config->limits.selectors, config->limits.event_bytes,
                           error))
        return false;
    if (publication->kind != PUBLICATION_PUBLISH)
        return error_set(error, ERROR_UNAVAILABLE, "this history cannot store a touch or a delete");
    if (publication->finish_after_ms > 0 &&
        !finish_timers_have_room(&publisher->tables.finish_timers, publication))
        return error_set(error, ERROR_UNAVAILABLE,
                         "finish_after: %d topics are waiting already; finish some",
                         FINISH_TIMERS_MAX);
    if (!normalize_publication(publication, &publisher->tables.topics.key, &publisher->scratch,
                               event)) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return false;
    }
    return true;
}

/* Only Redis can acknowledge in a cluster, because it may have lost an event that this node still
 * has. The node refuses by itself in one case: a new event on a topic that its log shows as
 * finished. */
static void publish_in_cluster(struct publisher *publisher, const struct publication *publication,
                               const struct record *event, struct completion completion)
{
    struct idempotency_match match;
    bool is_repeat = event->key.bytes && idempotency_keys_find(&publisher->tables.keys, event->key,
                                                               clock_wall_us(), &match);
    if (publication->data.bytes && !is_repeat &&
        local_sequencer_refuse_if_finished(&publisher->tables, publisher->group_commit,
                                           event->topics, completion))
        return;
    cluster_publish(publisher->cluster, publication, event, IDEMPOTENCY_WINDOW_MS, completion);
}

void publisher_submit(struct publisher *publisher, const struct publication *publication,
                      struct completion completion)
{
    struct error error;
    struct record event = {0};
    if (!admit(publisher, publication, &event, &error))
        completion_fail(completion, &error);
    else if (publisher->cluster)
        publish_in_cluster(publisher, publication, &event, completion);
    else
        local_sequencer_publish(&publisher->tables, publisher->group_commit, publication, &event,
                                completion);
    note_congestion(publisher);
}

bool publisher_is_congested(const struct publisher *publisher)
{
    return publisher->cluster ? cluster_is_congested(publisher->cluster)
                              : group_commit_is_congested(publisher->group_commit);
}

bool publisher_is_idle(const struct publisher *publisher)
{
    return group_commit_is_idle(publisher->group_commit) && publisher->revoker.pending_saves == 0 &&
           (!publisher->cluster || cluster_is_idle(publisher->cluster));
}

void publisher_revoke(struct publisher *publisher, struct text subject, uint64_t for_ms,
                      struct completion completion)
{
    struct revocation revocation;
    if (!revoke_prepare(&publisher->revoker, subject, for_ms, &revocation, completion))
        return;
    if (publisher->cluster)
        cluster_revoke(publisher->cluster, &revocation, completion);
    else
        revoke_apply(&publisher->revoker, &revocation, completion);
}

struct revocations *publisher_revocations(struct publisher *publisher)
{
    return &publisher->tables.revocations;
}

void publisher_relay_close(struct publisher *publisher, const struct stream_filter *filter,
                           struct completion completion)
{
    if (publisher->cluster)
        cluster_close_streams(publisher->cluster, filter, completion);
    else
        completion_succeed(completion, (struct event_id){0});
}

void publisher_status(struct publisher *publisher, struct history_status *out)
{
    struct log_usage usage = log_writer_usage(publisher->writer);
    const struct error *error = group_commit_error(publisher->group_commit);
    *out = (struct history_status){
        .published = usage.events_ever - publisher->events_at_start,
        .events = usage.events,
        .bytes = usage.bytes,
        .oldest_age_ms = usage.oldest_us ? clock_since(clock_wall_us(), usage.oldest_us) / 1000 : 0,
        .error = error ? error->message : NULL,
    };
    uint64_t stuck_after_ms = publisher->config->liveness.stuck_after_ms;
    if (!error && group_commit_batch_sync_ms(publisher->group_commit) >= stuck_after_ms)
        out->error = "history.dir has not finished a sync within liveness.stuck_after";
    out->is_sync_overdue = group_commit_periodic_sync_ms(publisher->group_commit) >= stuck_after_ms;
    if (publisher->cluster)
        cluster_status(publisher->cluster, out);
}

void publisher_list_topics(struct publisher *publisher, struct text prefix, struct text after,
                           size_t limit, topic_visitor *visit, void *context)
{
    topic_table_list(&publisher->tables.topics, prefix, after, limit, visit, context);
}
