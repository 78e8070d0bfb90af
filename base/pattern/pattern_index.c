/* Patterns with different base URLs compare different forms of a topic, so each base has a group of
 * its own. A group's buckets are known only by their words' hashes: a collision merely has some
 * more patterns tried. */
#include "base/pattern/pattern_index.h"

#include "base/pattern/automaton.h"

#include <stdlib.h>

struct group {
    struct list link;
    struct hash_table buckets;
    uint32_t buckets_by_length[PATTERN_WORD_BYTES + 1];
    struct text base;
    char storage[];
};

struct pattern_bucket {
    struct hash_node node;
    struct group *group;
    struct list patterns;
    size_t count, word_length;
    uint64_t last_search;
};

void pattern_index_init(struct pattern_index *index, const struct hash_key *secret)
{
    *index = (struct pattern_index){.secret = *secret};
    list_init(&index->groups);
}

static struct group *find_or_add_group(struct pattern_index *index, struct text base)
{
    list_for_each (link, &index->groups)
        if (text_equals(container_of(link, struct group, link)->base, base))
            return container_of(link, struct group, link);
    struct group *group = calloc(1, sizeof *group + base.length);
    if (group) {
        group->base = text_copy(group->storage, base);
        list_append(&index->groups, &group->link);
    }
    return group;
}

static void free_group_if_empty(struct group *group)
{
    if (group->buckets.count > 0)
        return;
    list_remove(&group->link);
    hash_table_free(&group->buckets, NULL);
    free(group);
}

static struct pattern_bucket *find_bucket(const struct pattern_index *index,
                                          const struct group *group, struct text word)
{
    struct hash_node *node =
        group->buckets_by_length[word.length] > 0
            ? hash_table_first(&group->buckets, hash_text(&index->secret, word))
            : NULL;
    return node ? container_of(node, struct pattern_bucket, node) : NULL;
}

/* Finds the next word at or after *at, and moves *at past it. */
static bool next_word(struct text text, size_t *at, struct text *word)
{
    while (*at < text.length && !character_is_alphanumeric(text.bytes[*at]))
        ++*at;
    size_t start = *at;
    while (*at < text.length && character_is_alphanumeric(text.bytes[*at]))
        ++*at;
    *word = (struct text){text.bytes + start, min_u64(*at - start, PATTERN_WORD_BYTES)};
    return word->length > 0;
}

/* Of equally rare words the last is taken, because a URL's later words say more about it. A word
 * that follows a variable is no use, since the topic's word may start earlier. */
static struct text choose_word(const struct pattern_index *index, const struct group *group,
                               struct text outline)
{
    struct text best = TEXT(""), word;
    size_t fewest = SIZE_MAX;
    for (size_t at = 0; next_word(outline, &at, &word);) {
        const struct pattern_bucket *bucket = find_bucket(index, group, word);
        size_t count = bucket ? bucket->count : 0;
        if (count <= fewest && (word.bytes == outline.bytes || word.bytes[-1] != '\0')) {
            best = word;
            fewest = count;
        }
    }
    return best;
}

static struct pattern_bucket *find_or_add_bucket(const struct pattern_index *index,
                                                 struct group *group, struct text word)
{
    struct pattern_bucket *bucket = find_bucket(index, group, word);
    if (bucket)
        return bucket;
    bucket = malloc(sizeof *bucket);
    if (!bucket)
        return NULL;
    *bucket = (struct pattern_bucket){.group = group, .word_length = word.length};
    if (!hash_table_insert(&group->buckets, &bucket->node, hash_text(&index->secret, word))) {
        free(bucket);
        return NULL;
    }
    list_init(&bucket->patterns);
    group->buckets_by_length[word.length]++;
    return bucket;
}

bool pattern_index_add(struct pattern_index *index, struct indexed_pattern *entry)
{
    struct group *group = find_or_add_group(index, entry->pattern->base);
    if (!group)
        return false;
    struct buffer outline = {0};
    automaton_append_outline(entry->pattern->program, &outline);
    entry->bucket =
        find_or_add_bucket(index, group, choose_word(index, group, buffer_text(&outline)));
    buffer_free(&outline);
    if (!entry->bucket) {
        free_group_if_empty(group);
        return false;
    }
    list_append(&entry->bucket->patterns, &entry->link);
    entry->bucket->count++;
    return true;
}

void pattern_index_remove(struct indexed_pattern *entry)
{
    struct pattern_bucket *bucket = entry->bucket;
    list_remove(&entry->link);
    if (--bucket->count > 0)
        return;
    struct group *group = bucket->group;
    group->buckets_by_length[bucket->word_length]--;
    hash_table_remove(&group->buckets, &bucket->node);
    free(bucket);
    free_group_if_empty(group);
}

struct search {
    const struct pattern_index *index;
    const struct group *group;
    struct text form;
    pattern_visitor *visit;
    void *context;
    size_t cost, budget;
};

static void try_word(struct search *search, struct text word)
{
    struct pattern_bucket *bucket = find_bucket(search->index, search->group, word);
    if (!bucket || bucket->last_search == search->index->searches)
        return;
    bucket->last_search = search->index->searches;
    list_for_each (link, &bucket->patterns) {
        struct indexed_pattern *entry = container_of(link, struct indexed_pattern, link);
        bool is_tried = search->cost < search->budget;
        search->cost += is_tried ? entry->pattern->cost : 1;
        if (!is_tried || topic_pattern_matches_form(entry->pattern, search->form))
            search->visit(search->context, entry);
    }
}

size_t pattern_index_search(struct pattern_index *index, struct text topic, size_t budget,
                            pattern_visitor *visit, void *context)
{
    struct search search = {.index = index, .visit = visit, .context = context, .budget = budget};
    index->searches++;
    list_for_each (link, &index->groups) {
        struct topic_form space;
        search.group = container_of(link, struct group, link);
        search.form = topic_pattern_form(search.group->base, topic, &space);
        if (!search.form.bytes)
            continue;
        try_word(&search, TEXT(""));
        struct text word;
        for (size_t at = 0; next_word(search.form, &at, &word);)
            for (; word.length > 0; word.length--)
                try_word(&search, word);
    }
    return search.cost;
}
