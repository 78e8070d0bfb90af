/* Decides what each publication becomes, and joins the parts of history together. */
#include "broker/publish/publisher.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "broker/cluster/node.h"
#include "broker/cluster/redis/client.h"
#include "broker/publish/tables.h"

#include <errno.h>
#include <stdlib.h>

/* In a cluster Redis ends the waits; the node's own timers only back it up. */
#define CLUSTER_GRACE_MS 2000

struct publisher {
    const struct config *config;
    struct publisher_hooks hooks;
    struct log_writer *writer;
    struct disk *janitor;
    struct ledger ledger;
    struct store *store;
    struct cluster *cluster; /* NULL on a single node */

    struct buffer scratch;
    uint64_t events_at_start;
    size_t revocations_saving;
    bool was_congested;
};

struct saving {
    struct publisher *publisher;
    struct completion completion;
    struct revocation revocation;
    char subject[];
};

static void on_changed(void *context)
{
    struct publisher *publisher = context;
    publisher->hooks.changed(publisher->hooks.context);
}

static void on_settled(void *context)
{
    struct publisher *publisher = context;
    if (publisher->was_congested && !publisher_is_congested(publisher)) {
        publisher->was_congested = false;
        publisher->hooks.relieved(publisher->hooks.context);
    }
}

static void on_releasing(void *context)
{
    struct publisher *publisher = context;
    notes_save(&publisher->ledger.notes, NULL, NULL);
}

static void note_congestion(struct publisher *publisher)
{
    publisher->was_congested = publisher->was_congested || publisher_is_congested(publisher);
}

static void on_wait_expired(void *context, struct topic *topic)
{
    struct publisher *publisher = context;
    /* An event that is not yet committed is about to restart the wait. */
    if (topic->end > 0 || topic->last > log_writer_shared(publisher->writer)->committed)
        return;
    struct record record = {.time_us = clock_wall_us(), .topics = topic_name(topic)};
    if (publisher->cluster)
        cluster_abandon(publisher->cluster, record.topics);
    else
        draft_append_end(publisher->store, &record, true);
    note_congestion(publisher);
}

static void on_revocation_saved(void *context, int error_number)
{
    struct saving *saving = context;
    struct publisher *publisher = saving->publisher;
    publisher->revocations_saving--;
    /* A full disk is no reason to let the subject stay. */
    publisher->hooks.revoked(publisher->hooks.context, &saving->revocation,
                             error_number ? (struct completion){0} : saving->completion);
    if (error_number) {
        struct error error;
        error_set(&error, ERROR_STORAGE_FULL,
                  "the revocation is in force, but would not survive a restart: cannot write to "
                  "history.dir: %s",
                  strerror(error_number));
        completion_fail(saving->completion, &error);
    }
    free(saving);
}

static void enforce(void *context, const struct revocation *revocation,
                    struct completion completion)
{
    struct publisher *publisher = context;
    struct saving *saving = malloc(sizeof *saving + revocation->subject.length);
    enum revocation_result result =
        saving ? ledger_revoke(&publisher->ledger, revocation) : REVOCATION_NO_ROOM;
    if (result == REVOCATION_NO_ROOM) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE,
                  "no room for another revocation: at most %d can be in force", REVOCATIONS_MAX);
        logging_warning("%s", error.message);
        completion_fail(completion, &error);
    }
    if (result == REVOCATION_NO_ROOM || (result == REVOCATION_KNOWN && !completion.done)) {
        free(saving);
        return;
    }
    *saving = (struct saving){publisher, completion, *revocation};
    saving->revocation.subject.bytes = saving->subject;
    memcpy(saving->subject, revocation->subject.bytes, revocation->subject.length);
    publisher->revocations_saving++;
    notes_save(&publisher->ledger.notes, on_revocation_saved, saving);
}

static void on_closed_elsewhere(void *context, const struct stream_filter *filter)
{
    struct publisher *publisher = context;
    publisher->hooks.close(publisher->hooks.context, filter);
}

static void release(struct publisher *publisher)
{
    store_free(publisher->store);
    disk_free(publisher->janitor);
    ledger_close(&publisher->ledger);
    log_writer_close(publisher->writer);
    buffer_free(&publisher->scratch);
    free(publisher);
}

