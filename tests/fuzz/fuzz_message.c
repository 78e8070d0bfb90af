/* Fuzzes the messages between processes. The master must survive whatever a worker sends, so each
 * input goes to every decoder. An input that decodes as a publication must encode to the same
 * bytes. */
#include "shm/ipc/messages.h"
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_publication(fuzz_text(data, size));
    try_as_master(fuzz_text(data, size));
    try_as_worker(fuzz_text(data, size));
    return 0;
}
