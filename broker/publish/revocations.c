/* A hash table of revocations, keyed by subject. */
#include "broker/publish/revocations.h"

#include "base/util/clock.h"
#include "base/util/list.h"

#include <stdlib.h>

struct entry {
    struct hash_node node;
    struct revocation revocation;
    char subject[];
};

struct sweep {
    uint64_t now_ms;
    revocation_visitor *visit;
    void *context;
};

static void free_entry(struct hash_node *node)
{
    free(container_of(node, struct entry, node));
}

void revocations_free(struct revocations *revocations)
{
    hash_table_free(&revocations->table, free_entry);
}

static struct text subject_of(const struct hash_node *node)
{
    return container_of(node, struct entry, node)->revocation.subject;
}

static enum revocation_result extend(struct revocation *known, const struct revocation *revocation)
{
    if (revocation->issued_by <= known->issued_by && revocation->until_ms <= known->until_ms)
        return REVOCATION_KNOWN;
    known->issued_by = max_u64(known->issued_by, revocation->issued_by);
    known->until_ms = max_u64(known->until_ms, revocation->until_ms);
    return REVOCATION_NEW;
}

enum revocation_result revocations_add(struct revocations *revocations,
                                       const struct revocation *revocation)
{
    if (revocation->until_ms <= clock_wall_ms())
        return REVOCATION_KNOWN;
    struct text subject = revocation->subject;
    uint64_t hash = hash_text(&revocations->key, subject);
    struct hash_node *node = hash_table_find(&revocations->table, hash, subject, subject_of);
    if (node)
        return extend(&container_of(node, struct entry, node)->revocation, revocation);

    if (revocations->table.count >= REVOCATIONS_MAX)
        return REVOCATION_NO_ROOM;
    struct entry *entry = malloc(sizeof *entry + subject.length);
    if (!entry || !hash_table_insert(&revocations->table, &entry->node, hash)) {
        free(entry);
        return REVOCATION_NO_ROOM;
    }
    entry->revocation = *revocation;
    entry->revocation.subject = text_copy(entry->subject, subject);
    return REVOCATION_NEW;
}

static bool keep(struct hash_node *node, void *context)
{
    const struct sweep *sweep = context;
    struct entry *entry = container_of(node, struct entry, node);
    if (entry->revocation.until_ms <= sweep->now_ms) {
        free(entry);
        return false;
    }
    if (sweep->visit)
        sweep->visit(sweep->context, &entry->revocation);
    return true;
}

void revocations_each(struct revocations *revocations, revocation_visitor *visit, void *context)
{
    hash_table_filter(&revocations->table, keep, &(struct sweep){clock_wall_ms(), visit, context});
}

struct record revocation_to_record(const struct revocation *revocation)
{
    return (struct record){
        .kind = RECORD_REVOCATION,
        .topics = revocation->subject,
        .time_us = revocation->issued_by * 1000000,
        .duration_ms = clock_since(revocation->until_ms, revocation->issued_by * 1000),
    };
}

struct revocation revocation_from_record(const struct record *record)
{
    return (struct revocation){
        .subject = record->topics,
        .issued_by = record->time_us / 1000000,
        .until_ms = record->time_us / 1000 + record->duration_ms,
    };
}
