/* Each list is a binary heap, with a hash table to find a tenant's place in it. */
#include "broker/topics/tenants/ranking.h"

#include "base/util/list.h"

#include <stdlib.h>

/* An estimate of what the allocator, the heap and the hash table add to an entry. */
#define ENTRY_OVERHEAD 40

struct entry {
    struct hash_node node;
    uint64_t size;
    size_t place; /* in the heap */
    size_t name_length;
    char name[];
};

static struct text name_of(const struct hash_node *node)
{
    const struct entry *entry = container_of(node, struct entry, node);
    return (struct text){entry->name, entry->name_length};
}

static struct entry **heap_of(const struct ranked_list *list)
{
    return (struct entry **)(void *)list->heap.bytes;
}

static void put(struct ranked_list *list, size_t place, struct entry *entry)
{
    heap_of(list)[place] = entry;
    entry->place = place;
}

/* Puts the entry at `place`, or above or below it if its size requires that. */
static void sift(struct ranked_list *list, size_t place, struct entry *entry)
{
    struct entry **heap = heap_of(list);
    size_t count = list->by_name.count;
    for (; place > 0 && heap[(place - 1) / 2]->size < entry->size; place = (place - 1) / 2)
        put(list, place, heap[(place - 1) / 2]);
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1]->size > heap[child]->size;
        if (heap[child]->size <= entry->size)
            break;
        put(list, place, heap[child]);
    }
    put(list, place, entry);
}

static size_t entry_bytes(size_t name_length)
{
    return sizeof(struct entry) + ENTRY_OVERHEAD + name_length;
}

static void remove_entry(struct ranking *ranking, struct ranked_list *list, struct entry *entry)
{
    hash_table_remove(&list->by_name, &entry->node);
    list->heap.length -= sizeof(struct entry *);
    struct entry *last = heap_of(list)[list->by_name.count];
    if (last != entry)
        sift(list, entry->place, last);
    ranking->bytes -= entry_bytes(entry->name_length);
    free(entry);
}

/* The heap's second half holds its leaves, among which is the smallest. The hash picks one. */
static bool make_room(struct ranking *ranking, struct ranked_list *list, size_t bytes,
                      uint64_t hash, uint64_t size)
{
    while (ranking->bytes + bytes > RANKING_MAX_BYTES &&
           list->by_name.count >= RANKING_LEAST_PER_LIST) {
        ranking->is_partial = true;
        size_t count = list->by_name.count;
        struct entry *leaf = heap_of(list)[count - 1 - hash % (count / 2)];
        if (leaf->size >= size)
            return false;
        remove_entry(ranking, list, leaf);
    }
    return true;
}

static void add_entry(struct ranking *ranking, struct ranked_list *list, struct text tenant,
                      uint64_t hash, uint64_t size)
{
    if (!make_room(ranking, list, entry_bytes(tenant.length), hash, size))
        return;
    struct entry *entry = malloc(sizeof *entry + tenant.length);
    if (entry) {
        *entry = (struct entry){.size = size, .name_length = tenant.length};
        text_copy(entry->name, tenant);
    }
    if (!entry || !buffer_reserve(&list->heap, sizeof(struct entry *)) ||
        !hash_table_insert(&list->by_name, &entry->node, hash)) {
        list->heap.failed = false;
        ranking->is_partial = true;
        free(entry);
        return;
    }
    list->heap.length += sizeof(struct entry *);
    ranking->bytes += entry_bytes(tenant.length);
    sift(list, list->by_name.count - 1, entry);
}

void ranking_set(struct ranking *ranking, unsigned list_index, struct text tenant, uint64_t size)
{
    struct ranked_list *list = &ranking->lists[list_index];
    uint64_t hash = hash_text(&ranking->hash_key, tenant);
    struct hash_node *node = hash_table_find(&list->by_name, hash, tenant, name_of);
    struct entry *entry = node ? container_of(node, struct entry, node) : NULL;
    if (entry && size == 0) {
        remove_entry(ranking, list, entry);
    } else if (entry) {
        entry->size = size;
        sift(list, entry->place, entry);
    } else if (size > 0) {
        add_entry(ranking, list, tenant, hash, size);
    }
}

struct text ranking_largest(const struct ranking *ranking, unsigned list_index)
{
    const struct ranked_list *list = &ranking->lists[list_index];
    return list->by_name.count > 0 ? name_of(&heap_of(list)[0]->node) : TEXT_ABSENT;
}

static void free_entry(struct hash_node *node)
{
    free(container_of(node, struct entry, node));
}

void ranking_clear(struct ranking *ranking)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        hash_table_free(&ranking->lists[i].by_name, free_entry);
        buffer_free(&ranking->lists[i].heap);
    }
    *ranking = (struct ranking){.hash_key = ranking->hash_key};
}
