/* Each entry is in both a min-heap, which finds the lowest score, and a hash table, which finds a
 * name. */
#include "admin/commands/top_k.h"

#include "base/util/list.h"
#include "base/util/random.h"

#include <stdlib.h>

struct top_k_entry {
    struct hash_node node;
    uint64_t score;
    size_t index, length;
    char name[];
};

void top_k_init(struct top_k *top_k, size_t capacity)
{
    *top_k = (struct top_k){.capacity = capacity};
    top_k->heap = calloc(capacity, sizeof(struct top_k_entry *));
    top_k->failed = !top_k->heap || !random_fill(&top_k->key, sizeof top_k->key);
}

void top_k_free(struct top_k *top_k)
{
    hash_table_free(&top_k->names, NULL);
    for (size_t i = 0; i < top_k->count; i++)
        free(top_k->heap[i]);
    free(top_k->heap);
    *top_k = (struct top_k){0};
}

static void store_at(struct top_k *top_k, struct top_k_entry *entry, size_t index)
{
    top_k->heap[index] = entry;
    entry->index = index;
}

/* Stores `entry` in the heap, starting at `index` and moving it up or down until the heap is in
 * order. */
static void sift(struct top_k *top_k, struct top_k_entry *entry, size_t index)
{
    struct top_k_entry **heap = top_k->heap;
    for (; index > 0 && heap[(index - 1) / 2]->score > entry->score; index = (index - 1) / 2)
        store_at(top_k, heap[(index - 1) / 2], index);
    for (size_t child; (child = 2 * index + 1) < top_k->count; index = child) {
        child += child + 1 < top_k->count && heap[child + 1]->score < heap[child]->score;
        if (heap[child]->score >= entry->score)
            break;
        store_at(top_k, heap[child], index);
    }
    store_at(top_k, entry, index);
}

static struct text name_of(const struct hash_node *node)
{
    const struct top_k_entry *entry = container_of(node, const struct top_k_entry, node);
    return (struct text){entry->name, entry->length};
}

struct text top_k_lowest(const struct top_k *top_k)
{
    return name_of(&top_k->heap[0]->node);
}

void top_k_remove_lowest(struct top_k *top_k)
{
    struct top_k_entry *lowest = top_k->heap[0];
    if (--top_k->count > 0)
        sift(top_k, top_k->heap[top_k->count], 0);
    hash_table_remove(&top_k->names, &lowest->node);
    free(lowest);
}

static void insert(struct top_k *top_k, struct text name, uint64_t hash, uint64_t score)
{
    if (top_k->count == top_k->capacity)
        top_k_remove_lowest(top_k);
    struct top_k_entry *entry = malloc(sizeof *entry + name.length);
    if (!entry || !hash_table_insert(&top_k->names, &entry->node, hash)) {
        free(entry);
        top_k->failed = true;
        return;
    }
    entry->score = score;
    entry->length = name.length;
    memcpy(entry->name, name.bytes, name.length);
    sift(top_k, entry, top_k->count++);
}

static uint64_t score_to_beat(const struct top_k *top_k)
{
    return top_k->count == top_k->capacity ? top_k->heap[0]->score : 0;
}

void top_k_offer(struct top_k *top_k, struct text name, uint64_t score)
{
    if (!top_k->failed && score > score_to_beat(top_k))
        insert(top_k, name, hash_text(&top_k->key, name), score);
}

void top_k_increment(struct top_k *top_k, struct text name)
{
    if (top_k->failed)
        return;
    uint64_t hash = hash_text(&top_k->key, name);
    struct hash_node *node = hash_table_find(&top_k->names, hash, name, name_of);
    if (!node) {
        insert(top_k, name, hash, score_to_beat(top_k) + 1);
        return;
    }
    struct top_k_entry *entry = container_of(node, struct top_k_entry, node);
    entry->score++;
    sift(top_k, entry, entry->index);
}
