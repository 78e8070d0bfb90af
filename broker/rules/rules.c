/* Each rule first reads everything that it depends on and makes its checks, and only then appends.
 * The changes to `struct topic_state` here must match what the topic table does when it later
 * applies the same records. */
#include "broker/rules/run.h"

#include "base/model/quota.h"
#include "base/model/refusal.h"
#include "base/os/degradation.h"

#include <errno.h>
#include <inttypes.h>

/* The size of an event is estimated with the longest id, so it comes out up to this much above the
 * stored size of an equal event. */
#define SIZE_ESTIMATE_ERROR EVENT_ID_BYTES
/* An end holds its topic twice, and at most this much more. */
#define END_BYTES (RECORD_HEADER_BYTES + EVENT_ID_BYTES + 80)

/* The room that an event needs in a class that keeps events. */
struct room {
    unsigned segment_list;
    uint64_t event_bytes; /* 0 if the class does not keep events */
    uint64_t growth;
    bool is_replacement; /* of kept events that have about its size */
};

bool run_refuse_unreadable(struct run *run, int errnum)
{
    if (errnum == ENODATA)
        return run_refuse(
            run, ERROR_UNAVAILABLE,
            "this node lacks records of this durable stream; try again, or try another node");
    return error_set(&run->decision->refusal, ERROR_UNAVAILABLE,
                     "cannot read the state of the topics: %s", strerror(errnum));
}

bool run_read_topic(struct run *run, struct text name, struct run_topic *out)
{
    const struct sequencer *sequencer = run->sequencer;
    bool is_pending;
    out->name = name;
    int errnum = pending_state_topic(sequencer->state, name, &out->state, &is_pending);
    if (!errnum && sequencer->read_topic)
        errnum = sequencer->read_topic(sequencer->context, name, is_pending, &out->state);
    return !errnum || run_refuse_unreadable(run, errnum);
}

/* Only its own protocol may write to a durable stream, whose records must carry their offsets. */
static bool read_topics(struct run *run)
{
    struct run_topic *topic = run->topics;
    for (struct text rest = run->operation->topics, name; text_split(&rest, '\n', &name); topic++) {
        if (!run_read_topic(run, name, topic))
            return false;
        if (topic->state.settings > 0 && run->operation->kind != OPERATION_EXPIRE) {
            run->decision->position = topic->state.settings;
            return error_set(&run->decision->refusal, ERROR_CONFLICT,
                             "topic: it is a durable stream; append to it through its own URL");
        }
    }
    return true;
}

/* Finds the earlier event that has the operation's idempotency key. An event that has been deleted
 * since does not count, so that a deleted topic can be published again from its start. */
static bool find_earlier_event(struct run *run, struct idempotency_match *match)
{
    const struct sequencer *sequencer = run->sequencer;
    struct text key = run->operation->key;
    bool is_pending;
    int errnum = pending_state_key(sequencer->state, key, run->now_us, match, &is_pending);
    if (!errnum && sequencer->read_key)
        errnum = sequencer->read_key(sequencer->context, key, is_pending, match);

    bool is_deleted = !errnum && match->position > 0;
    for (struct text rest = run->operation->topics, name;
         is_deleted && text_split(&rest, '\n', &name);) {
        uint64_t deletion = 0;
        errnum = pending_state_last_deletion(sequencer->state, name, &deletion);
        is_deleted = !errnum && deletion > match->position;
    }
    if (is_deleted)
        match->position = 0;
    return errnum ? run_refuse_unreadable(run, errnum) : true;
}

/* Returns false if the key decides the answer: the earlier event's id, or key_conflict. */
static bool check_key_is_new(struct run *run)
{
    struct idempotency_match match = {0};
    if (run->operation->key.bytes && !find_earlier_event(run, &match))
        return false;
    if (match.position == 0)
        return true;
    run->decision->position = match.position;
    if (match.digest != run->operation->digest)
        error_set(&run->decision->refusal, ERROR_KEY_CONFLICT,
                  "key: it was used in the last ten minutes for an event with other content");
    return false;
}

static bool refuse_finished(struct run *run, const struct run_topic *topic)
{
    run->decision->position = topic->state.end;
    run->decision->finished_topic = topic->name;
    /* Shorten a long topic so that the end of the message fits, without splitting a character. */
    struct text name = topic->name;
    size_t length = min_u64(name.length, 300);
    while (length < name.length && (name.bytes[length] & 0xc0) == 0x80)
        length--;
    return error_set(&run->decision->refusal, ERROR_TOPIC_FINISHED, "topic \"%.*s%s\" is finished",
                     (int)length, name.bytes, length < name.length ? "..." : "");
}

