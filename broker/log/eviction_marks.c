#include "broker/log/eviction_marks.h"

#include "base/util/random.h"

#include <stdlib.h>

struct eviction_marks *eviction_marks_new(void)
{
    struct eviction_marks *table = calloc(1, sizeof *table);
    if (table && random_fill(&table->key, sizeof table->key))
        return table;
    free(table);
    return NULL;
}

static uint64_t hash_topic(const struct eviction_marks *table, struct text topic)
{
    uint64_t hash = hash_text(&table->key, topic);
    return hash ? hash : 1;
}

/* A prefix ends with a slash, and so may a topic. Hash prefixes under a different key, so that the
 * two do not share a mark. */
static uint64_t hash_prefix(const struct eviction_marks *table, struct text prefix)
{
    struct hash_key key = {{table->key.words[0], ~table->key.words[1]}};
    uint64_t hash = hash_text(&key, prefix);
    return hash ? hash : 1;
}

static void add_key(struct eviction_marks *table, uint64_t hash, uint64_t position)
{
    size_t index = hash % EVICTION_MARK_SETS;
    table->used[index / 64] |= UINT64_C(1) << index % 64;
    struct eviction_mark_set *set = &table->sets[index];
    size_t oldest = 0;
    for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
        if (set->hashes[way] == hash) {
            if (set->positions[way] < position)
                set->positions[way] = position;
            return;
        }
        if (set->positions[way] < set->positions[oldest])
            oldest = way;
    }
    /* Retention classes evict at different rates, so the new key may be older than every key in the
     * set. In that case it is the one to forget. */
    if (position < set->positions[oldest]) {
        if (set->forgotten_through < position)
            set->forgotten_through = position;
        return;
    }
    set->forgotten_through = set->positions[oldest];
    set->positions[oldest] = position;
    set->hashes[oldest] = hash;
}

void eviction_marks_add(struct eviction_marks *table, struct text topics, uint64_t position)
{
    struct text topic;
    while (text_split(&topics, '\n', &topic)) {
        add_key(table, hash_topic(table, topic), position);
        int depth = 0;
        for (size_t i = 0; i < topic.length && depth < EVICTION_MARK_DEPTH; i++) {
            if (topic.bytes[i] != '/')
                continue;
            add_key(table, hash_prefix(table, (struct text){topic.bytes, i + 1}), position);
            depth++;
        }
    }
}

void eviction_marks_encode(const struct eviction_marks *table, struct buffer *out)
{
    binary_put_u64(out, table->key.words[0]);
    binary_put_u64(out, table->key.words[1]);
    for (size_t i = 0; i < COUNT_OF(table->used); i++)
        binary_put_u64(out, table->used[i]);
    for (size_t index = 0; index < EVICTION_MARK_SETS; index++) {
        if (!eviction_marks_uses_set(table, index))
            continue;
        const struct eviction_mark_set *set = &table->sets[index];
        binary_put_u64(out, set->forgotten_through);
        for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
            binary_put_u64(out, set->hashes[way]);
            binary_put_u64(out, set->positions[way]);
        }
    }
}

void eviction_marks_decode(struct eviction_marks *table, struct binary_reader *reader)
{
    table->key.words[0] = binary_get_u64(reader);
    table->key.words[1] = binary_get_u64(reader);
    for (size_t i = 0; i < COUNT_OF(table->used); i++)
        table->used[i] = binary_get_u64(reader);
    for (size_t index = 0; index < EVICTION_MARK_SETS; index++) {
        if (!eviction_marks_uses_set(table, index))
            continue;
        struct eviction_mark_set *set = &table->sets[index];
        set->forgotten_through = binary_get_u64(reader);
        for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
            set->hashes[way] = binary_get_u64(reader);
            set->positions[way] = binary_get_u64(reader);
        }
    }
}
