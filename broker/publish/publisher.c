/* The path of a publish: publisher_submit checks the publication and turns it into an operation.
 * broker/rules/rules.c decides which records that becomes. On a single node, local_sequencer.c
 * appends them. In a cluster they go to Redis instead, and come back through
 * broker/cluster/stream_reader.c. Either way, broker/log/group_commit.c then commits them, and the
 * completion is called. */
#include "broker/publish/publisher.h"

#include "base/os/logging.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"
#include "broker/backup/backup.h"
#include "broker/cluster/node.h"
#include "broker/publish/deletion_counts.h"
#include "broker/publish/durable_answer.h"
#include "broker/publish/local_sequencer.h"
#include "broker/publish/revoke.h"
#include "broker/publish/tables.h"
#include "broker/quotas/admission.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

/* In a cluster, Redis says when timers are due. The node's own timers are a fallback, and fire this
 * much later. */
#define CLUSTER_GRACE_MS 2000
/* How long a stored delete waits for its count. */
#define DELETION_COUNT_TIMEOUT_MS 60000
/* How long a stop goes on with deletions. The next start does the rest. */
#define STOP_DELETIONS_MS 200
/* Publishers wait while the topic index is behind. The wait is limited, so that they get answers
 * even if the index cannot catch up. */
#define INDEX_WAIT_MS 1000
#define INDEX_POLL_MS 5

struct publisher {
    const struct config *config;

    struct log_writer *writer;
    struct job_thread *delete_thread;
    struct publish_tables tables;
    struct pending_state pending;
    struct admission admission;
    struct deletion_counts deletions;
    struct revoker revoker;
    struct group_commit *group_commit;
    struct cluster *cluster; /* NULL on a single node */
    struct backup *backup;   /* NULL unless one is running */

    struct buffer scratch;
    uint64_t events_at_start;
    struct event *batch_done; /* for work that must not run in the middle of a commit */
    struct callback congestion_over;
    bool was_congested;
    uint64_t index_wait_end_ms; /* monotonic; 0 unless publishers wait for the topic index */
};

static void on_batch_done(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct publisher *publisher = context;
    if (publisher->cluster)
        deletion_counts_expire(&publisher->deletions, DELETION_COUNT_TIMEOUT_MS);
    if (publisher->index_wait_end_ms && (!topic_table_is_behind(publisher->tables.topics) ||
                                         clock_monotonic_ms() >= publisher->index_wait_end_ms ||
                                         !loop_set_timer(publisher->batch_done, INDEX_POLL_MS)))
        publisher->index_wait_end_ms = 0;
    if (publisher->was_congested && !publisher_is_congested(publisher)) {
        publisher->was_congested = false;
        callback_call(publisher->congestion_over);
    }
}

/* Activating an event costs the loop one more turn, so a single node does that only to end a
 * congestion. */
static void on_batch_committed(void *context)
{
    struct publisher *publisher = context;
    if (!publisher->cluster)
        local_sequencer_settle(&publisher->pending, publisher->group_commit);
    if (!publisher->index_wait_end_ms && topic_table_is_behind(publisher->tables.topics)) {
        publisher->index_wait_end_ms = clock_monotonic_ms() + INDEX_WAIT_MS;
        publisher->was_congested = true;
    }
    if (publisher->cluster || publisher->was_congested)
        event_active(publisher->batch_done, 0, 0);
}

static void note_congestion(struct publisher *publisher)
{
    publisher->was_congested = publisher->was_congested || publisher_is_congested(publisher);
}

static void on_timer_expired(void *context, struct text topic, const struct topic_row *row,
                             enum topic_timer timer)
{
    (void)row;
    struct publisher *publisher = context;
    struct operation expiry = operation_from_timer(topic, timer);
    if (publisher->cluster)
        cluster_expire(publisher->cluster, topic, timer);
    else
        local_sequencer_submit(&publisher->pending, publisher->group_commit, &expiry,
                               NO_COMPLETION);
    note_congestion(publisher);
}