/* True for a relay's operation after the one that created its topics. If one of them does not
 * exist, it has been deleted since. */
static bool follows_opening(const struct operation *operation)
{
    return operation->relay.first_refused && !operation->relay.opens && !operation->omits_touches;
}

/* A finished topic takes no events. It takes a touch only if that just restarts its ttl. */
static bool check_not_finished(struct run *run)
{
    const struct operation *operation = run->operation;
    bool is_relayed = operation->relay.first_refused != NULL;
    bool restarts_ttl =
        operation->kind == OPERATION_TOUCH && operation->finish_after_ms == 0 && !is_relayed;
    for (size_t i = 0; i < operation->topic_count; i++) {
        const struct topic_state *state = &run->topics[i].state;
        if (state->end > 0 && !(restarts_ttl && state->timer_ms[TOPIC_TIMER_TTL] > 0))
            return refuse_finished(run, &run->topics[i]);
        if (follows_opening(operation) && !state->exists)
            return error_set(&run->decision->refusal, ERROR_TOPIC_DELETED, "the topic was deleted");
    }
    return true;
}

static bool is_tenants(const struct run *run, size_t topic_index)
{
    const struct topic_table *table = run->sequencer->state->committed.table;
    return run->operation->tenant.bytes &&
           topic_table_tenant_of(table, run->topics[topic_index].name).bytes;
}

bool run_check_tenant_quotas(struct run *run, bool may_overdraw)
{
    const struct pending_state *state = run->sequencer->state;
    struct tenant_usage *growth = &run->tenant_growth, usage;
    if (!run->operation->tenant.bytes)
        return true;
    struct tenant_usage limits = topic_table_tenant_limits(state->committed.table);
    growth->finish_timers = limits.finish_timers > 0 ? growth->finish_timers : 0;
    growth->kept_bytes = limits.kept_bytes > 0 ? growth->kept_bytes : 0;
    if (growth->finish_timers == 0 && growth->kept_bytes == 0)
        return true;
    int errnum = pending_state_tenant(state, run->operation->tenant, &usage);
    if (errnum)
        return run_refuse_unreadable(run, errnum);

    uint64_t max_bytes = limits.kept_bytes + (may_overdraw ? limits.kept_bytes / 16 : 0);
    if (growth->finish_timers > 0 &&
        usage.finish_timers + growth->finish_timers > limits.finish_timers)
        error_set(&run->decision->refusal, ERROR_RATE_LIMITED,
                  "finish_after: the tenant would have more than the %" PRIu64
                  " timers of tenants.timers; finish some topics",
                  limits.finish_timers);
    else if (growth->kept_bytes > 0 && usage.kept_bytes + growth->kept_bytes > max_bytes)
        error_set(&run->decision->refusal, ERROR_STORAGE_FULL,
                  "the tenant's kept events fill the %" PRIu64
                  " bytes of tenants.max_bytes; delete some of its topics",
                  limits.kept_bytes);
    else
        return true;
    run->decision->lacks_room = run->decision->is_over_quota = true;
    return false;
}

void run_charge_tenant(const struct run *run, uint64_t position)
{
    if (run->tenant_growth.finish_timers > 0 || run->tenant_growth.kept_bytes > 0)
        pending_state_add_to_tenant(run->sequencer->state, position, run->operation->tenant,
                                    run->tenant_growth);
}

static bool check_room_for_timers(struct run *run)
{
    const struct operation *operation = run->operation;
    uint64_t new_timers = 0;
    for (size_t i = 0; operation->finish_after_ms > 0 && i < operation->topic_count; i++) {
        bool is_new = run->topics[i].state.timer_ms[TOPIC_TIMER_FINISH] == 0;
        new_timers += is_new;
        run->tenant_growth.finish_timers += is_new && is_tenants(run, i);
    }
    if (new_timers == 0 ||
        pending_state_usage(run->sequencer->state, USAGE_FINISH_TIMERS) + new_timers <=
            FINISH_TIMERS_MAX)
        return true;
    run->decision->lacks_room = true;
    return error_set(&run->decision->refusal, ERROR_UNAVAILABLE,
                     "finish_after: %d topics are waiting already; finish some", FINISH_TIMERS_MAX);
}

