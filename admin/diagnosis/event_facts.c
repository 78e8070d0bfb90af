/* Reads an event's record. A deleted event counts as not retained, even before it is erased. */
#include "admin/diagnosis/event_facts.h"

#include "admin/history/readers.h"

bool event_facts_set_id(struct event_facts *facts, const char *field, struct text id,
                        struct error *error)
{
    if (text_starts_with(id, TEXT(EVENT_ID_URN_PREFIX)))
        id = text_skip(id, strlen(EVENT_ID_URN_PREFIX));
    return event_id_parse(id, &facts->id) ||
           error_set(error, ERROR_BAD_REQUEST,
                     "\"%s\" must be the id that the broker gave the event", field);
}

static enum event_lookup fail(struct sliced_job *job, const struct error *error)
{
    job->error = error;
    return EVENT_FAILED;
}

static enum event_lookup retry(struct event_facts *facts, struct sliced_job *job)
{
    return history_readers_retry(job, &facts->waiting_since_ms) ? EVENT_FAILED : EVENT_RETRY;
}

/* Returns false if the topic index cannot answer yet. */
static bool read_topics(struct event_facts *facts, struct topic_reader *index,
                        const struct log_entry *entry)
{
    buffer_clear(&facts->topics);
    for (struct text rest = entry->topics, topic; text_split(&rest, '\n', &topic);) {
        enum topic_visibility visibility;
        if (topic_reader_visibility(index, topic, entry->position, entry->past_eviction,
                                    &visibility) != INDEX_OK)
            return false;
        facts->is_retained |= visibility == TOPIC_READABLE;
        if (visibility == TOPIC_ERASED)
            continue;
        buffer_append(&facts->topics, "\n", facts->topics.length > 0);
        buffer_append_text(&facts->topics, topic);
    }
    return true;
}

enum event_lookup event_facts_read(struct event_facts *facts, struct sliced_job *job)
{
    static const struct error unknown = {ERROR_NOT_FOUND,
                                         "this node's history has never had an event with this id"};
    static const struct error ahead = {ERROR_NOT_FOUND,
                                       "this node has not received an event with this id yet"};
    struct selection readers;
    if (!history_readers_lend(job, &readers))
        return EVENT_FAILED;
    char id[EVENT_ID_BYTES];
    if (facts->position == 0) {
        uint64_t position = 0;
        enum log_cursor kind = log_reader_resolve(
            readers.log, (struct text){id, event_id_format(facts->id, id)}, &position);
        if (kind != CURSOR_KNOWN || position == 0)
            return fail(job, kind == CURSOR_AHEAD ? &ahead : &unknown);
        facts->position = position;
    }

    struct log_entry entry;
    enum log_step step = log_reader_read(readers.log, facts->position, &entry);
    facts->is_retained = false;
    if (step == LOG_RETRY || step == LOG_END)
        return retry(facts, job);
    if (facts->id.epoch == 0)
        event_id_parse((struct text){id, log_reader_format_id(readers.log, facts->position, id)},
                       &facts->id);
    if (step != LOG_ENTRY || entry.is_deletion)
        return EVENT_FOUND;
    if (!read_topics(facts, readers.topics, &entry))
        return retry(facts, job);
    if (!facts->is_retained) {
        buffer_clear(&facts->topics);
        return EVENT_FOUND;
    }
    facts->time_ms = entry.time_us / 1000;
    facts->is_private = entry.record->is_private;
    facts->is_durable = entry.record->is_binary;
    facts->bytes = entry.record->length;
    buffer_append_text(&facts->subject, entry.record->subject);
    buffer_append_text(&facts->peer, entry.record->peer);
    job->answer.failed |= facts->topics.failed || facts->subject.failed || facts->peer.failed;
    return EVENT_FOUND;
}

void event_facts_free(struct event_facts *facts)
{
    buffer_free(&facts->topics);
    buffer_free(&facts->subject);
    buffer_free(&facts->peer);
}
