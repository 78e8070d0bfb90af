/* A reference-counted hash table of selectors. */
#include "worker/history/selector_keys.h"

#include "base/util/random.h"

#include <assert.h>
#include <stdlib.h>

bool selector_keys_init(struct selector_keys *keys, struct wake_filter *wake_filter)
{
    keys->wake_filter = wake_filter;
    list_init(&keys->all);
    if (!random_fill(&keys->secret, sizeof keys->secret))
        return false;
    pattern_index_init(&keys->patterns, &keys->secret);
    return true;
}

void selector_keys_free(struct selector_keys *keys)
{
    assert(keys->table.count == 0);
    hash_table_free(&keys->table, NULL);
}

static struct text stem_of(const struct hash_node *node)
{
    const struct selector_key *key = container_of(node, struct selector_key, node);
    if (key->kind == KEY_PATTERN)
        return selector_key_pattern(key)->identity;
    return (struct text){key->selector, key->length - (size_t)(key->kind != KEY_TOPIC)};
}

/* Keys with the same stem and different kinds never have the same hash. */
static uint64_t hash_of(const struct selector_keys *keys, struct text stem, enum key_kind kind)
{
    return hash_text(&keys->secret, stem) + kind;
}

static struct wake_cell wake_cell_of_key(const struct selector_key *key)
{
    bool is_wildcard = key->kind != KEY_TOPIC;
    return wake_cell_of((struct text){key->selector, key->length - (size_t)is_wildcard},
                        is_wildcard);
}

/* A deletion wakes every worker, so the wake filter leaves out the keys that want only those. */
static void enter_key(struct selector_keys *keys, struct selector_key *key)
{
    list_init(&key->waiting);
    list_append(&keys->all, &key->link);
    if (key->kind != KEY_DELETION)
        wake_filter_add(keys->wake_filter, wake_cell_of_key(key));
}

struct selector_key *selector_keys_find(const struct selector_keys *keys, struct text stem,
                                        enum key_kind kind)
{
    if (kind == KEY_TOPIC
            ? keys->topic_count == 0
            : stem.length >= SELECTOR_MAX_BYTES || keys->wildcards_by_length[stem.length] == 0)
        return NULL;
    struct hash_node *node =
        hash_table_find(&keys->table, hash_of(keys, stem, kind), stem, stem_of);
    return node ? container_of(node, struct selector_key, node) : NULL;
}

struct selector_key *selector_keys_acquire(struct selector_keys *keys, struct text stem,
                                           enum key_kind kind, uint64_t position)
{
    struct selector_key *key = selector_keys_find(keys, stem, kind);
    if (key) {
        key->references++;
        return key;
    }
    size_t length = stem.length + (kind != KEY_TOPIC);
    key = malloc(sizeof *key + length);
    if (!key)
        return NULL;
    *key = (struct selector_key){
        .last = position,
        .references = 1,
        .length = (uint16_t)length,
        .kind = (uint8_t)kind,
        .may_be_finished = kind == KEY_TOPIC,
    };
    if (!hash_table_insert(&keys->table, &key->node, hash_of(keys, stem, kind))) {
        free(key);
        return NULL;
    }
    text_copy(key->selector, stem);
    enter_key(keys, key);
    if (kind == KEY_TOPIC) {
        keys->topic_count++;
    } else {
        key->selector[stem.length] = '*';
        keys->wildcards_by_length[stem.length]++;
    }
    return key;
}

struct selector_key *selector_keys_acquire_pattern(struct selector_keys *keys,
                                                   struct topic_pattern *pattern, uint64_t position)
{
    uint64_t hash = hash_of(keys, pattern->identity, KEY_PATTERN);
    struct hash_node *node = hash_table_find(&keys->table, hash, pattern->identity, stem_of);
    if (node) {
        container_of(node, struct selector_key, node)->references++;
        return container_of(node, struct selector_key, node);
    }
    struct pattern_key *front =
        malloc(sizeof *front + sizeof(struct selector_key) + pattern->selector.length);
    if (!front)
        return NULL;
    front->indexed.pattern = pattern;
    struct selector_key *key = selector_key_of_pattern(&front->indexed);
    *key = (struct selector_key){.last = position,
                                 .references = 1,
                                 .length = (uint16_t)pattern->selector.length,
                                 .kind = KEY_PATTERN};
    bool is_indexed = pattern_index_add(&keys->patterns, &front->indexed);
    if (!is_indexed || !hash_table_insert(&keys->table, &key->node, hash)) {
        if (is_indexed)
            pattern_index_remove(&front->indexed);
        free(front);
        return NULL;
    }
    topic_pattern_retain(pattern);
    text_copy(key->selector, pattern->selector);
    enter_key(keys, key);
    return key;
}

static void free_pattern_key(struct selector_key *key)
{
    struct pattern_key *front = (struct pattern_key *)key - 1;
    pattern_index_remove(&front->indexed);
    topic_pattern_release(front->indexed.pattern);
    free(front);
}

void selector_keys_release(struct selector_keys *keys, struct selector_key *key)
{
    if (--key->references > 0)
        return;
    hash_table_remove(&keys->table, &key->node);
    list_remove(&key->link);
    if (key->kind != KEY_DELETION)
        wake_filter_remove(keys->wake_filter, wake_cell_of_key(key));
    if (key->kind == KEY_PATTERN) {
        free_pattern_key(key);
        return;
    }
    if (key->kind == KEY_TOPIC)
        keys->topic_count--;
    else
        keys->wildcards_by_length[key->length - 1]--;
    free(key);
}
