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
