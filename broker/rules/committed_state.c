/* Reads the publish rules' inputs from the topic table. */
#include "broker/rules/committed_state.h"

#include <errno.h>

int committed_state_topic(const struct committed_state *state, struct text topic,
                          struct topic_state *out)
{
    struct topic_row row;
    int errnum = topic_table_get(state->table, topic, &row);
    if (errnum)
        return errnum;
    *out = (struct topic_state){
        .exists = row.created > 0,
        .end = row.end,
        .settings = row.settings,
        .timer_ms = {[TOPIC_TIMER_FINISH] = row.finish_after_ms, [TOPIC_TIMER_TTL] = row.ttl_ms},
        .written_ms = row.written_ms,
        .last_event_bytes = row.events > 0 ? row.last_event_bytes : 0,
    };
    return 0;
}

int committed_state_key(const struct committed_state *state, struct text key, uint64_t now_us,
                        struct idempotency_match *out)
{
    return topic_table_find_key(state->table, key, now_us, out);
}

int committed_state_last_deletion(const struct committed_state *state, struct text topic,
                                  uint64_t *position)
{
    struct topic_reader *reader = topic_table_reader(state->table);
    return topic_reader_deletion(reader, topic, 0, position) == INDEX_OK ? 0 : EAGAIN;
}

/* Each body is one event of the topic, and none is ever evicted. The tail's number counts them. */
int committed_state_missed_bodies(const struct committed_state *state, struct text name,
                                  uint64_t generation, bool *out)
{
    *out = false;
    if (!log_writer_shared(state->writer)->clustered)
        return 0;
    struct topic_row row;
    int errnum = topic_table_get(state->table, name, &row);
    if (errnum || row.settings == 0)
        return errnum;
    struct durable_view view;
    errnum = topic_table_durable(state->table, name, &view);
    *out = !errnum && view.state.generation == generation && row.events < view.state.tail.number;
    return errnum;
}

uint64_t committed_state_usage(const struct committed_state *state, unsigned usage)
{
    return usage == USAGE_FINISH_TIMERS ? topic_table_finish_timers(state->table)
                                        : topic_table_kept_bytes(state->table, usage);
}
