/* Normalises publications, and words what both ways of ordering them have in common. */
#include "broker/publish/normalize.h"

static void join_topics(const struct publication *publication, const struct hash_key *key,
                        struct buffer *out)
{
    /* Comparing hashes first keeps a thousand long, similar topics quick. */
    uint64_t hashes[SELECTORS_MAX];
    for (size_t i = 0; i < publication->topic_count; i++) {
        struct text topic = publication->topics[i];
        hashes[i] = hash_text(key, topic);
        size_t first = 0;
        while (hashes[first] != hashes[i] || !text_equals(publication->topics[first], topic))
            first++;
        if (first < i)
            continue;
        if (i > 0)
            buffer_append_text(out, TEXT("\n"));
        buffer_append_text(out, topic);
    }
}

/* It is stored, and compared between nodes, so its key is fixed. A collision could only fool the
 * publisher that made it. */
static uint64_t digest(const struct draft *draft)
{
    const struct publication *publication = draft->publication;
    struct hash_key key = {{publication->final, publication->finish_after_ms}};
    key.words[0] = hash_text(&key, draft->topics);
    key.words[0] = hash_text(&key, publication->event.bytes ? publication->event : TEXT(""));
    return hash_text(&key, publication->data);
}

bool draft_make(const struct publication *publication, const struct hash_key *key,
                struct buffer *scratch, struct draft *out)
{
    *out = (struct draft){.publication = publication, .topics = publication->topics[0]};
    if (publication->topic_count > 1) {
        buffer_clear(scratch);
        join_topics(publication, key, scratch);
        if (scratch->failed)
            return false;
        out->topics = buffer_text(scratch);
    }
    if (publication->key.bytes && publication->data.bytes)
        out->digest = digest(out);
    return true;
}

void draft_refuse_key(struct error *error)
{
    error_set(error, ERROR_KEY_CONFLICT,
              "key: it was used in the last ten minutes for an event with other content");
}

void draft_refuse_topic(struct text topic, struct error *error)
{
    /* The message must have room for its end, and no cut may split a character. */
    size_t length = min_u64(topic.length, 300);
    while (length < topic.length && (topic.bytes[length] & 0xc0) == 0x80)
        length--;
    error_set(error, ERROR_TOPIC_FINISHED, "topic \"%.*s%s\" is finished", (int)length, topic.bytes,
              length < topic.length ? "..." : "");
}

void draft_append_end(struct store *store, struct record *record, bool abandoned)
{
    /* Room for a topic that is all quotes, so that the buffer never has to grow. */
    char bytes[2 * TOPIC_MAX_BYTES + 128];
    struct buffer data = {.bytes = bytes, .capacity = sizeof bytes};
    buffer_append_text(&data, TEXT("{\"topic\":"));
    buffer_append_json(&data, record->topics);
    buffer_append_text(&data, abandoned ? TEXT(",\"reason\":\"abandoned\"}")
                                        : TEXT(",\"reason\":\"finished\"}"));
    record->kind = RECORD_END;
    store_append(store, record, TEXT("broker.end"), buffer_text(&data));
}
