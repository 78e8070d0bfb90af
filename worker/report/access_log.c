/* Each kind of line has its own budget, so a flood of refusals does not hide the ended streams. */
#include "worker/report/access_log.h"

#include "base/os/logging.h"
#include "shm/streams/stream_id.h"
#include "worker/history/log_tail.h"

#define NUMBER(field, value)                                         \
    {                                                                \
        .name = (field), .kind = LOG_FIELD_NUMBER, .number = (value) \
    }
#define STRING(field, value)                                              \
    {                                                                     \
        .name = (field), .kind = LOG_FIELD_TEXT, .text = text_from(value) \
    }
#define LINES(field, value)                                                \
    {                                                                      \
        .name = (field), .kind = LOG_FIELD_LINES, .text = text_from(value) \
    }

static void end_second_if_over(struct access_budget *budget, const char *kind)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms - budget->since_ms < 1000)
        return;
    const struct log_field fields[] = {STRING("kind", kind),
                                       NUMBER("count", budget->lines - ACCESS_LINES_PER_SECOND)};
    if (budget->lines > ACCESS_LINES_PER_SECOND)
        logging_write_fields(LEVEL_WARNING, "access lines left out", fields, COUNT_OF(fields));
    *budget = (struct access_budget){.since_ms = now_ms};
}

static bool may_write(struct access_budget *budget, const char *kind)
{
    end_second_if_over(budget, kind);
    return ++budget->lines <= ACCESS_LINES_PER_SECOND;
}

void access_log_tick(struct worker *worker)
{
    end_second_if_over(&worker->refusal_lines, "refused");
    end_second_if_over(&worker->stream_lines, "ended");
}

void access_log_refusal(struct worker *worker, const struct refusal *refusal)
{
    if (!worker->config->log.access || !may_write(&worker->refusal_lines, "refused"))
        return;
    const struct request_summary *request = &refusal->request;
    char peer[ADDRESS_TEXT_BYTES];
    request_summary_format_peer(request, peer);
    const struct log_field fields[] = {
        NUMBER("status", refusal->kind.status),
        STRING("code", refusal_code_name(refusal->kind.code)),
        STRING("peer", peer),
        STRING(request->subject_verified ? "subject" : "claimed_subject", request->subject),
        STRING("method", request->method),
        STRING("path", request->path),
        LINES("topics", request->topics),
        STRING("error", refusal->message),
    };
    logging_write_fields(LEVEL_INFO, "request refused", fields, COUNT_OF(fields));
}

/* A summary cuts the texts to sizes that fit in a line. */
static void summarize(const struct stream_snapshot *stream, struct request_summary *out)
{
    const struct stream_identity *identity = &stream->identity;
    bool is_unix = identity->socket.family == AF_UNIX;
    *out = (struct request_summary){
        .client = identity->forwarded ? identity->client.ip : identity->socket.peer_ip,
        .port = identity->forwarded ? identity->client.port : identity->socket.peer_port,
        .has_client = identity->forwarded || !is_unix,
    };
    REFUSAL_SET(out->subject, identity->subject);
    for (struct text rest = stream->selectors, selector; text_split(&rest, '\n', &selector);)
        request_summary_add_topic(out, selector);
    refusal_hide_tokens(out->topics);
}

static void write_stream(const struct worker *worker, const struct log_reader *log,
                         const struct stream_snapshot *stream)
{
    struct request_summary summary;
    summarize(stream, &summary);
    char id[STREAM_ID_BYTES], peer[ADDRESS_TEXT_BYTES], last_id[EVENT_ID_BYTES] = "";
    stream_id_format(worker->serial, stream->handle, id);
    request_summary_format_peer(&summary, peer);
    if (stream->was_served)
        log_reader_format_id(log, stream->last_position, last_id);
    uint64_t age_ms = clock_since(clock_monotonic_ms(), stream->opened_ms);
    const struct log_field fields[] = {
        STRING("id", id),
        STRING("reason", reason_name(stream->status.reason)),
        STRING("protocol", protocol_name(stream->identity.protocol)),
        STRING("peer", peer),
        STRING("subject", summary.subject),
        NUMBER("opened_ms", clock_wall_ms_at(stream->opened_ms)),
        NUMBER("age_ms", age_ms),
        NUMBER("events", stream->events),
        NUMBER("bytes", stream->bytes),
        NUMBER("gaps", stream->gaps),
        STRING("resumed_from", stream->identity.resumed_from),
        STRING("last_id", last_id),
        LINES("topics", summary.topics),
    };
    logging_write_fields(LEVEL_INFO, "stream ended", fields, COUNT_OF(fields));
}

void access_log_stream(struct worker *worker, uint32_t index)
{
    if (!worker->config->log.access || !may_write(&worker->stream_lines, "ended"))
        return;
    struct stream_snapshot stream;
    struct buffer text = {0};
    if (stream_table_snapshot(stream_table_writer_table(worker->stream_table), index, &stream,
                              &text))
        write_stream(worker, log_tail_reader(worker->log_tail), &stream);
    buffer_free(&text);
}