static bool start(struct publisher *publisher, struct event_base *base, struct error *error)
{
    publisher->writer = log_writer_open(publisher->config, error);
    if (!publisher->writer)
        return false;
    publisher->janitor = disk_new(base);
    if (publisher->janitor) {
        publisher->ledger.waits.expired = on_wait_expired;
        publisher->ledger.waits.context = publisher;
        publisher->ledger.waits.grace_ms = publisher->config->redis.url ? CLUSTER_GRACE_MS : 0;
        if (!ledger_open(&publisher->ledger, base, publisher->writer, publisher->janitor, error))
            return false;
        struct store_hooks hooks = {publisher, on_changed, on_settled, on_releasing};
        publisher->store = store_new(base, publisher->writer, publisher->janitor, &hooks);
    }
    if (!publisher->store)
        return error_set(error, ERROR_UNAVAILABLE, "cannot start the history's threads: %s",
                         strerror(errno));
    store_configure(publisher->store, publisher->config);
    publisher->events_at_start = log_writer_usage(publisher->writer).events_ever;
    if (!publisher->config->redis.url)
        return true;
    struct cluster_hooks hooks = {publisher, enforce, on_closed_elsewhere, on_settled};
    publisher->cluster =
        cluster_new(base, publisher->config, publisher->writer, publisher->store, &hooks, error);
    return publisher->cluster != NULL;
}

struct publisher *publisher_open(struct event_base *base, const struct config *config,
                                 const struct publisher_hooks *hooks, struct error *error)
{
    struct publisher *publisher = calloc(1, sizeof *publisher);
    if (!publisher) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    publisher->config = config;
    publisher->hooks = *hooks;
    if (start(publisher, base, error))
        return publisher;
    release(publisher);
    return NULL;
}

bool publisher_check_config(const struct config *config, struct error *error)
{
    return !config->redis.url || redis_link_check(config, error);
}

void publisher_configure(struct publisher *publisher, const struct config *config)
{
    publisher->config = config;
    log_writer_configure(publisher->writer, config);
    store_configure(publisher->store, config);
}

void publisher_close(struct publisher *publisher)
{
    cluster_free(publisher->cluster);
    publisher->cluster = NULL;
    do {
        store_drain(publisher->store);
        notes_save(&publisher->ledger.notes, NULL, NULL);
        disk_drain(publisher->janitor);
    } while (!publisher_is_idle(publisher));
    int error_number = log_writer_finish(publisher->writer);
    if (error_number)
        logging_error("cannot sync history.dir: %s", strerror(error_number));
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

static uint64_t end_of(const struct publisher *publisher, struct text name)
{
    const struct topic *topic = catalog_find(&publisher->ledger.catalog, name);
    return topic ? topic->end : 0;
}

/* True if the log already holds the answer: a key, or an end. The record that holds it may not be
 * committed yet, so the answer waits for it. In a cluster only Redis can acknowledge, for it may
 * have lost what this node has. */
static bool answer_from_history(struct publisher *publisher, const struct draft *draft,
                                struct completion completion)
{
    const struct publication *publication = draft->publication;
    struct error refusal;
    struct dedup_match match;
    if (publication->key.bytes && publication->data.bytes &&
        dedup_find(&publisher->ledger.dedup, publication->key, clock_wall_us(), &match)) {
        if (publisher->cluster)
            return false;
        bool differs = match.digest != draft->digest;
        if (differs)
            draft_refuse_key(&refusal);
        store_answer(publisher->store, match.position, differs ? &refusal : NULL, completion);
        return true;
    }

    uint64_t end = 0;
    struct text name;
    for (struct text rest = draft->topics; text_split(&rest, '\n', &name);) {
        end = end_of(publisher, name);
        if (end > 0 && publication->data.bytes) {
            draft_refuse_topic(name, &refusal);
            store_answer(publisher->store, end, &refusal, completion);
            return true;
        }
        if (!publication->data.bytes && (end == 0 || publisher->cluster))
            return false;
    }
    if (end > 0)
        store_answer(publisher->store, end, NULL, completion);
    return end > 0;
}

/* Returns the position whose id is the answer: the event's, or else the last new end's. */
static uint64_t append_records(struct publisher *publisher, const struct draft *draft)
{
    const struct publication *publication = draft->publication;
    uint64_t now_us = clock_wall_us();
    struct record event = {
        .kind = RECORD_EVENT,
        .continues = publication->final,
        .time_us = now_us,
        .topics = draft->topics,
        .key = publication->key,
        .digest = draft->digest,
        .duration_ms = publication->final ? 0 : publication->finish_after_ms,
    };
    if (publication->data.bytes) {
        store_append(publisher->store, &event, publication->event, publication->data);
        if (!publication->final)
            return event.position;
    }

    uint64_t last = 0;
    struct text name;
    for (struct text rest = draft->topics; text_split(&rest, '\n', &name);) {
        if (end_of(publisher, name) > 0)
            continue;
        /* An event and its ends survive a crash together or not at all. */
        bool continues = publication->data.bytes && rest.bytes;
        struct record end = {.continues = continues, .time_us = now_us, .topics = name};
        draft_append_end(publisher->store, &end, false);
        last = end.position;
    }
    return publication->data.bytes ? event.position : last;
}

static void order(struct publisher *publisher, const struct draft *draft,
                  struct completion completion)
{
    if (publisher->cluster)
        cluster_publish(publisher->cluster, draft, completion);
    else
        store_answer(publisher->store, append_records(publisher, draft), NULL, completion);
}

static bool admit(struct publisher *publisher, const struct publication *publication,
                  struct draft *draft, struct error *error)
{
    const struct config *config = publisher->config;
    if (!publication_check(publication, config->limits.selectors, config->limits.event_bytes,
                           error))
        return false;
    if (publication->finish_after_ms > 0 && !waits_have_room(&publisher->ledger.waits, publication))
        return error_set(error, ERROR_UNAVAILABLE,
                         "finish_after: %d topics are waiting already; finish some", WAITS_MAX);
    if (!draft_make(publication, &publisher->ledger.catalog.key, &publisher->scratch, draft)) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return false;
    }
    return true;
}

