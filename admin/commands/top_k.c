/* A heap by score, and a table by name. */
#include "admin/commands/top_k.h"

#include "base/util/list.h"
#include "base/util/random.h"

#include <stdlib.h>

struct rank {
    struct hash_node node;
    uint64_t score;
    size_t place, length;
    char name[];
};

void ranking_init(struct ranking *ranking, size_t capacity)
{
    *ranking = (struct ranking){.capacity = capacity};
    ranking->heap = calloc(capacity, sizeof(struct rank *));
    ranking->failed = !ranking->heap || !random_fill(&ranking->key, sizeof ranking->key);
}

void ranking_free(struct ranking *ranking)
{
    hash_table_free(&ranking->names, NULL);
    for (size_t i = 0; i < ranking->count; i++)
        free(ranking->heap[i]);
    free(ranking->heap);
    *ranking = (struct ranking){0};
}

static void put(struct ranking *ranking, struct rank *rank, size_t place)
{
    ranking->heap[place] = rank;
    rank->place = place;
}

/* Finds the place of a rank that was meant for `place`. */
static void settle(struct ranking *ranking, struct rank *rank, size_t place)
{
    struct rank **heap = ranking->heap;
    for (; place > 0 && heap[(place - 1) / 2]->score > rank->score; place = (place - 1) / 2)
        put(ranking, heap[(place - 1) / 2], place);
    for (size_t child; (child = 2 * place + 1) < ranking->count; place = child) {
        child += child + 1 < ranking->count && heap[child + 1]->score < heap[child]->score;
        if (heap[child]->score >= rank->score)
            break;
        put(ranking, heap[child], place);
    }
    put(ranking, rank, place);
}

struct text ranking_lowest(const struct ranking *ranking)
{
    return (struct text){ranking->heap[0]->name, ranking->heap[0]->length};
}

void ranking_drop_lowest(struct ranking *ranking)
{
    struct rank *lowest = ranking->heap[0];
    if (--ranking->count > 0)
        settle(ranking, ranking->heap[ranking->count], 0);
    hash_table_remove(&ranking->names, &lowest->node);
    free(lowest);
}

static void insert(struct ranking *ranking, struct text name, uint64_t hash, uint64_t score)
{
    if (ranking->count == ranking->capacity)
        ranking_drop_lowest(ranking);
    struct rank *rank = malloc(sizeof *rank + name.length);
    if (!rank || !hash_table_insert(&ranking->names, &rank->node, hash)) {
        free(rank);
        ranking->failed = true;
        return;
    }
    rank->score = score;
    rank->length = name.length;
    memcpy(rank->name, name.bytes, name.length);
    settle(ranking, rank, ranking->count++);
}

static uint64_t score_to_beat(const struct ranking *ranking)
{
    return ranking->count == ranking->capacity ? ranking->heap[0]->score : 0;
}

void ranking_offer(struct ranking *ranking, struct text name, uint64_t score)
{
    if (!ranking->failed && score > score_to_beat(ranking))
        insert(ranking, name, hash_text(&ranking->key, name), score);
}

void ranking_add_point(struct ranking *ranking, struct text name)
{
    if (ranking->failed)
        return;
    uint64_t hash = hash_text(&ranking->key, name);
    for (struct hash_node *node = hash_table_first(&ranking->names, hash); node;
         node = hash_table_next(node)) {
        struct rank *rank = container_of(node, struct rank, node);
        if (text_equals(name, (struct text){rank->name, rank->length})) {
            rank->score++;
            settle(ranking, rank, rank->place);
            return;
        }
    }
    insert(ranking, name, hash, score_to_beat(ranking) + 1);
}
