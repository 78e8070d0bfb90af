/* The index's keys: one hash table, and a tree through it from the star down to the topics. */
#include "worker/history/topic_index.h"

#include "base/util/random.h"

#include <assert.h>
#include <stdlib.h>

/* Names a key without copying: a prefix of a topic is the stem of a wildcard. */
struct name {
    struct text stem;
    bool wildcard;
};

/* The keys that list a topic's entries, from the first prefix down to the topic itself. */
struct lineage {
    struct name names[LOG_PREFIX_DEPTH + 1];
    size_t count;
};

static struct name name_of(struct text selector)
{
    bool wildcard = selector_is_wildcard(selector);
    return (struct name){{selector.bytes, selector.length - wildcard}, wildcard};
}

static void trace_lineage(struct text topic, struct lineage *lineage)
{
    lineage->count = 0;
    for (size_t length = 0; lineage->count < LOG_PREFIX_DEPTH;) {
        const char *slash = memchr(topic.bytes + length, '/', topic.length - length);
        if (!slash)
            break;
        length = (size_t)(slash - topic.bytes) + 1;
        lineage->names[lineage->count++] = (struct name){{topic.bytes, length}, true};
    }
    lineage->names[lineage->count++] = (struct name){topic, false};
}

static uint64_t hash_name(const struct index *index, struct name name)
{
    return hash_text(&index->secret, name.stem) ^ name.wildcard;
}

static struct index_key *find_hashed(const struct index *index, struct name name, uint64_t hash)
{
    for (struct hash_node *node = hash_table_first(&index->keys, hash); node;
         node = hash_table_next(node)) {
        struct index_key *key = container_of(node, struct index_key, node);
        if (key->wildcard == name.wildcard && text_equals(index_key_stem(key), name.stem))
            return key;
    }
    return NULL;
}

static struct index_key *find(const struct index *index, struct name name)
{
    return find_hashed(index, name, hash_name(index, name));
}

static bool is_deep(struct name name)
{
    size_t slashes = 0;
    for (size_t i = 0; name.wildcard && i < name.stem.length; i++)
        slashes += name.stem.bytes[i] == '/';
    return slashes > LOG_PREFIX_DEPTH;
}

static struct index_key *find_or_make(struct index *index, struct name name)
{
    uint64_t hash = hash_name(index, name);
    struct index_key *key = find_hashed(index, name, hash);
    if (key)
        return key;
    size_t length = name.stem.length + name.wildcard;
    key = calloc(1, sizeof *key + length);
    if (!key || !hash_table_insert(&index->keys, &key->node, hash)) {
        free(key);
        return NULL;
    }
    list_init(&key->waiting);
    list_init(&key->children);
    list_init(&key->sibling);
    key->length = (uint16_t)length;
    key->wildcard = name.wildcard;
    key->deep = is_deep(name);
    memcpy(key->selector, name.stem.bytes, name.stem.length);
    if (name.wildcard)
        key->selector[name.stem.length] = '*';
    if (key->deep) {
        assert(name.stem.length < COUNT_OF(index->deep_by_length));
        index->deep_count++;
        index->deep_by_length[name.stem.length]++;
    }
    return key;
}

static void free_key(struct hash_node *node)
{
    struct index_key *key = container_of(node, struct index_key, node);
    position_set_free(&key->entries);
    free(key);
}

static void drop_if_unused(struct index *index, struct index_key *key)
{
    /* Children outlast the last entry only while an entry on several topics is being removed. */
    if (key->entries.last != 0 || !list_is_empty(&key->children))
        return;
    list_remove(&key->sibling);
    if (key->holders > 0 || key == index->star)
        return;
    if (key->deep) {
        index->deep_count--;
        index->deep_by_length[key->length - 1]--;
    }
    hash_table_remove(&index->keys, &key->node);
    free_key(&key->node);
}

bool index_init(struct index *index)
{
    memset(index, 0, sizeof *index);
    if (!random_fill(&index->secret, sizeof index->secret))
        return false;
    index->star = find_or_make(index, name_of(TEXT("*")));
    return index->star != NULL;
}

