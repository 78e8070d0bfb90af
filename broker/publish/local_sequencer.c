/* The tables include records that are appended but not yet committed, so the rules also hold within
 * one batch. An answer that depends on such a record waits for its commit, and fails if its batch
 * fails. That is why even refusals go through group_commit_answer. */
#include "broker/publish/local_sequencer.h"

#include "base/util/clock.h"
#include "broker/log/refusals.h"

/* Returns the position of the topic's end record, or 0 if the topic is not finished. */
static uint64_t end_of(const struct publish_tables *tables, struct text name)
{
    const struct topic *topic = topic_table_find(&tables->topics, name);
    return topic ? topic->end : 0;
}

bool local_sequencer_refuse_if_finished(const struct publish_tables *tables,
                                        struct group_commit *group, struct text topics,
                                        struct completion completion)
{
    for (struct text name; text_split(&topics, '\n', &name);) {
        uint64_t end = end_of(tables, name);
        if (end > 0) {
            struct error refusal;
            refusal_topic_finished(name, &refusal);
            group_commit_answer(group, end, &refusal, completion);
            return true;
        }
    }
    return false;
}

/* If the event's idempotency key is known, this answers with the first event's id, or with
 * key_conflict if the content differs, and returns true. */
static bool answer_if_repeated(const struct publish_tables *tables, struct group_commit *group,
                               const struct record *event, struct completion completion)
{
    struct idempotency_match match;
    if (!event->key.bytes ||
        !idempotency_keys_find(&tables->keys, event->key, event->time_us, &match))
        return false;
    struct error refusal;
    bool differs = match.digest != event->digest;
    if (differs)
        refusal_key_conflict(&refusal);
    group_commit_answer(group, match.position, differs ? &refusal : NULL, completion);
    return true;
}

/* Appends an end for each of the event's topics that has none. Returns the position of the last new
 * end or, if all the topics were finished already, the position of the last topic's end. */
static uint64_t finish_topics(const struct publish_tables *tables, struct group_commit *group,
                              const struct record *event, bool follows_event)
{
    uint64_t last_new = 0, existing = 0;
    struct text name;
    for (struct text rest = event->topics; text_split(&rest, '\n', &name);) {
        existing = end_of(tables, name);
        if (existing > 0)
            continue;
        /* `continues` makes an event and its ends survive a crash together or not at all. */
        struct record end = {
            .continues = follows_event && rest.bytes, .time_us = event->time_us, .topics = name};
        group_commit_append_end(group, &end, false);
        last_new = end.position;
    }
    return last_new > 0 ? last_new : existing;
}

void local_sequencer_publish(const struct publish_tables *tables, struct group_commit *group,
                             const struct publication *publication, struct record *event,
                             struct completion completion)
{
    event->time_us = clock_wall_us();
    if (!publication->data.bytes) {
        group_commit_answer(group, finish_topics(tables, group, event, false), NULL, completion);
        return;
    }
    if (answer_if_repeated(tables, group, event, completion) ||
        local_sequencer_refuse_if_finished(tables, group, event->topics, completion))
        return;
    group_commit_append(group, event, publication->event, publication->data);
    if (publication->final)
        finish_topics(tables, group, event, true);
    group_commit_answer(group, event->position, NULL, completion);
}
