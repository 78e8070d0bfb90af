/* Joins a publication's topics and computes its digest. */
#include "broker/publish/normalize.h"

static void join_topics(const struct publication *publication, const struct hash_key *key,
                        struct buffer *out)
{
    /* Compare hashes before texts, so that finding duplicates among a thousand long, similar topics
     * stays fast. */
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

/* A hash of everything in the publication but its idempotency key, used to tell a retry from a
 * different event with the same key. It is stored in the log and compared between nodes, so the
 * hash key cannot be random. A deliberate collision would only affect the publisher that made
 * it. */
static uint64_t digest(const struct publication *publication, struct text topics)
{
    struct hash_key key = {{publication->final, publication->finish_after_ms}};
    key.words[0] = hash_text(&key, topics);
    key.words[0] = hash_text(&key, publication->event.bytes ? publication->event : TEXT(""));
    return hash_text(&key, publication->data);
}

bool normalize_publication(const struct publication *publication, const struct hash_key *key,
                           struct buffer *scratch, struct record *out)
{
    *out = (struct record){
        .kind = RECORD_EVENT,
        .continues = publication->final,
        .topics = publication->topics[0],
        .key = publication->key,
        .duration_ms = publication->final ? 0 : publication->finish_after_ms,
    };
    if (publication->topic_count > 1) {
        buffer_clear(scratch);
        join_topics(publication, key, scratch);
        if (scratch->failed)
            return false;
        out->topics = buffer_text(scratch);
    }
    if (publication->key.bytes && publication->data.bytes)
        out->digest = digest(publication, out->topics);
    return true;
}