/* At least the number of bytes that the log will store. */
static uint64_t estimate_bytes(const struct new_record *event)
{
    const struct record *record = &event->record;
    uint64_t bytes = RECORD_HEADER_BYTES + record->topics.length + event->data.length +
                     sizeof "data: \nid: \n" + EVENT_ID_BYTES;
    for (size_t i = 0; i < event->data.length; i++) {
        const char *byte = &event->data.bytes[i];
        if (*byte == '\n' && i > 0 && byte[-1] == '\r')
            bytes--;
        else if (*byte == '\n' || *byte == '\r')
            bytes += strlen("data: ");
    }
    size_t option_bytes = 4 + sizeof(uint64_t);
    bytes += event->name.length > 0 ? strlen("event: \n") + event->name.length : 0;
    bytes += record->key.bytes ? option_bytes + 4 + record->key.length : 0;
    bytes += record->subject.bytes ? 4 + record->subject.length : 0;
    bytes += record->peer.bytes ? 4 + record->peer.length : 0;
    bytes += record->publisher_id.bytes ? 4 + record->publisher_id.length : 0;
    bytes += record->retry.bytes ? 4 + record->retry.length : 0;
    return bytes + option_bytes * ((record->duration_ms > 0) + (record->ttl_ms > 0));
}

static bool check_room_for_event(struct run *run, const struct new_record *event, struct room *out)
{
    const struct pending_state *state = run->sequencer->state;
    const struct log_writer *writer = state->committed.writer;
    *out = (struct room){.segment_list = log_writer_list_for(writer, event->record.topics)};
    struct log_limits class = log_writer_limits(writer, out->segment_list);
    if (class.keep == KEEP_RECENT)
        return true;

    out->event_bytes = estimate_bytes(event);
    /* With keep "latest", the event counts once for each topic, and frees that topic's last. */
    size_t copies = class.keep == KEEP_LATEST ? run->operation->topic_count : 1;
    uint64_t freed = 0;
    for (size_t i = 0; class.keep == KEEP_LATEST && i < copies; i++)
        freed += run->topics[i].state.last_event_bytes;
    out->growth = copies * out->event_bytes - min_u64(freed, copies * out->event_bytes);
    /* A full class must still take a new value of the same size. */
    out->is_replacement = freed > 0 && out->growth <= copies * SIZE_ESTIMATE_ERROR;
    uint64_t limit = class.max_bytes + (out->is_replacement ? class.max_bytes / 16 : 0);
    for (size_t i = 0; i < run->operation->topic_count; i++) {
        uint64_t replaced = class.keep == KEEP_LATEST ? run->topics[i].state.last_event_bytes : 0;
        if (is_tenants(run, i))
            run->tenant_growth.kept_bytes += out->event_bytes - min_u64(replaced, out->event_bytes);
    }
    if (out->growth == 0 || pending_state_usage(state, out->segment_list) + out->growth <= limit)
        return true;
    run->decision->lacks_room = true;
    return error_set(&run->decision->refusal, ERROR_STORAGE_FULL,
                     "kept events fill the %" PRIu64 " bytes of this topic's history class; delete "
                     "topics, or raise its max_bytes",
                     class.max_bytes);
}

void run_append(const struct run *run, struct new_record *new)
{
    new->record.time_us = run->now_us;
    run->sequencer->append(run->sequencer->context, new);
    run->decision->position = new->record.position;
}

void run_store_topic(const struct run *run, const struct record *record,
                     const struct run_topic *topic)
{
    const struct sequencer *sequencer = run->sequencer;
    pending_state_set_topic(sequencer->state, record->position, topic->name, &topic->state);
    if (sequencer->wrote_topic)
        sequencer->wrote_topic(sequencer->context, record, topic->name, &topic->state);
}

/* Applies an event or a touch to one of its topics. `kept_bytes` is the size of a kept event. */
static void write_topic(const struct run *run, const struct record *record, uint64_t kept_bytes,
                        struct run_topic *topic)
{
    struct topic_state *state = &topic->state;
    uint64_t *finish_after_ms = &state->timer_ms[TOPIC_TIMER_FINISH];
    bool creates = !state->exists &&
                   (record->kind == RECORD_EVENT || record->duration_ms > 0 || record->creates);
    if (creates) {
        state->exists = true;
        state->timer_ms[TOPIC_TIMER_TTL] = record->ttl_ms;
    }
    if (record->duration_ms > 0 && *finish_after_ms == 0)
        pending_state_add_usage(run->sequencer->state, record->position, USAGE_FINISH_TIMERS, 1);
    if (record->duration_ms > 0)
        *finish_after_ms = record->duration_ms;
    if (kept_bytes > 0)
        state->last_event_bytes = kept_bytes;
    state->written_ms = run->now_us / 1000;
    /* Most events change nothing that a later decision depends on. */
    if (creates || kept_bytes > 0 || *finish_after_ms > 0 || state->timer_ms[TOPIC_TIMER_TTL] > 0)
        run_store_topic(run, record, topic);
}

