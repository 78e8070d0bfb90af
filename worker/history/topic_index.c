/* The index's keys are in one hash table. They are also linked into a tree, from the star through
 * the wildcards down to the topics, so that replay=latest can find the topics under a wildcard. */
#include "worker/history/topic_index.h"

#include "base/util/random.h"

#include <assert.h>
#include <stdlib.h>

/* Identifies a key without copying text: a wildcard is named by its stem, which is a prefix of a
 * topic. */
struct key_name {
    struct text stem;
    bool wildcard;
};

/* The keys that list a topic's entries, from the first prefix down to the topic itself. */
struct key_path {
    struct key_name names[LOG_PREFIX_DEPTH + 1];
    size_t count;
};

static struct key_name name_of(struct text selector)
{
    bool wildcard = selector_is_wildcard(selector);
    return (struct key_name){{selector.bytes, selector.length - wildcard}, wildcard};
}

static void find_key_path(struct text topic, struct key_path *key_path)
{
    key_path->count = 0;
    for (size_t length = 0; key_path->count < LOG_PREFIX_DEPTH;) {
        const char *slash = memchr(topic.bytes + length, '/', topic.length - length);
        if (!slash)
            break;
        length = (size_t)(slash - topic.bytes) + 1;
        key_path->names[key_path->count++] = (struct key_name){{topic.bytes, length}, true};
    }
    key_path->names[key_path->count++] = (struct key_name){topic, false};
}

static uint64_t hash_name(const struct topic_index *index, struct key_name name)
{
    return hash_text(&index->secret, name.stem) ^ name.wildcard;
}

static struct index_key *find_hashed(const struct topic_index *index, struct key_name name,
                                     uint64_t hash)
{
    for (struct hash_node *node = hash_table_first(&index->keys, hash); node;
         node = hash_table_next(node)) {
        struct index_key *key = container_of(node, struct index_key, node);
        if (key->wildcard == name.wildcard && text_equals(index_key_stem(key), name.stem))
            return key;
    }
    return NULL;
}

static struct index_key *find(const struct topic_index *index, struct key_name name)
{
    return find_hashed(index, name, hash_name(index, name));
}

static bool is_deep(struct key_name name)
{
    size_t slashes = 0;
    for (size_t i = 0; name.wildcard && i < name.stem.length; i++)
        slashes += name.stem.bytes[i] == '/';
    return slashes > LOG_PREFIX_DEPTH;
}

static struct index_key *find_or_make(struct topic_index *index, struct key_name name)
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

static void drop_if_unused(struct topic_index *index, struct index_key *key)
{
    /* A key can have children but no entries only while an entry with several topics is being
     * removed. */
    if (key->entries.last != 0 || !list_is_empty(&key->children))
        return;
    list_remove(&key->sibling);
    if (key->references > 0 || key == index->star)
        return;
    if (key->deep) {
        index->deep_count--;
        index->deep_by_length[key->length - 1]--;
    }
    hash_table_remove(&index->keys, &key->node);
    free_key(&key->node);
}

bool topic_index_init(struct topic_index *index)
{
    memset(index, 0, sizeof *index);
    if (!random_fill(&index->secret, sizeof index->secret))
        return false;
    index->star = find_or_make(index, name_of(TEXT("*")));
    return index->star != NULL;
}

void topic_index_free(struct topic_index *index)
{
    assert(index->referenced_count == 0);
    hash_table_free(&index->keys, free_key);
    free(index->referenced);
}

static void notify_if_awaited(struct index_key *key, topic_index_notify *notify, void *context)
{
    if (key && !list_is_empty(&key->waiting))
        notify(context, key);
}

static void notify_deep(const struct topic_index *index, struct text topic,
                        topic_index_notify *notify, void *context)
{
    for (size_t length = 1; length <= topic.length && length <= TOPIC_MAX_BYTES; length++) {
        if (topic.bytes[length - 1] != '/' || index->deep_by_length[length] == 0)
            continue;
        notify_if_awaited(find(index, (struct key_name){{topic.bytes, length}, true}), notify,
                          context);
    }
}

static bool add_topic(struct topic_index *index, const struct log_entry *entry, struct text topic,
                      topic_index_notify *notify, void *context)
{
    struct key_path key_path;
    find_key_path(topic, &key_path);
    struct index_key *parent = index->star;
    for (size_t level = 0; level < key_path.count; level++) {
        struct index_key *key = find_or_make(index, key_path.names[level]);
        if (!key || !position_set_append(&key->entries, entry->position))
            return false;
        if (list_is_empty(&key->sibling))
            list_append(&parent->children, &key->sibling);
        key->finished = entry->is_end && !key->wildcard;
        notify_if_awaited(key, notify, context);
        parent = key;
    }
    if (index->deep_count > 0 && key_path.count > LOG_PREFIX_DEPTH)
        notify_deep(index, topic, notify, context);
    return true;
}

bool topic_index_add(struct topic_index *index, const struct log_entry *entry,
                     topic_index_notify *notify, void *context)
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

static void remove_topic(struct topic_index *index, uint64_t position, struct text topic)
{
    struct key_path key_path;
    find_key_path(topic, &key_path);
    for (size_t level = key_path.count; level-- > 0;) {
        struct index_key *key = find(index, key_path.names[level]);
        if (!key)
            continue;
        if (key->entries.last == position)
            key->finished = false;
        position_set_remove(&key->entries, position);
        drop_if_unused(index, key);
    }
}

void topic_index_remove(struct topic_index *index, const struct log_entry *entry)
{
    struct text topic;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);)
        remove_topic(index, entry->position, topic);
    position_set_remove(&index->star->entries, entry->position);
}

struct index_key *topic_index_find(const struct topic_index *index, struct text selector)
{
    return find(index, name_of(selector));
}

static bool resize_referenced(struct topic_index *index)
{
    size_t capacity = 2 * index->referenced_count + 16;
    struct index_key **referenced =
        reallocarray(index->referenced, capacity, sizeof(struct index_key *));
    if (!referenced)
        return false;
    index->referenced = referenced;
    index->referenced_capacity = capacity;
    return true;
}

struct index_key *topic_index_acquire(struct topic_index *index, struct text selector)
{
    if (index->referenced_count == index->referenced_capacity && !resize_referenced(index))
        return NULL;
    struct index_key *key = find_or_make(index, name_of(selector));
    if (key && key->references++ == 0) {
        key->referenced_slot = (uint32_t)index->referenced_count;
        index->referenced[index->referenced_count++] = key;
    }
    return key;
}

void topic_index_release(struct topic_index *index, struct index_key *key)
{
    assert(key->references > 0);
    if (--key->references > 0)
        return;
    struct index_key *moved = index->referenced[--index->referenced_count];
    moved->referenced_slot = key->referenced_slot;
    index->referenced[key->referenced_slot] = moved;
    if (index->referenced_capacity > 8 * index->referenced_count + 64)
        (void)resize_referenced(index); /* if it cannot shrink, the array is still valid */
    drop_if_unused(index, key);
}

const struct index_key *topic_index_listing_key(const struct topic_index *index,
                                                const struct index_key *key)
{
    if (!key->deep)
        return key;
    struct key_path key_path;
    find_key_path(index_key_stem(key), &key_path);
    return find(index, key_path.names[LOG_PREFIX_DEPTH - 1]);
}
