/* To replace a key without a lock, the writer clears the hash, stores the position, and then stores
 * the new hash. A reader checks the hash both before and after it reads the position. */
#include "shm/log/eviction_marks.h"

#include "base/model/topic.h"

#include <endian.h>
#include <stdatomic.h>

#define SET_WORDS (1 + 2 * EVICTION_MARK_WAYS)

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

static bool is_used(const struct eviction_marks *table, size_t index)
{
    return table->used[index / 64] >> index % 64 & 1;
}

static struct eviction_mark_set *use_set(struct eviction_marks *table, size_t index)
{
    if (!is_used(table, index))
        table->used[index / 64] |= UINT64_C(1) << index % 64;
    return &table->sets[index];
}

static void store_release(_Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

static void add_key(struct eviction_marks *table, uint64_t hash, uint64_t position)
{
    struct eviction_mark_set *set = use_set(table, hash % EVICTION_MARK_SETS);
    size_t oldest = 0;
    for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
        if (set->hashes[way] == hash) {
            if (set->positions[way] < position)
                store_release(&set->positions[way], position);
            return;
        }
        if (set->positions[way] < set->positions[oldest])
            oldest = way;
    }
    /* Retention classes evict at different rates, so the new key may be older than every key in the
     * set. In that case it is the one to forget. */
    if (position < set->positions[oldest]) {
        if (set->forgotten_through < position)
            store_release(&set->forgotten_through, position);
        return;
    }
    store_release(&set->forgotten_through, set->positions[oldest]);
    store_release(&set->hashes[oldest], 0);
    store_release(&set->positions[oldest], position);
    store_release(&set->hashes[oldest], hash);
}

void eviction_marks_add(struct eviction_marks *table, struct text topics, uint64_t position)
{
    struct text topic;
    while (text_split(&topics, '\n', &topic)) {
        add_key(table, hash_topic(table, topic), position);
        int depth = 0;
        for (size_t i = 0; i < topic.length && depth < LOG_PREFIX_DEPTH; i++) {
            if (topic.bytes[i] != '/')
                continue;
            add_key(table, hash_prefix(table, (struct text){topic.bytes, i + 1}), position);
            depth++;
        }
    }
}

static struct log_loss find_key(const struct eviction_marks *table, uint64_t hash)
{
    if (!is_used(table, hash % EVICTION_MARK_SETS))
        return (struct log_loss){0};
    const struct eviction_mark_set *set = &table->sets[hash % EVICTION_MARK_SETS];
    for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
        if (set->hashes[way] != hash)
            continue;
        uint64_t position = set->positions[way];
        if (set->hashes[way] == hash)
            return (struct log_loss){.certain = true, .through = position};
    }
    return (struct log_loss){.certain = false, .through = set->forgotten_through};
}

struct log_loss eviction_marks_find(const struct eviction_marks *table, struct text selector)
{
    if (!selector_is_wildcard(selector))
        return find_key(table, hash_topic(table, selector));

    struct text prefix = {selector.bytes, 0};
    for (int depth = 0; prefix.length < selector.length - 1 && depth < LOG_PREFIX_DEPTH;)
        depth += prefix.bytes[prefix.length++] == '/';
    struct log_loss loss = find_key(table, hash_prefix(table, prefix));
    loss.certain = loss.certain && prefix.length == selector.length - 1;
    return loss;
}

void eviction_marks_encode(const struct eviction_marks *table, struct buffer *out)
{
    binary_put_u64(out, table->key.words[0]);
    binary_put_u64(out, table->key.words[1]);
    for (size_t i = 0; i < COUNT_OF(table->used); i++)
        binary_put_u64(out, table->used[i]);
    for (size_t index = 0; index < EVICTION_MARK_SETS; index++) {
        if (!is_used(table, index))
            continue;
        const struct eviction_mark_set *set = &table->sets[index];
        uint64_t words[SET_WORDS] = {htole64(set->forgotten_through)};
        for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
            words[1 + 2 * way] = htole64(set->hashes[way]);
            words[2 + 2 * way] = htole64(set->positions[way]);
        }
        buffer_append(out, words, sizeof words);
    }
}

void eviction_marks_decode(struct eviction_marks *table, struct binary_reader *reader)
{
    table->key.words[0] = binary_get_u64(reader);
    table->key.words[1] = binary_get_u64(reader);
    for (size_t i = 0; i < COUNT_OF(table->used); i++)
        table->used[i] = binary_get_u64(reader);
    for (size_t index = 0; index < EVICTION_MARK_SETS; index++) {
        if (!is_used(table, index))
            continue;
        struct eviction_mark_set *set = &table->sets[index];
        store_release(&set->forgotten_through, binary_get_u64(reader));
        for (size_t way = 0; way < EVICTION_MARK_WAYS; way++) {
            store_release(&set->hashes[way], binary_get_u64(reader));
            store_release(&set->positions[way], binary_get_u64(reader));
        }
    }
}
