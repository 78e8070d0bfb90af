/* Reads the event, and judges each of the subject's live and ended streams with delivery.h. If none
 * of them was due to get the event, it looks for a refusal, and then asks whether the records of
 * ended streams reach back to the event. */
#include "admin/diagnosis/why.h"

#include "admin/context.h"
#include "admin/diagnosis/delivery.h"
#include "admin/diagnosis/refusals.h"
#include "admin/history/readers.h"
#include "admin/protocol/json_member.h"
#include "admin/streams/dead_worker_streams.h"
#include "base/pattern/canonical_url.h"
#include "shm/streams/stream_id.h"

#define SLOTS_PER_CLOCK_CHECK 256
/* A client that was refused longer than this before the event is not taken to have wanted it. */
#define REFUSAL_REACH_MS ((uint64_t)60 * 60 * 1000)

struct why_job {
    struct sliced_job job;
    struct event_facts event;
    bool has_event;
    const struct log_reader *log; /* valid during a step */

    uint64_t serial; /* the worker and the slot at which to continue */
    uint32_t index;
    struct buffer text;
    struct buffer base; /* of URL patterns */

    /* The most telling stream so far. */
    enum delivery delivery;
    uint64_t opened_ms;
    char stream_id[STREAM_ID_BYTES];
    struct buffer description;

    struct text subject;
    char storage[];
};

/* Of equally telling streams, the one that is nearest to the event is the best. */
static bool is_more_telling(const struct why_job *why, enum delivery delivery, uint64_t opened_ms)
{
    if (delivery != why->delivery || delivery == DELIVERY_UNRELATED)
        return delivery > why->delivery;
    bool prefers_later = delivery == DELIVERY_CLOSED_BEFORE || delivery == DELIVERY_BEHIND;
    return prefers_later ? opened_ms > why->opened_ms : opened_ms < why->opened_ms;
}

static void consider(struct why_job *why, const struct stream_info *info)
{
    const struct stream_snapshot *record = &info->stream;
    if (!snapshot_matches(record, TEXT_ABSENT, why->subject))
        return;
    struct delivery_stream stream = {
        .info = info,
        .base = buffer_text(&why->base),
        .opened_wall_ms = clock_wall_ms_at(record->opened_ms),
        .ended_wall_ms =
            record->status.state == STATE_FREE ? clock_wall_ms_at(stream_info_changed_ms(info)) : 0,
    };
    stream.has_known_cursor = log_reader_resolve(why->log, text_from(record->identity.resumed_from),
                                                 &stream.cursor_position) == CURSOR_KNOWN;
    enum delivery delivery = delivery_judge(&stream, &why->event);
    if (!is_more_telling(why, delivery, record->opened_ms))
        return;
    why->delivery = delivery;
    why->opened_ms = record->opened_ms;
    stream_id_format(info->serial, record->handle, why->stream_id);
    buffer_clear(&why->description);
    delivery_describe(&why->description, delivery, &stream);
}

/* A free slot still describes the stream that ended in it. Returns false if the slice ends first.
 */
static bool consider_slots(struct why_job *why, struct slice slice)
{
    for (const struct worker_entry *worker;
         (worker = worker_totals_next_worker(why->job.admin->totals, why->serial)); why->serial++) {
        if (worker->serial != why->serial)
            why->index = 0;
        why->serial = worker->serial;
        struct stream_info info = {.pid = worker->pid, .serial = worker->serial};
        while (why->index < stream_table_high_water(worker->stream_table)) {
            bool is_read =
                stream_table_snapshot(worker->stream_table, why->index++, &info.stream, &why->text);
            if (is_read)
                consider(why, &info);
            bool may_be_slow = is_read && info.stream.identity.has_patterns;
            if ((may_be_slow || why->index % SLOTS_PER_CLOCK_CHECK == 0) && slice_is_over(slice))
                return false;
        }
        why->index = 0;
    }
    return true;
}

/* Returns the monotonic time before which the dead workers' ended streams may be forgotten. */
static uint64_t consider_saved_streams(struct why_job *why)
{
    const struct admin *admin = why->job.admin;
    struct end_key key = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    uint64_t count = 0;
    for (const struct saved_stream *saved;
         (saved = dead_worker_streams_before(admin->dead_worker_streams, key)); count++) {
        consider(why, &saved->info);
        key = saved->key;
    }
    return count < admin->totals->dead_workers.opened ? key.ended_ms : 0;
}

/* The same for a running worker. Its slots are reused oldest first. */
static uint64_t forgotten_before_ms(const struct stream_table *table)
{
    uint64_t low = 0, high = stream_table_ring_count(table, RING_ENDED), oldest_ms = 0;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct stream_handle handle;
        struct stream_info info;
        if (stream_table_ring_read(table, RING_ENDED, middle, &handle) &&
            stream_info_read(&info, table, NULL, handle, NULL)) {
            high = middle;
            oldest_ms = stream_info_changed_ms(&info);
        } else {
            low = middle + 1;
        }
    }
    return low > 0 ? oldest_ms : 0;
}

/* The wall time since which the record of every stream is still there. */
static uint64_t records_start_ms(const struct admin *admin, uint64_t saved_since_ms)
{
    uint64_t since_ms = max_u64(admin->started_ms, min_u64(saved_since_ms, clock_monotonic_ms()));
    for (size_t i = 0; i < admin->totals->worker_count; i++)
        if (admin->totals->workers[i].stream_table)
            since_ms =
                max_u64(since_ms, forgotten_before_ms(admin->totals->workers[i].stream_table));
    return clock_wall_ms_at(since_ms);
}

/* Finds the last refused subscription to the event's topics before the event, or else the first one
 * after it. */
