/* The rules for a durable stream that exists: appending, closing, producers and renewing.
 * The order of the checks is the protocol's, and decides which refusal a request gets. */
#include "broker/rules/durable/stream.h"

#include <inttypes.h>

static bool read_living(struct run *run, struct durable_stream *out)
{
    if (!durable_stream_read(run, run->operation->topics, out))
        return false;
    if (!durable_stream_exists(out))
        return run_refuse(run, ERROR_NOT_FOUND, "no such stream; PUT creates one");
    return !(out->view.state.flags & DURABLE_DELETED) ||
           run_refuse(run, ERROR_GONE, "the stream was deleted");
}

/* The digest is stored and compared between nodes, so its definition must not change. */
static uint64_t digest_of(const struct durable_producer *producer)
{
    if (!producer->id.bytes)
        return 0;
    return hash_text(&(struct hash_key){{producer->epoch, producer->sequence}}, producer->id) | 1;
}

static void describe_producer(const struct run *run, const struct durable_producer *producer,
                              uint64_t flags)
{
    struct durable_answer *answer = run->operation->answer;
    answer->flags |= flags;
    answer->epoch = producer->epoch;
    answer->sequence = producer->sequence;
}

/* A closed stream accepts only a repeat of a close. */
static void answer_closed(const struct run *run, const struct durable_stream *stream,
                          const struct durable_request *request)
{
    durable_stream_describe(run, stream);
    if (request->producer.id.bytes && digest_of(&request->producer) == stream->view.state.closed_by)
        describe_producer(run, &request->producer, ANSWER_HAS_EPOCH | ANSWER_HAS_SEQUENCE);
    else if (request->producer.id.bytes || run->operation->data.length > 0)
        run_refuse(run, ERROR_CONFLICT, "the stream is closed");
}

/* A producer's state is only in the record of its last body. A node that has missed a body cannot
 * tell whose it was, and so cannot tell a retry from a new append. */
static bool check_producers_are_known(struct run *run, const struct durable_stream *stream)
{
    bool has_missed;
    int errnum =
        committed_state_missed_bodies(&run->sequencer->state->committed, stream->topic.name,
                                      stream->view.state.generation, &has_missed);
    if (errnum)
        return run_refuse_unreadable(run, errnum);
    return !has_missed || run_refuse(run, ERROR_UNAVAILABLE,
                                     "Producer-Id: this node has missed some of the stream's "
                                     "records; send the request to another node");
}

/* Returns false if the producer's state decides the answer. For a duplicate, that is a success. */
static bool check_producer(struct run *run, const struct durable_stream *stream, struct text key,
                           const struct durable_producer *sent)
{
    if (!check_producers_are_known(run, stream))
        return false;
    struct durable_producer last;
    bool is_known;
    int errnum = pending_state_producer(run->sequencer->state, key, &last, &is_known);
    if (errnum)
        return run_refuse_unreadable(run, errnum);
    if (is_known && sent->epoch < last.epoch) {
        describe_producer(run, &last, ANSWER_HAS_EPOCH);
        return run_refuse(run, ERROR_FORBIDDEN, "Producer-Epoch: the producer has a newer epoch");
    }
    if (is_known && sent->epoch > last.epoch)
        return sent->sequence == 0 ||
               run_refuse(run, ERROR_BAD_REQUEST, "Producer-Seq: a new epoch must start at 0");
    if (is_known && sent->sequence <= last.sequence) {
        describe_producer(run, &last, ANSWER_HAS_EPOCH | ANSWER_HAS_SEQUENCE);
        durable_stream_describe(run, stream);
        return false;
    }
    uint64_t expected = is_known ? last.sequence + 1 : 0;
    if (sent->sequence == expected)
        return true;
    describe_producer(run, &(struct durable_producer){.sequence = expected},
                      ANSWER_EXPECTS_SEQUENCE);
    return error_set(&run->decision->refusal, ERROR_CONFLICT,
                     "Producer-Seq: the next one is %" PRIu64, expected);
}

