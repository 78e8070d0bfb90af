/* A fact's name is its key, a NUL, and its field. */
#include "broker/cluster/facts.h"

#include "base/util/list.h"

#include <stdlib.h>

struct fact {
    struct hash_node node;
    size_t name_length, value_length;
    char bytes[]; /* the name, and then the value */
};

static struct text name_of(const struct hash_node *node)
{
    const struct fact *fact = container_of(node, struct fact, node);
    return (struct text){fact->bytes, fact->name_length};
}

static struct text join_name(struct facts *facts, struct text key, struct text suffix,
                             struct text field)
{
    buffer_clear(&facts->scratch);
    buffer_append_text(&facts->scratch, key);
    buffer_append_text(&facts->scratch, suffix);
    buffer_append(&facts->scratch, "", 1);
    buffer_append_text(&facts->scratch, field);
    return buffer_text(&facts->scratch);
}

void facts_learn(struct facts *facts, const redisReply *values)
{
    for (size_t i = 0; i + 3 <= values->elements; i += 3) {
        struct text name = join_name(facts, redis_reply_text(values->element[i]), TEXT(""),
                                     redis_reply_text(values->element[i + 1]));
        struct text value = redis_reply_text(values->element[i + 2]);
        struct fact *fact = malloc(sizeof *fact + name.length + value.length);
        if (!fact || facts->scratch.failed ||
            !hash_table_insert(&facts->table, &fact->node, hash_text(&facts->hash_key, name))) {
            free(fact);
            continue;
        }
        fact->name_length = text_copy(fact->bytes, name).length;
        fact->value_length = text_copy(fact->bytes + name.length, value).length;
    }
}

static void free_fact(struct hash_node *node)
{
    free(container_of(node, struct fact, node));
}

void facts_clear(struct facts *facts)
{
    hash_table_free(&facts->table, free_fact);
    buffer_free(&facts->scratch);
}

struct text facts_find(struct facts *facts, const struct key_names *keys, struct cell cell)
{
    if (facts->table.count == 0)
        return TEXT_ABSENT;
    bool is_key = cell.type == CELL_STRING;
    struct text name = join_name(facts, key_name(keys, cell.key), is_key ? cell.name : TEXT(""),
                                 is_key ? TEXT("") : cell.name);
    struct hash_node *node =
        hash_table_find(&facts->table, hash_text(&facts->hash_key, name), name, name_of);
    if (!node || facts->scratch.failed)
        return TEXT_ABSENT;
    const struct fact *fact = container_of(node, struct fact, node);
    return (struct text){fact->bytes + fact->name_length, fact->value_length};
}
