/* Most refusals are sent during the handler's `head`, when the request is still at hand. Its topics
 * and its subject are then read only if it is refused. A handler that answers later notes them. */
#include "worker/http/refusal_notes.h"

#include "worker/http/form.h"
#include "worker/http/forwarded_for.h"
#include "worker/net/peer.h"
#include "worker/report/refusals.h"

void refusal_notes_begin(struct exchange *exchange, const struct request *request)
{
    struct request_summary *summary = &exchange->summary;
    peer_summarize(exchange->connection->peer, summary);
    exchange->is_forwarded =
        forwarded_for_find_client(exchange->worker->config, exchange_peer(exchange),
                                  &request->forwarded_for, &summary->client);
    summary->has_client |= exchange->is_forwarded;
    REFUSAL_SET(summary->method, request->method);
    /* The target still has base_path, which a client may have got wrong. */
    struct text rest = request->target, path = TEXT_ABSENT;
    text_split(&rest, '?', &path);
    REFUSAL_SET(summary->path, text_starts_with(path, TEXT("/")) ? path : request->path);
}

void exchange_note_subject(struct exchange *exchange, struct text subject, bool is_verified)
{
    REFUSAL_SET(exchange->summary.subject, subject);
    exchange->summary.subject_verified = is_verified;
}

void exchange_note_topics(struct exchange *exchange, const struct text *topics, size_t count)
{
    exchange->summary.topics[0] = '\0';
    for (size_t i = 0; i < count; i++)
        request_summary_add_topic(&exchange->summary, topics[i]);
}

struct text exchange_client_address(struct exchange *exchange)
{
    if (!exchange->summary.has_client)
        return TEXT_ABSENT;
    ip_format_host(&exchange->summary.client, exchange->client_address);
    return text_from(exchange->client_address);
}

void exchange_note_publication(struct exchange *exchange, struct publication *publication)
{
    exchange_note_subject(exchange, publication->subject, true);
    exchange_note_topics(exchange, publication->topics, publication->topic_count);
    publication->peer = exchange_client_address(exchange);
}

static void note_query_topics(struct request_summary *summary, struct text query)
{
    struct form form;
    bool is_readable = form_start(&form, query);
    for (struct form_field field; is_readable && form_next(&form, &field);)
        if (text_equals(field.name, TEXT("topic")))
            request_summary_add_topic(summary, field.value);
    form_free(&form);
}

static void complete_from_request(struct exchange *exchange)
{
    if (!exchange->head_call)
        return;
    const struct request *request = exchange->head_call->request;
    if (!exchange->summary.topics[0])
        note_query_topics(&exchange->summary, request->query);
    if (!exchange->summary.subject[0])
        exchange->worker->routes->identify(exchange, request);
}

void refusal_notes_answered(struct exchange *exchange, const struct response *response)
{
    if (response->status < 400)
        return;
    complete_from_request(exchange);
    refusals_record_answer(exchange->worker, response->status, buffer_text(&response->body),
                           &exchange->summary);
}

void refusal_notes_shed(struct exchange *exchange, const struct subscriber *subscriber,
                        const char *cause)
{
    exchange_note_subject(exchange, subscriber->subject, true);
    exchange_note_topics(exchange, subscriber->options.selectors,
                         subscriber->options.selector_count);
    if (subscriber->must_retry)
        complete_from_request(exchange);
    unsigned code = exchange->worker->draining ? REFUSAL_SHUTDOWN : REFUSAL_OVERLOADED;
    refusals_record(exchange->worker, refusal_kind_of(code), text_from(cause), &exchange->summary);
}

void refusal_notes_bad_head(const struct connection *connection, const struct error *error)
{
    struct request_summary summary = {0};
    peer_summarize(connection->peer, &summary);
    refusals_record(connection->worker, refusal_kind_of(error->code), text_from(error->message),
                    &summary);
}
