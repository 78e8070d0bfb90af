/* Most refusals are sent during the handler's `head`, when the request is still at hand. Its topics
 * and its subject are then read only if it is refused. A handler that answers later notes them. */
#include "worker/http/refusal_notes.h"

#include "worker/http/form.h"
#include "worker/http/forwarded_for.h"
#include "worker/net/peer.h"
#include "worker/report/refusals.h"

#include <stdlib.h>

void refusal_notes_begin(struct exchange *exchange, const struct request *request)
{
    struct request_notes *notes = &exchange->notes;
    const struct peer *peer = connection_peer(exchange->connection);
    struct request_summary summary = {0};
    peer_summarize(peer, &summary);
    notes->client = summary.client;
    notes->port = summary.port;
    exchange->is_forwarded = forwarded_for_find_client(exchange->worker->config, peer_ip(peer),
                                                       &request->forwarded_for, &notes->client);
    notes->has_client = summary.has_client || exchange->is_forwarded;
    REFUSAL_SET(notes->method, request->method);
}

struct text refusal_notes_path(const struct request *request)
{
    /* The target still has base_path, which a client may have got wrong. */
    struct text rest = request->target, path = TEXT_ABSENT;
    text_split(&rest, '?', &path);
    if (!text_starts_with(path, TEXT("/")))
        path = request->path;
    /* This is one byte more than a summary takes, which shows whether a character is cut. */
    path.length = min_u64(path.length, sizeof((struct request_summary){0}.path));
    return path;
}

void refusal_notes_free(struct exchange *exchange)
{
    free(exchange->notes.subject);
    free(exchange->notes.topics);
}

static void replace_note(char **note, const char *value)
{
    free(*note);
    *note = value[0] ? strdup(value) : NULL;
}

void exchange_note_subject(struct exchange *exchange, struct text subject, bool is_verified)
{
    struct request_summary cut;
    REFUSAL_SET(cut.subject, subject);
    replace_note(&exchange->notes.subject, cut.subject);
    exchange->notes.subject_verified = is_verified;
}

void exchange_note_topics(struct exchange *exchange, const struct text *topics, size_t count)
{
    struct request_summary cut;
    cut.topics[0] = '\0';
    for (size_t i = 0; i < count; i++)
        request_summary_add_topic(&cut, topics[i]);
    replace_note(&exchange->notes.topics, cut.topics);
}

struct text exchange_client_address(struct exchange *exchange)
{
    if (!exchange->notes.has_client)
        return TEXT_ABSENT;
    /* Formatting is slow, and most publishes come from the same address as the one before. */
    struct formatted_address *last = &exchange->worker->last_client;
    if (!last->text[0] || memcmp(&last->ip, &exchange->notes.client, sizeof last->ip) != 0) {
        last->ip = exchange->notes.client;
        ip_format_host(&last->ip, last->text);
    }
    return text_from(last->text);
}

void exchange_note_publication(struct exchange *exchange, struct publication *publication)
{
    exchange_note_subject(exchange, publication->subject, true);
    exchange_note_topics(exchange, publication->topics, publication->topic_count);
    publication->peer = exchange_client_address(exchange);
}

static void note_query_topics(struct exchange *exchange, struct text query)
{
    struct request_summary cut = {0};
    struct form form;
    bool is_readable = form_start(&form, query);
    for (struct form_field field; is_readable && form_next(&form, &field);)
        if (text_equals(field.name, TEXT("topic")))
            request_summary_add_topic(&cut, field.value);
    form_free(&form);
    replace_note(&exchange->notes.topics, cut.topics);
}

static void complete_from_request(struct exchange *exchange)
{
    if (!exchange->head_call)
        return;
    const struct request *request = exchange->head_call->request;
    if (!exchange->notes.topics)
        note_query_topics(exchange, request->query);
    if (!exchange->notes.subject)
        exchange->worker->routes->identify(exchange, request);
}

static struct request_summary summarize(const struct exchange *exchange)
{
    const struct request_notes *notes = &exchange->notes;
    struct request_summary summary = {.client = notes->client,
                                      .port = notes->port,
                                      .has_client = notes->has_client,
                                      .subject_verified = notes->subject_verified};
    memcpy(summary.method, notes->method, sizeof summary.method);
    REFUSAL_SET(summary.path, ((struct text){exchange->texts, notes->path_length}));
    if (notes->subject)
        text_copy(summary.subject, text_from(notes->subject));
    if (notes->topics)
        text_copy(summary.topics, text_from(notes->topics));
    return summary;
}

void refusal_notes_answered(struct exchange *exchange, const struct response *response)
{
    if (response->status < 400)
        return;
    complete_from_request(exchange);
    struct request_summary summary = summarize(exchange);
    refusals_record_answer(exchange->worker, response->status, buffer_text(&response->body),
                           &summary);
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
    struct request_summary summary = summarize(exchange);
    refusals_record(exchange->worker, refusal_kind_of(code), text_from(cause), &summary);
}

void refusal_notes_bad_head(const struct connection *connection, const struct error *error)
{
    struct request_summary summary = {0};
    peer_summarize(connection_peer(connection), &summary);
    refusals_record(connection->worker, refusal_kind_of(error->code), text_from(error->message),
                    &summary);
}