void index_free(struct index *index)
{
    assert(index->held_count == 0);
    hash_table_free(&index->keys, free_key);
    free(index->held);
}

static void notify_if_awaited(struct index_key *key, index_notify *notify, void *context)
{
    if (key && !list_is_empty(&key->waiting))
        notify(context, key);
}

static void notify_deep(const struct index *index, struct text topic, index_notify *notify,
                        void *context)
{
    for (size_t length = 1; length <= topic.length && length <= TOPIC_MAX_BYTES; length++) {
        if (topic.bytes[length - 1] != '/' || index->deep_by_length[length] == 0)
            continue;
        notify_if_awaited(find(index, (struct name){{topic.bytes, length}, true}), notify, context);
    }
}

static bool add_topic(struct index *index, const struct log_entry *entry, struct text topic,
                      index_notify *notify, void *context)
{
    struct lineage lineage;
    trace_lineage(topic, &lineage);
    struct index_key *parent = index->star;
    for (size_t level = 0; level < lineage.count; level++) {
        struct index_key *key = find_or_make(index, lineage.names[level]);
        if (!key || !position_set_append(&key->entries, entry->position))
            return false;
        if (list_is_empty(&key->sibling))
            list_append(&parent->children, &key->sibling);
        key->finished = entry->is_end && !key->wildcard;
        notify_if_awaited(key, notify, context);
        parent = key;
    }
    if (index->deep_count > 0 && lineage.count > LOG_PREFIX_DEPTH)
        notify_deep(index, topic, notify, context);
    return true;
}

bool index_add(struct index *index, const struct log_entry *entry, index_notify *notify,
               void *context)
{
    if (!position_set_append(&index->star->entries, entry->position))
        return false;
    notify_if_awaited(index->star, notify, context);
    struct text topic;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);) {
        if (!add_topic(index, entry, topic, notify, context))
            return false;
    }
    return true;
}

static void remove_topic(struct index *index, uint64_t position, struct text topic)
{
    struct lineage lineage;
    trace_lineage(topic, &lineage);
    for (size_t level = lineage.count; level-- > 0;) {
        struct index_key *key = find(index, lineage.names[level]);
        if (!key)
            continue;
        if (key->entries.last == position)
            key->finished = false;
        position_set_remove(&key->entries, position);
        drop_if_unused(index, key);
    }
}

void index_remove(struct index *index, const struct log_entry *entry)
{
    struct text topic;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);)
        remove_topic(index, entry->position, topic);
    position_set_remove(&index->star->entries, entry->position);
}

struct index_key *index_find(const struct index *index, struct text selector)
{
    return find(index, name_of(selector));
}

static bool resize_held(struct index *index)
{
    size_t capacity = 2 * index->held_count + 16;
    struct index_key **held = reallocarray(index->held, capacity, sizeof(struct index_key *));
    if (!held)
        return false;
    index->held = held;
    index->held_capacity = capacity;
    return true;
}

struct index_key *index_hold(struct index *index, struct text selector)
{
    if (index->held_count == index->held_capacity && !resize_held(index))
        return NULL;
    struct index_key *key = find_or_make(index, name_of(selector));
    if (key && key->holders++ == 0) {
        key->held_place = (uint32_t)index->held_count;
        index->held[index->held_count++] = key;
    }
    return key;
}

void index_release(struct index *index, struct index_key *key)
{
    assert(key->holders > 0);
    if (--key->holders > 0)
        return;
    struct index_key *moved = index->held[--index->held_count];
    moved->held_place = key->held_place;
    index->held[key->held_place] = moved;
    if (index->held_capacity > 8 * index->held_count + 64)
        (void)resize_held(index); /* an array that could not shrink is still good */
    drop_if_unused(index, key);
}

const struct index_key *index_lister(const struct index *index, const struct index_key *key)
{
    if (!key->deep)
        return key;
    struct lineage lineage;
    trace_lineage(index_key_stem(key), &lineage);
    return find(index, lineage.names[LOG_PREFIX_DEPTH - 1]);
}