void publisher_submit(struct publisher *publisher, const struct publication *publication,
                      struct completion completion)
{
    struct error error;
    struct draft draft = {.publication = publication};
    if (!admit(publisher, publication, &draft, &error))
        completion_fail(completion, &error);
    else if (!answer_from_history(publisher, &draft, completion))
        order(publisher, &draft, completion);
    note_congestion(publisher);
}

bool publisher_is_congested(const struct publisher *publisher)
{
    return publisher->cluster ? cluster_is_congested(publisher->cluster)
                              : store_is_congested(publisher->store);
}

bool publisher_is_idle(const struct publisher *publisher)
{
    return store_is_idle(publisher->store) && publisher->revocations_saving == 0 &&
           (!publisher->cluster || cluster_is_idle(publisher->cluster));
}

void publisher_revoke(struct publisher *publisher, struct text subject, uint64_t for_ms,
                      struct completion completion)
{
    uint64_t now_ms = clock_wall_ms();
    struct revocation revocation = {subject, now_ms / 1000, now_ms + for_ms};
    if (publisher->cluster)
        cluster_revoke(publisher->cluster, &revocation, completion);
    else
        enforce(publisher, &revocation, completion);
}

void publisher_each_revocation(struct publisher *publisher,
                               void (*visit)(void *context, const struct revocation *),
                               void *context)
{
    revocations_each(&publisher->ledger.revocations, visit, context);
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
    const struct error *error = store_error(publisher->store);
    *out = (struct history_status){
        .published = usage.events_ever - publisher->events_at_start,
        .events = usage.events,
        .bytes = usage.bytes,
        .oldest_age_ms = usage.oldest_us ? clock_since(clock_wall_us(), usage.oldest_us) / 1000 : 0,
        .error = error ? error->message : NULL,
    };
    uint64_t stuck_after_ms = publisher->config->liveness.stuck_after_ms;
    if (!error && store_waited_ms(publisher->store) >= stuck_after_ms)
        out->error = "history.dir has not finished a sync within liveness.stuck_after";
    out->is_sync_overdue = store_syncing_ms(publisher->store) >= stuck_after_ms;
    if (publisher->cluster)
        cluster_status(publisher->cluster, out);
}

void publisher_list_topics(struct publisher *publisher, struct text prefix, struct text after,
                           size_t limit, topic_visitor *visit, void *context)
{
    catalog_list(&publisher->ledger.catalog, prefix, after, limit, visit, context);
}
