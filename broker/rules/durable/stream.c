/* Reads a durable stream's state, and writes its records. The changes to `struct topic_state` must
 * match what the topic table does when it later applies the same records. */
#include "broker/rules/durable/stream.h"

#include <inttypes.h>

/* For a record's options, with room for its numbers to grow. */
#define OPTION_BYTES 56

bool durable_stream_read(struct run *run, struct text name, struct durable_stream *out)
{
    const struct pending_state *state = run->sequencer->state;
    if (!run_read_topic(run, name, &out->topic))
        return false;
    uint64_t position = out->topic.state.settings;
    int errnum = position > 0 ? pending_state_durable(state, name, &out->view)
                              : pending_state_last_deletion(state, name, &position);
    run->decision->position = max_u64(run->decision->position, position);
    return !errnum || run_refuse_unreadable(run, errnum);
}

bool durable_check_json(const struct run *run, struct text body)
{
    const char *fault = durable_json_error(body);
    return !fault ||
           error_set(&run->decision->refusal, ERROR_BAD_REQUEST, "the body is not JSON: %s", fault);
}

uint64_t durable_stream_record_bytes(const struct run *run, const struct durable_stream *stream,
                                     size_t body_bytes)
{
    char settings[DURABLE_STATE_MAX_BYTES];
    return RECORD_HEADER_BYTES + OPTION_BYTES + stream->topic.name.length + body_bytes +
           run->operation->subject.length + run->operation->peer.length +
           durable_state_encode(&stream->view.state, settings).length;
}

bool durable_stream_check_room(struct run *run, uint64_t bytes)
{
    const struct pending_state *state = run->sequencer->state;
    uint64_t max_bytes = log_writer_limits(state->committed.writer, LOG_DURABLE_LIST).max_bytes;
    if (pending_state_usage(state, LOG_DURABLE_LIST) + bytes <= max_bytes) {
        run->tenant_growth.kept_bytes = run->operation->tenant.bytes ? bytes : 0;
        return run_check_tenant_quotas(run, false);
    }
    run->decision->lacks_room = true;
    return error_set(&run->decision->refusal, ERROR_STORAGE_FULL,
                     "streams fill the %" PRIu64
                     " bytes of durable_streams.max_bytes; delete some, or raise it",
                     max_bytes);
}

void durable_stream_charge(const struct run *run, uint64_t bytes)
{
    pending_state_add_usage(run->sequencer->state, run->decision->position, LOG_DURABLE_LIST,
                            bytes);
    run_charge_tenant(run, run->decision->position);
}

void durable_stream_write(const struct run *run, struct durable_stream *stream,
                          struct new_record new, bool is_use)
{
    struct record *record = &new.record;
    char settings[DURABLE_STATE_MAX_BYTES];
    stream->view.state.version++;
    record->topics = stream->topic.name;
    record->settings = durable_state_encode(&stream->view.state, settings);
    record->is_binary = record->kind == RECORD_EVENT;
    record->ttl_ms = is_use ? durable_lifetime_ms(&stream->view.state, run->now_us / 1000) : 0;
    run_append(run, &new);

    struct topic_state *topic = &stream->topic.state;
    topic->exists = true;
    topic->settings = record->position;
    if (record->kind == RECORD_END)
        topic->end = record->position;
    if (record->ttl_ms > 0) {
        topic->timer_ms[TOPIC_TIMER_TTL] = record->ttl_ms;
        topic->written_ms = run->now_us / 1000;
    }
    pending_state_set_value(run->sequencer->state, record->position, record->topics,
                            record->settings);
    run_store_topic(run, record, &stream->topic);
}

/* If this node has lost records since the stream's last, some may have been the stream's. Their
 * offsets must not be given out again. */
static uint64_t next_era(const struct run *run, const struct durable_stream *stream)
{
    const struct durable_state *state = &stream->view.state;
    const struct log_shared *log = log_writer_shared(run->sequencer->state->committed.writer);
    uint64_t era = max_u64(state->tail.era, state->generation);
    return log->lost_ranges_through > stream->topic.state.settings ? max_u64(era + 1, run->now_us)
                                                                   : era;
}

void durable_stream_extend(const struct run *run, struct durable_stream *stream, struct text body,
                           bool closes, struct text producer)
{
    struct durable_state *state = &stream->view.state;
    if (closes)
        state->flags |= DURABLE_CLOSED | (body.length > 0 ? DURABLE_CLOSED_WITH_DATA : 0);
    if (body.length > 0) {
        state->tail = (struct durable_offset){next_era(run, stream), state->tail.number + 1};
        durable_note_split_characters(state, body);
        struct record record = {.kind = RECORD_EVENT,
                                .continues = closes,
                                .producer = producer,
                                .subject = run->operation->subject,
                                .peer = run->operation->peer};
        durable_stream_write(run, stream, (struct new_record){record, .data = body}, true);
    }
    if (closes)
        durable_stream_write(run, stream, (struct new_record){.record = {.kind = RECORD_END}},
                             true);
}

void durable_stream_describe(const struct run *run, const struct durable_stream *stream)
{
    struct durable_answer *answer = run->operation->answer;
    answer->tail = stream->view.state.tail;
    answer->flags |=
        ANSWER_HAS_TAIL | (stream->view.state.flags & DURABLE_CLOSED ? ANSWER_IS_CLOSED : 0);
}