static bool check_sequence(const struct run *run, const struct durable_state *state,
                           struct text sequence)
{
    return !sequence.bytes || text_compare(sequence, state->sequence) > 0 ||
           run_refuse(run, ERROR_CONFLICT, "Stream-Seq: it does not sort after the last one");
}

static bool check_body(const struct run *run, const struct durable_state *state, struct text body)
{
    if (body.length == 0 || durable_content_of(state->content_type) != CONTENT_JSON)
        return true;
    return durable_check_json(run, body) &&
           (durable_json_messages(body).length > 0 ||
            run_refuse(run, ERROR_BAD_REQUEST, "the body is an empty array, which has no message"));
}

static void append(struct run *run, const struct durable_request *request)
{
    struct text body = run->operation->data;
    struct durable_stream stream;
    struct durable_state *state = &stream.view.state;
    if (body.length == 0 && !request->closes) {
        run_refuse(run, ERROR_BAD_REQUEST, "send a body, or Stream-Closed: true");
        return;
    }
    if (body.length > 0 && !request->content_type.bytes) {
        run_refuse(run, ERROR_BAD_REQUEST, "a body needs a Content-Type");
        return;
    }
    if (!read_living(run, &stream))
        return;
    if (state->flags & DURABLE_CLOSED) {
        answer_closed(run, &stream, request);
        return;
    }
    if (body.length > 0 && !durable_types_match(request->content_type, state->content_type)) {
        error_set(&run->decision->refusal, ERROR_CONFLICT, "Content-Type: the stream's is %.*s",
                  TEXT_FORMAT(state->content_type));
        return;
    }
    struct durable_producer_key key_bytes;
    char producer_bytes[DURABLE_PRODUCER_ENCODED_BYTES];
    struct text producer = durable_producer_encode(&request->producer, producer_bytes);
    struct text key = durable_producer_key(stream.topic.name, state->generation,
                                           request->producer.id, &key_bytes);
    if ((producer.bytes && !check_producer(run, &stream, key, &request->producer)) ||
        !check_sequence(run, state, request->sequence) || !check_body(run, state, body))
        return;
    if (request->sequence.bytes)
        state->sequence = request->sequence;
    state->closed_by = request->closes ? digest_of(&request->producer) : 0;
    /* A stream can always be closed, even when there is no room. */
    uint64_t bytes = body.length > 0
                         ? durable_stream_record_bytes(run, &stream, body.length + producer.length)
                         : 0;
    if (bytes > 0 && !durable_stream_check_room(run, bytes))
        return;

    durable_stream_extend(run, &stream, body, request->closes, producer);
    durable_stream_charge(run, bytes);
    durable_stream_describe(run, &stream);
    run->operation->answer->flags |= body.length > 0 ? ANSWER_IS_NEW : 0;
    if (producer.bytes) {
        pending_state_set_value(run->sequencer->state, run->decision->position, key, producer);
        describe_producer(run, &request->producer, ANSWER_HAS_EPOCH | ANSWER_HAS_SEQUENCE);
    }
}

static void renew(struct run *run, struct durable_stream *stream)
{
    if (!(stream->view.state.flags & DURABLE_HAS_TTL))
        return;
    struct new_record touch = {.record = {.kind = RECORD_TOUCH, .topics = stream->topic.name}};
    run_append(run, &touch);
    stream->topic.state.written_ms = run->now_us / 1000;
    run_store_topic(run, &touch.record, &stream->topic);
}

void durable_apply(struct run *run)
{
    struct durable_request request;
    struct durable_stream stream;
    /* A cluster may decide on the same operation again. */
    run->operation->answer->flags = run->operation->answer->type_length = 0;
    if (!durable_request_decode(run->operation->durable, &request) ||
        durable_name_error(run->operation->topics))
        run_refuse(run, ERROR_BAD_REQUEST, "the request is malformed");
    else if (request.verb == DURABLE_CREATE)
        durable_create(run, &request);
    else if (request.verb == DURABLE_APPEND)
        append(run, &request);
    else if (read_living(run, &stream))
        (request.verb == DURABLE_DELETE ? durable_delete : renew)(run, &stream);
}
