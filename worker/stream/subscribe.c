/* The start of a stream: take a slot, check the limits, open the subscription, send the opening. */
#include "worker/stream/subscribe.h"

#include "base/model/refusal.h"
#include "base/util/clock.h"
#include "shm/streams/stream_id.h"
#include "worker/history/log_tail.h"
#include "worker/presence/stream_presence.h"
#include "worker/stream/limits.h"
#include "worker/stream/send.h"

/* Returns NULL if the stream table is full. */
static struct stream *open_stream(struct worker *worker, const struct subscriber *subscriber,
                                  const struct subscriber_connection *connection,
                                  const struct transport *transport)
{
    const struct subscribe_options *options = &subscriber->options;
    struct stream_identity identity = {
        .socket = connection->socket,
        .protocol = transport->protocol,
        .tls = connection->tls,
        .forwarded = connection->is_proxied,
        .client = connection->client,
        .subject = subscriber->subject,
        .opened_position = log_reader_committed(log_tail_reader(worker->log_tail)),
        .replays = options->replay != REPLAY_NONE && options->cursor.length == 0,
        .skips = options->replay != REPLAY_ALL,
        .conflates = options->conflate,
    };
    for (size_t i = 0; options->patterns && i < options->selector_count; i++)
        identity.has_patterns |= options->patterns[i] != NULL;
    REFUSAL_SET(identity.resumed_from, options->cursor);
    refusal_hide_tokens(identity.resumed_from);
    struct stream *stream = stream_open(worker, &identity, subscriber->options.selectors,
                                        subscriber->options.selector_count, transport->handle);
    if (stream) {
        stream->ops = transport->ops;
        stream->transport = transport->context;
    }
    return stream;
}

static void shed_without_slot(struct worker *worker, const struct subscribe_options *options,
                              const struct transport *transport)
{
    /* No slot has this index, so the transport's reports are dropped. */
    *transport->handle = (struct stream_handle){.index = STREAM_TABLE_MAX_SLOTS};
    counter_add(&worker->counters->shed_count, 1);
    buffer_clear(&worker->streams->scratch);
    stream_append_end(worker, options->encoder, REASON_OVERLOADED,
                      cursor_to_repeat(options->cursor));
    transport->ops->send(transport->context, buffer_text(&worker->streams->scratch));
    transport->ops->finish(transport->context);
}

static void shed(struct worker *worker, struct stream *stream,
                 const struct subscribe_options *options, uint64_t now_ms)
{
    counter_add(&worker->counters->shed_count, 1);
    stream_raise(worker, stream, ON_END, worker->draining ? REASON_SHUTDOWN : REASON_OVERLOADED);
    buffer_clear(&worker->streams->scratch);
    stream_send_end(worker, stream, options->encoder, cursor_to_repeat(options->cursor), now_ms);
}

/* Leaves the opening in the scratch buffer. Returns false if memory runs out. */
static bool open_subscription(struct worker *worker, struct stream *stream,
                              const struct subscriber *subscriber, struct stream_handle handle,
                              uint64_t now_ms)
{
    stream->ungranted_selectors = subscriber->ungranted_selectors;
    stream->relies_on_anonymous = subscriber->relies_on_anonymous;
    if (subscriber->expires_ms)
        stream_set_token_expiry(worker, stream, subscriber->expires_ms);
    char id[STREAM_ID_BYTES];
    stream_id_format(worker->serial, handle, id);
    const struct subscription_start start = {
        .owner = stream_index(worker, stream),
        .stream_id = text_from(id),
        .retry_ms = worker->config->retry_ms,
        .now_ms = now_ms,
    };
    buffer_clear(&worker->streams->scratch);
    buffer_append_text(&worker->streams->scratch, subscriber->opening);
    stream->subscription = subscription_open(worker->log_tail, &subscriber->options, &start,
                                             &worker->streams->scratch);
    return stream->subscription != NULL;
}

/* Returns false if memory runs out. */
static bool open_presence(struct worker *worker, struct stream *stream,
                          const struct subscriber *subscriber)
{
    const struct subscribe_options *options = &subscriber->options;
    stream->wants_presence =
        !options->members && (subscriber->subject.length > 0 || options->watches_presence);
    if ((!stream->wants_presence && !options->members) ||
        !stream_presence_applies(worker->config, options))
        return true;
    stream->has_presence =
        stream_presence_open(worker, stream_index(worker, stream), subscriber->subject,
                             subscriber->info, &subscriber->options);
    return stream->has_presence;
}

/* Returns NULL, or why the stream must be shed. */
static const char *admit(struct worker *worker, struct stream *stream,
                         const struct subscriber *subscriber, bool lacks_descriptors)
{
    if (worker->draining)
        return "the broker is stopping";
    if (subscriber->must_retry)
        return "the subscriber cannot be authorised for now: its issuer's keys or an answer of "
               "auth.authorize_url are missing";
    if (lacks_descriptors)
        return "the worker is close to its limit on open files";
    return stream_limits_admit(worker, stream);
}

const char *stream_subscribe(struct worker *worker, const struct subscriber *subscriber,
                             const struct subscriber_connection *connection,
                             const struct transport *transport)
{
    struct stream *stream = open_stream(worker, subscriber, connection, transport);
    if (!stream) {
        shed_without_slot(worker, &subscriber->options, transport);
        return "the worker has no room for another stream";
    }
    uint64_t now_ms = clock_monotonic_ms();
    const char *cause = admit(worker, stream, subscriber,
                              transport->holds_descriptor && connection->descriptors_are_low);
    if (!cause && (!open_presence(worker, stream, subscriber) ||
                   !open_subscription(worker, stream, subscriber, *transport->handle, now_ms)))
        cause = "out of memory";
    if (cause) {
        shed(worker, stream, &subscriber->options, now_ms);
        return cause;
    }
    stream_raise(worker, stream, ON_READY, REASON_NONE);
    stream_send_first_batch(worker, stream, now_ms);
    return NULL;
}