static void on_deleted(void *context, uint64_t position, uint64_t topics)
{
    struct publisher *publisher = context;
    deletion_counts_report(&publisher->deletions, log_writer_id(publisher->writer, position),
                           topics);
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
    pending_state_free(&publisher->pending);
    admission_free(&publisher->admission);
    log_writer_close(publisher->writer);
    if (publisher->batch_done)
        event_free(publisher->batch_done);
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
    publisher->batch_done = event_new(base, -1, 0, on_batch_done, publisher);
    if (publisher->delete_thread && publisher->batch_done) {
        if (!publish_tables_open(&publisher->tables, base, publisher->writer, publisher->config,
                                 publisher->delete_thread, error))
            return false;

        publisher->group_commit = group_commit_new(
            base, publisher->writer, publisher->delete_thread, &publisher->tables.state_file,
            log_changed, (struct callback){on_batch_committed, publisher});
    }
    if (!publisher->group_commit)
        return error_set(error, ERROR_UNAVAILABLE, "cannot start the history's threads: %s",
                         strerror(errno));
    group_commit_configure(publisher->group_commit, publisher->config);
    publisher->events_at_start = log_writer_usage(publisher->writer).events_ever;
    struct hash_key hash_key;
    if (!random_fill(&hash_key, sizeof hash_key))
        return error_set(error, ERROR_UNAVAILABLE, "cannot get random bytes: %s", strerror(errno));
    admission_init(&publisher->admission, &publisher->pending);
    pending_state_init(&publisher->pending,
                       (struct committed_state){publisher->tables.topics, publisher->writer},
                       &hash_key);
    topic_table_listen(publisher->tables.topics,
                       &(struct topic_table_listener){
                           .context = publisher,
                           .expired = on_timer_expired,
                           .deleted = on_deleted,
                           .grace_ms = publisher->config->redis.url ? CLUSTER_GRACE_MS : 0,
                       });
    if (!publisher->config->redis.url)
        return true;

    publisher->cluster = cluster_new(
        base, publisher->config, publisher->writer, publisher->group_commit, &publisher->pending,
        (struct close_handler){on_cluster_close_request, publisher}, publisher->batch_done, error);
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
    deletion_counts_init(&publisher->deletions);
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
    topic_table_configure(publisher->tables.topics, config);
    group_commit_configure(publisher->group_commit, config);
    if (publisher->cluster)
        cluster_configure(publisher->cluster, config);
}

void publisher_note_upgrade(struct publisher *publisher, bool was_left_open)
{
    if (was_left_open)
        log_writer_take_over(publisher->writer);
    if (publisher->cluster)
        cluster_note_upgrade(publisher->cluster);
}

static void finish_pending_work(struct publisher *publisher)
{
    backup_cancel(publisher->backup);
    cluster_free(publisher->cluster);
    publisher->cluster = NULL;
    do {
        group_commit_flush(publisher->group_commit);
        topic_table_finish_deletions(publisher->tables.topics, STOP_DELETIONS_MS);
        deletion_counts_expire(&publisher->deletions, 0);
        state_file_save(&publisher->tables.state_file, NULL, NULL);
        job_thread_wait(publisher->delete_thread);
    } while (!publisher_is_idle(publisher));
}

static void sync_and_release(struct publisher *publisher)
{
    /* A failure is logged, and only makes the next start slower. */
    (void)topic_table_save(publisher->tables.topics);
    int errnum = log_writer_finish(publisher->writer);
    if (errnum)
        logging_error("cannot sync history.dir: %s", strerror(errnum));
    release(publisher);
}

void publisher_close(struct publisher *publisher)
{
    finish_pending_work(publisher);
    sync_and_release(publisher);
}

bool publisher_hand_over(struct publisher *publisher)
{
    finish_pending_work(publisher);
    bool is_left_open = !group_commit_error(publisher->group_commit) &&
                        topic_table_can_be_replayed(publisher->tables.topics) &&
                        log_writer_leave_open(publisher->writer);
    if (is_left_open)
        release(publisher);
    else
        sync_and_release(publisher);
    return is_left_open;
}

