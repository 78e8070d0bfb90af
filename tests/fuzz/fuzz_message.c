/* Fuzzes the messages between processes. The master must survive whatever a worker sends, so each
 * input goes to every decoder in shm/ipc/ but the relay's. An input that decodes as a publication
 * must encode to the same bytes. */
#include "shm/ipc/auth_messages.h"
#include "shm/ipc/command_messages.h"
#include "shm/ipc/messages.h"
#include "shm/ipc/outgoing_messages.h"
#include "tests/fuzz/fuzz.h"

static void try_publication(struct text encoded)
{
    static struct text topics[SELECTORS_MAX];
    struct publication publication;
    if (!publication_decode(encoded, &publication, topics))
        return;
    struct error error;
    if (publication_check(&publication, 100, 1024, &error))
        require(publication.topic_count > 0 &&
                (publication.kind >= PUBLICATION_DURABLE_WRITE || text_is_utf8(publication.data)));
    struct buffer again = {0};
    publication_encode(&publication, &again);
    require(text_equals(buffer_text(&again), encoded));
    buffer_free(&again);
}

static void try_as_master(struct text body)
{
    struct message_done done;
    (void)message_decode_done(body, &done);
    (void)message_decode_suspect(body, &done.count);
    struct message_publish publish;
    if (message_decode_publish(body, &publish)) {
        require_within(publish.publication, body);
        try_publication(publish.publication);
    }
}

static void try_as_worker(struct text body)
{
    struct message_start start;
    if (message_decode_start(body, &start))
        require(start.listener_count <= CONFIG_MAX_LISTENERS &&
                start.worker_slot < start.worker_slots);
    struct message_config config;
    if (message_decode_config(body, &config))
        require_within(config.bundle, body);
    struct message_revoke revoke;
    if (message_decode_revoke(body, &revoke))
        require_within(revoke.revocation.subject, body);
    struct message_end end;
    if (message_decode_end(body, &end)) {
        require(reason_name(end.reason));
        require_within(end.filter.topic, body);
        require_within(end.filter.subject, body);
    }
    struct message_published published;
    if (message_decode_published(body, &published)) {
        require(published.code < ERROR_CODE_COUNT);
        require_within(published.text, body);
    }
}

static void try_as_command(struct text body)
{
    struct message_command command;
    if (message_decode_command(body, &command)) {
        const struct api_request *api = &command.api;
        const struct text parts[] = {api->command, api->token,  api->idempotency_key,
                                     api->peer,    api->answer, api->body};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            require_within(parts[i], body);
    }
    struct message_reply reply;
    if (message_decode_reply(body, &reply)) {
        require(reply.code < ERROR_CODE_COUNT);
        require_within(reply.piece, body);
    }
}

static void try_as_auth(struct text body)
{
    struct message_key_set key_set;
    if (message_decode_key_set(body, &key_set)) {
        require_within(key_set.issuer, body);
        require_within(key_set.jwks, body);
    }
    struct message_ask ask;
    if (message_decode_ask(body, &ask)) {
        const struct text parts[] = {ask.issuer, ask.cookie, ask.authorization, ask.body};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            require_within(parts[i], body);
    }
    struct message_answer answer;
    if (message_decode_answer(body, &answer)) {
        require(answer.code < ERROR_CODE_COUNT);
        require_within(answer.text, body);
    }
}

static void try_as_outgoing(struct text body)
{
    struct message_settings settings;
    if (message_decode_settings(body, &settings))
        require_within(settings.authorities, body);
    struct message_request request;
    if (message_decode_request(body, &request)) {
        require_within(request.url, body);
        require_within(request.headers, body);
        require_within(request.body, body);
    }
    struct message_response response;
    if (message_decode_response(body, &response))
        require_within(response.body, body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_publication(fuzz_text(data, size));
    try_as_master(fuzz_text(data, size));
    try_as_worker(fuzz_text(data, size));
    try_as_command(fuzz_text(data, size));
    try_as_auth(fuzz_text(data, size));
    try_as_outgoing(fuzz_text(data, size));
    return 0;
}
