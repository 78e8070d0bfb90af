/* Puts publications into normal form, and copies operations. */
#include "broker/rules/operation.h"

/* Returns the number of different topics. */
static size_t join_topics(const struct publication *publication, const struct hash_key *key,
                          struct buffer *out)
{
    /* Comparing hashes first keeps this quick for a thousand long, similar topics. */
    uint64_t hashes[SELECTORS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < publication->topic_count; i++) {
        struct text topic = publication->topics[i];
        hashes[i] = hash_text(key, topic);
        size_t first = 0;
        while (hashes[first] != hashes[i] || !text_equals(publication->topics[first], topic))
            first++;
        if (first < i)
            continue;
        if (count++ > 0)
            buffer_append_text(out, TEXT("\n"));
        buffer_append_text(out, topic);
    }
    return count;
}

/* The digest is stored, and compared between nodes and releases, so its hash key is fixed and its
 * definition must not change. A collision could only mislead the publisher that caused it. */
static uint64_t digest(const struct publication *publication, struct text topics)
{
    struct hash_key key = {{publication->final, publication->finish_after_ms}};
    key.words[0] = hash_text(&key, topics);
    key.words[0] = hash_text(&key, publication->event.bytes ? publication->event : TEXT(""));
    key.words[1] ^= publication->ttl_ms << 1 | publication->first;
    const struct update_fields *update = &publication->update;
    if (update_is_set(update)) {
        key.words[0] =
            hash_text(&key, update->id.bytes ? update->id : TEXT("")) ^ update->is_private;
        key.words[0] = hash_text(&key, update->retry.bytes ? update->retry : TEXT(""));
    }
    return hash_text(&key, publication->data);
}

static enum operation_kind kind_of(const struct publication *publication)
{
    if (publication->kind == PUBLICATION_TOUCH)
        return OPERATION_TOUCH;
    if (publication->kind == PUBLICATION_DELETE)
        return OPERATION_DELETE;
    if (publication->kind >= PUBLICATION_DURABLE_WRITE)
        return OPERATION_DURABLE;
    return publication->data.bytes ? OPERATION_PUBLISH : OPERATION_FINISH;
}

bool operation_from_publication(const struct publication *publication, const struct hash_key *key,
                                struct buffer *scratch, struct operation *out)
{
    *out = (struct operation){
        .kind = kind_of(publication), .topics = publication->topics[0], .topic_count = 1};
    if (publication->topic_count > 1) {
        buffer_clear(scratch);
        out->topic_count = join_topics(publication, key, scratch);
        out->topics = buffer_text(scratch);
        if (scratch->failed)
            return false;
    }
    out->abandoned = publication->abandoned;
    out->relay = publication->relay;
    if (out->kind == OPERATION_TOUCH) {
        out->first = publication->first;
        out->ttl_ms = publication->ttl_ms;
        out->finish_after_ms = publication->finish_after_ms;
    }
    if (out->kind == OPERATION_DURABLE) {
        out->data = publication->data;
        out->durable = publication->durable;
        out->subject = publication->subject;
        out->peer = publication->peer;
        out->is_upkeep = publication->kind == PUBLICATION_DURABLE_UPKEEP;
    }
    if (out->kind != OPERATION_PUBLISH)
        return true;

    out->name = publication->event;
    out->data = publication->data;
    out->key = publication->key;
    out->subject = publication->subject;
    out->peer = publication->peer;
    out->digest = publication->key.bytes ? digest(publication, out->topics) : 0;
    out->update = publication->update;
    out->final = publication->final;
    out->first = publication->first;
    out->finish_after_ms = publication->final ? 0 : publication->finish_after_ms;
    out->ttl_ms = publication->ttl_ms;
    return true;
}

size_t operation_bytes(const struct operation *operation)
{
    return operation->update.id.length + operation->update.retry.length + operation->topics.length +
           operation->name.length + operation->data.length + operation->key.length +
           operation->tenant.length + operation->subject.length + operation->peer.length +
           operation->durable.length;
}

void operation_copy(const struct operation *operation, char *storage, struct operation *out)
{
    *out = *operation;
    struct text *texts[] = {&out->update.id, &out->update.retry, &out->topics, &out->name,
                            &out->data,      &out->key,          &out->tenant, &out->subject,
                            &out->peer,      &out->durable};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *texts[i] = text_copy(storage, *texts[i]);
        storage += texts[i]->length;
    }
}