int publisher_log_descriptor(const struct publisher *publisher)
{
    return log_writer_descriptor(publisher->writer);
}

void publisher_check_for_damage(struct publisher *publisher, uint64_t position)
{
    log_writer_suspect(publisher->writer, position);
}

int publisher_history_descriptor(const struct publisher *publisher)
{
    return log_writer_folder(publisher->writer);
}

uint64_t publisher_kept_ms(const struct publisher *publisher, const struct record *record)
{
    struct log_limits limits = log_writer_limits(publisher->writer, record->list_index);
    return limits.keep == KEEP_ALL ? UINT64_MAX : limits.max_age_ms;
}

struct topic_table *publisher_topics(const struct publisher *publisher)
{
    return publisher->tables.topics;
}

/* Checks the publication against the limits, and turns it into an operation. */
static bool admit(struct publisher *publisher, const struct publication *publication,
                  struct operation *operation, struct completion *completion, struct error *error)
{
    const struct config *config = publisher->config;
    if (!publication_check(publication, config->limits.selectors, config->limits.event_bytes,
                           error))
        return false;
    if (operation_from_publication(publication, &publisher->pending.hash_key, &publisher->scratch,
                                   operation) &&
        (operation->kind != OPERATION_DURABLE || durable_answer_wrap(operation, completion)) &&
        (operation->kind != OPERATION_DELETE ||
         deletion_counts_wrap(&publisher->deletions, operation->topic_count, completion)))
        return admission_check(&publisher->admission, config, publication->subject, operation,
                               error);
    error_set(error, ERROR_UNAVAILABLE, "out of memory");
    return false;
}

void publisher_submit(struct publisher *publisher, const struct publication *publication,
                      struct completion completion)
{
    struct error error;
    struct operation operation;
    if (!admit(publisher, publication, &operation, &completion, &error))
        completion_fail(completion, &error);
    else if (publisher->cluster)
        cluster_submit(publisher->cluster, &operation, completion);
    else
        local_sequencer_submit(&publisher->pending, publisher->group_commit, &operation,
                               completion);
    note_congestion(publisher);
}

bool publisher_is_congested(const struct publisher *publisher)
{
    if (publisher->index_wait_end_ms)
        return true;
    return publisher->cluster ? cluster_is_congested(publisher->cluster)
                              : group_commit_is_congested(publisher->group_commit);
}

bool publisher_is_idle(const struct publisher *publisher)
{
    return group_commit_is_idle(publisher->group_commit) && !publisher->revoker.is_saving &&
           deletion_counts_is_idle(&publisher->deletions) &&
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

void publisher_backup(struct publisher *publisher, struct text dir, struct completion completion)
{
    backup_start(&publisher->backup, event_get_base(publisher->batch_done), publisher->writer, dir,
                 completion);
}

bool publisher_is_backing_up(const struct publisher *publisher)
{
    return publisher->backup != NULL;
}

struct event_id publisher_id_at(const struct publisher *publisher, uint64_t position)
{
    return log_writer_id(publisher->writer, position);
}

bool publisher_find_key(struct publisher *publisher, struct text key, struct text topic,
                        uint64_t *position, struct error *error)
{
    struct operation operation = {.topics = topic, .key = key};
    struct idempotency_match match;
    if (!admission_assign_tenant(&publisher->admission, publisher->config, &operation, error))
        return false;
    if (topic_table_find_key(publisher->tables.topics, operation.key, clock_wall_us(), &match))
        return error_set(error, ERROR_UNAVAILABLE, "the topic index cannot be read now; try again");
    *position = match.position;
    bool lacks_tenant = publisher->config->tenants.topics && !operation.tenant.bytes;
    return match.position > 0 ||
           error_set(
               error, ERROR_NOT_FOUND, "no retained event of the last ten minutes has this key%s",
               lacks_tenant ? "; for a tenant's key, give one of its topics as \"topic\"" : "");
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