static bool find_refusal(const struct why_job *why, struct refusal *out)
{
    struct refusal_walk walk;
    bool is_found = false;
    refusal_walk_begin(&walk, why->job.admin);
    for (struct refusal refusal; refusal_walk_next(&walk, &refusal) &&
                                 refusal.wall_ms + REFUSAL_REACH_MS >= why->event.time_ms;) {
        if (!refusal_has_subject(&refusal, why->subject) ||
            strcmp(refusal.request.method, "GET") != 0 || strstr(refusal.request.path, "/api/") ||
            !delivery_selects(text_from(refusal.request.topics), &why->event))
            continue;
        *out = refusal;
        is_found = true;
        if (refusal.wall_ms <= why->event.time_ms)
            break;
    }
    return is_found;
}

static void describe_refusal(struct buffer *out, const struct refusal *refusal)
{
    buffer_append_text(
        out, TEXT("No stream was open for it, and a request to subscribe was refused at "));
    delivery_append_time(out, refusal->wall_ms);
    buffer_printf(out, " (%s): %s.", refusal_code_name(refusal->kind.code), refusal->message);
    if (!refusal->request.subject_verified)
        buffer_append_text(out, TEXT(" Its token names this subject, but was not verified."));
}

static void describe_event(struct buffer *out, const struct event_facts *event)
{
    if (!event->is_retained) {
        buffer_append_text(
            out, TEXT("The event is no longer retained, so its time and topics are unknown. "));
        return;
    }
    buffer_append_text(out, TEXT("The event was published to "));
    delivery_append_topics(out, buffer_text(&event->topics));
    buffer_append_text(out, TEXT(" at "));
    delivery_append_time(out, event->time_ms);
    buffer_append_text(out, TEXT(". "));
}

/* Returns the outcome. It clears the stream's id if the answer is not about that stream. */
static const char *conclude(struct why_job *why, uint64_t records_since_ms, struct buffer *out)
{
    describe_event(out, &why->event);
    bool was_due = why->delivery >= DELIVERY_BLOCKED;
    struct refusal refusal;
    if (!was_due && !why->event.is_retained) {
        buffer_append_text(out, TEXT("The records no longer reach back that far."));
        return "too_old";
    }
    if (!was_due && find_refusal(why, &refusal)) {
        why->stream_id[0] = '\0';
        describe_refusal(out, &refusal);
        return "refused";
    }
    if (!was_due && why->event.time_ms < records_since_ms) {
        why->stream_id[0] = '\0';
        buffer_append_text(out, TEXT("The records no longer reach back that far: this node "
                                     "remembers only the streams that have ended since "));
        delivery_append_time(out, records_since_ms);
        buffer_append_text(out, TEXT("."));
        return "too_old";
    }
    if (!was_due && why->delivery != DELIVERY_OTHER_TOPICS)
        buffer_printf(out, "No stream of this subject was open for it on this node.%s",
                      why->description.length > 0 ? " " : "");
    buffer_append_text(out, buffer_text(&why->description));
    if (why->delivery == DELIVERY_WRITTEN && why->event.is_private)
        buffer_append_text(
            out, TEXT(" It is private, so this holds only if the stream's token granted it."));
    if (why->delivery < DELIVERY_WRITTEN && why->event.is_durable)
        buffer_append_text(
            out,
            TEXT(" But it is a record of a durable stream, and the client may have got it from "
                 "a plain read, a long poll or the first page of an event stream, which leave "
                 "no trace."));
    if (why->delivery < DELIVERY_WRITTEN && log_reader_is_clustered(why->log))
        buffer_append_text(out,
                           TEXT(" Each node knows only its own streams, so ask the others too."));
    return delivery_outcome(why->delivery);
}

static bool step(struct sliced_job *job, struct slice slice)
{
    struct why_job *why = container_of(job, struct why_job, job);
    enum event_lookup lookup = why->has_event ? EVENT_FOUND : event_facts_read(&why->event, job);
    if (lookup != EVENT_FOUND)
        return lookup == EVENT_FAILED;
    why->has_event = true;
    struct selection readers;
    if (!history_readers_lend(job, &readers))
        return true;
    why->log = readers.log;
    if (!consider_slots(why, slice))
        return false;

    uint64_t records_since_ms = records_start_ms(job->admin, consider_saved_streams(why));
    struct buffer answer = {0};
    json_member_append_string(&job->answer, "outcome", conclude(why, records_since_ms, &answer));
    json_member_append_text(&job->answer, "answer", buffer_text(&answer));
    json_member_append_string(&job->answer, "stream", why->stream_id);
    job->answer.failed |=
        answer.failed || why->description.failed || why->text.failed || why->base.failed;
    buffer_free(&answer);
    return true;
}

static void release(struct sliced_job *job)
{
    struct why_job *why = container_of(job, struct why_job, job);
    event_facts_free(&why->event);
    buffer_free(&why->text);
    buffer_free(&why->base);
    buffer_free(&why->description);
}

struct sliced_job *explain_delivery(struct admin *admin, struct admin_request *request)
{
    struct text subject = TEXT(""), id = TEXT_ABSENT;
    struct event_facts event = {0};
    if (!admin_request_text(request, FIELD_SUBJECT, &subject) ||
        !admin_request_text(request, FIELD_EVENT, &id) ||
        !event_facts_set_id(&event, "event", id, request->error))
        return NULL;
    struct why_job *why = job_new(admin, sizeof *why + subject.length, request->error);
    if (!why)
        return NULL;
    why->job.step = step;
    why->job.release = release;
    why->event = event;
    /* The configuration's URL is valid, so this fails only if memory runs out. */
    if (admin->config->mercure.url)
        (void)canonical_url_append(&why->base, text_from(admin->config->mercure.url), TEXT_ABSENT);
    why->subject = text_copy(why->storage, subject);
    return &why->job;
}