static void append_end(const struct run *run, struct run_topic *topic, struct new_record end)
{
    end.record.kind = RECORD_END;
    end.record.topics = topic->name;
    run_append(run, &end);
    topic->state.exists = true;
    topic->state.end = end.record.position;
    topic->state.timer_ms[TOPIC_TIMER_FINISH] = 0;
    run_store_topic(run, &end.record, topic);
}

/* `first` and `ttl` count only for a topic that the event creates, so the record leaves them out
 * otherwise: a node that missed the topic's start would take them at face value. A ttl that the
 * topic has anyway stays in, which teaches it to such a node. */
static struct record event_record(const struct run *run)
{
    const struct operation *operation = run->operation;
    struct record event = {
        .kind = RECORD_EVENT,
        .continues = operation->final, /* an event and its ends survive a crash together */
        .topics = operation->topics,
        .key = operation->key,
        .digest = operation->digest,
        .subject = operation->subject,
        .peer = operation->peer,
        .duration_ms = operation->finish_after_ms,
        .is_public = operation->update.is_public,
        .is_private = operation->update.is_private,
        .publisher_id = operation->update.id,
        .retry = operation->update.retry,
    };
    for (size_t i = 0; i < operation->topic_count; i++) {
        const struct topic_state *state = &run->topics[i].state;
        if (!state->exists)
            event.is_first = operation->first;
        if (!state->exists || state->timer_ms[TOPIC_TIMER_TTL] == operation->ttl_ms)
            event.ttl_ms = operation->ttl_ms;
    }
    return event;
}

static void publish(struct run *run)
{
    const struct operation *operation = run->operation;
    if (!check_key_is_new(run) || !read_topics(run) || !check_not_finished(run) ||
        !check_room_for_timers(run))
        return;
    struct new_record new = {event_record(run), .name = operation->name, .data = operation->data};
    const struct record *event = &new.record;
    struct room room;
    if (!check_room_for_event(run, &new, &room) ||
        !run_check_tenant_quotas(run, room.is_replacement))
        return;

    run_append(run, &new);
    run_charge_tenant(run, event->position);
    struct pending_state *state = run->sequencer->state;
    if (event->key.bytes)
        pending_state_set_key(state, event->key,
                              (struct idempotency_match){event->position, event->digest});
    if (room.growth > 0)
        pending_state_add_usage(state, event->position, room.segment_list, room.growth);
    for (size_t i = 0; i < operation->topic_count; i++)
        write_topic(run, event, room.event_bytes, &run->topics[i]);
    for (size_t i = 0; operation->final && i < operation->topic_count; i++)
        append_end(run, &run->topics[i],
                   (struct new_record){.record.continues = i + 1 < operation->topic_count});
    run->decision->position = event->position;
}

/* A topic that exists can always be finished. Other ends that are kept need room in the budget. */
static bool check_room_for_ends(struct run *run)
{
    const struct log_writer *writer = run->sequencer->state->committed.writer;
    for (size_t i = 0; i < run->operation->topic_count; i++) {
        const struct run_topic *topic = &run->topics[i];
        if (!topic->state.exists && is_tenants(run, i) &&
            log_writer_limits(writer, log_writer_list_for(writer, topic->name)).keep != KEEP_RECENT)
            run->tenant_growth.kept_bytes += END_BYTES + 2 * topic->name.length;
    }
    return run_check_tenant_quotas(run, false);
}

/* The answer is the id of the last new end or, if there is none, of the last topic's end. */
static void finish(struct run *run)
{
    const struct operation *operation = run->operation;
    size_t count = operation->topic_count;
    bool is_relayed = operation->relay.first_refused != NULL;
    if (!read_topics(run) || (is_relayed && !operation->abandoned && !check_not_finished(run)) ||
        !check_room_for_ends(run))
        return;
    for (size_t i = 0; i < count; i++)
        if (run->topics[i].state.end == 0 &&
            (run->topics[i].state.exists || !follows_opening(operation)))
            append_end(run, &run->topics[i],
                       (struct new_record){.is_abandoned = operation->abandoned});
    run_charge_tenant(run, run->decision->position);
    if (run->decision->position == 0) {
        run->decision->position = run->topics[count - 1].state.end;
        run->decision->finished_topic = run->topics[count - 1].name;
    }
}

