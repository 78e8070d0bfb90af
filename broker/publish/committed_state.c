/* Reads the publish rules' inputs from the master's tables. */
#include "broker/rules/committed_state.h"

#include "broker/publish/tables.h"

int committed_state_topic(const struct committed_state *state, struct text topic,
                          struct topic_state *out)
{
    const struct topic *found = topic_table_find(&state->tables->topics, topic);
    *out = (struct topic_state){.exists = found != NULL, .end = found ? found->end : 0};
    if (found && found->finish_timer && found->end == 0)
        finish_timer_read(found->finish_timer, &out->timer_ms[TOPIC_TIMER_FINISH],
                          &out->written_ms);
    return 0;
}

int committed_state_key(const struct committed_state *state, struct text key, uint64_t now_us,
                        struct idempotency_match *out)
{
    if (!idempotency_keys_find(&state->tables->keys, key, now_us, out))
        out->position = 0;
    return 0;
}

int committed_state_last_deletion(const struct committed_state *state, struct text topic,
                                  uint64_t *position)
{
    (void)state, (void)topic;
    *position = 0;
    return 0;
}

uint64_t committed_state_usage(const struct committed_state *state, unsigned usage)
{
    return usage == USAGE_FINISH_TIMERS ? state->tables->finish_timers.running : 0;
}