static void touch(struct run *run)
{
    const struct operation *operation = run->operation;
    if (!read_topics(run) || !check_not_finished(run) || !check_room_for_timers(run) ||
        !run_check_tenant_quotas(run, false) || operation->omits_touches)
        return;
    struct new_record new = {.record = event_record(run)};
    new.record.kind = RECORD_TOUCH;
    new.record.creates = operation->relay.opens;
    run_append(run, &new);
    run_charge_tenant(run, new.record.position);
    for (size_t i = 0; i < operation->topic_count; i++)
        write_topic(run, &new.record, 0, &run->topics[i]);
}

/* Appends one record for each selector. The answer is the id of the last. */
static void delete_topics(struct run *run)
{
    for (struct text rest = run->operation->topics, selector; text_split(&rest, '\n', &selector);) {
        struct new_record new = {
            .record = {.kind = RECORD_DELETE, .continues = rest.bytes != NULL, .topics = selector}};
        run_append(run, &new);
        pending_state_delete(run->sequencer->state, new.record.position, selector);
    }
}

/* Does nothing if the timer has been stopped or restarted meanwhile. */
static void expire(struct run *run)
{
    if (!read_topics(run))
        return;
    enum topic_timer timer = run->operation->timer;
    const struct topic_state *state = &run->topics[0].state;
    if (state->timer_ms[timer] == 0 ||
        state->written_ms + state->timer_ms[timer] > run->now_us / 1000)
        return;
    if (timer == TOPIC_TIMER_FINISH)
        append_end(run, &run->topics[0], (struct new_record){.is_abandoned = true});
    else if (state->settings > 0)
        durable_expire(run, run->topics[0].name);
    else
        delete_topics(run);
}

void rules_apply(const struct sequencer *sequencer, const struct operation *operation,
                 uint64_t now_us, struct decision *out)
{
    static void (*const rules[])(struct run *) = {
        [OPERATION_PUBLISH] = publish, [OPERATION_FINISH] = finish,
        [OPERATION_TOUCH] = touch,     [OPERATION_DELETE] = delete_topics,
        [OPERATION_EXPIRE] = expire,   [OPERATION_DURABLE] = durable_apply,
    };
    struct run_topic topics[SELECTORS_MAX];
    /* Field by field, so that each publish does not clear the error's message too. */
    out->position = 0;
    out->finished_topic = TEXT_ABSENT;
    out->lacks_room = out->is_over_quota = false;
    out->refusal.code = ERROR_NONE;
    const struct relay_place *relay = &operation->relay;
    if (relay->number > 0 && *relay->first_refused < relay->number) {
        error_set(&out->refusal, ERROR_UNAVAILABLE, "an earlier event of the stream was refused");
        return;
    }
    rules[operation->kind](&(struct run){sequencer, operation, now_us, out, topics, {0}});
    /* A cluster may decide again on the same operation, and then accept what it had refused. */
    if (relay->number > 0 && out->refusal.code != ERROR_NONE)
        *relay->first_refused = relay->number;
    else if (relay->number > 0 && *relay->first_refused == relay->number)
        *relay->first_refused = UINT64_MAX;
}

/* An event's first topic decides its class. */
static void report_full_class(struct text topics, const struct error *refusal)
{
    struct text first;
    text_split(&topics, '\n', &first);
    char shown[200];
    REFUSAL_SET(shown, first);
    refusal_hide_tokens(shown);
    degradation_report(DEGRADED_KEPT_EVENTS_FULL, "topic \"%s\": %s", shown, refusal->message);
}

void rules_report(const struct operation *operation, const struct decision *decision)
{
    if (decision->is_over_quota)
        quota_report(decision->refusal.code == ERROR_STORAGE_FULL ? QUOTA_KEPT_BYTES : QUOTA_TIMERS,
                     operation->tenant);
    else if (decision->lacks_room && operation->kind == OPERATION_DURABLE)
        degradation_report(DEGRADED_DURABLE_STREAMS_FULL, "%s", decision->refusal.message);
    else if (decision->lacks_room && decision->refusal.code == ERROR_STORAGE_FULL)
        report_full_class(operation->topics, &decision->refusal);
}
