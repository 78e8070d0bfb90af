/* Each entry is in a hash table, by subject, and on a list, in the order of adding. A cursor is a
 * member of that list too, so removing an entry never invalidates it. */
#include "base/model/revocations.h"

#include "base/util/random.h"

#include <stdlib.h>

/* Each addition also sweeps a little, so that short revocations cannot outpace the sweep. */
#define SWEPT_PER_ADD 4

struct entry {
    struct revocation_cursor place;
    struct hash_node node;
    struct revocation revocation;
    char subject[];
};

void revocation_cursor_open(struct revocation_cursor *cursor, struct revocations *revocations)
{
    revocation_cursor_close(cursor);
    cursor->head = &revocations->order;
    list_append(revocations->order.next, &cursor->link);
}

void revocation_cursor_close(struct revocation_cursor *cursor)
{
    if (cursor->head)
        list_remove(&cursor->link);
    cursor->head = NULL;
}

static struct entry *next_entry(struct revocation_cursor *cursor)
{
    if (!cursor->head)
        return NULL;
    for (struct list *link = cursor->link.next; link != cursor->head; link = link->next) {
        struct revocation_cursor *place = container_of(link, struct revocation_cursor, link);
        if (!place->is_entry)
            continue;
        list_remove(&cursor->link);
        list_append(link->next, &cursor->link);
        return container_of(place, struct entry, place);
    }
    return NULL;
}

const struct revocation *revocation_cursor_next(struct revocation_cursor *cursor)
{
    struct entry *entry = next_entry(cursor);
    return entry ? &entry->revocation : NULL;
}

bool revocations_init(struct revocations *revocations, size_t capacity)
{
    *revocations = (struct revocations){.capacity = capacity};
    list_init(&revocations->order);
    revocation_cursor_open(&revocations->sweep, revocations);
    return random_fill(&revocations->key, sizeof revocations->key);
}

void revocations_free(struct revocations *revocations)
{
    if (!revocations->order.next)
        return;
    hash_table_free(&revocations->table, NULL);
    for (struct list *link; (link = list_take(&revocations->order));) {
        struct revocation_cursor *place = container_of(link, struct revocation_cursor, link);
        if (place->is_entry)
            free(container_of(place, struct entry, place));
        else
            place->head = NULL;
    }
}

static void remove_entry(struct revocations *revocations, struct entry *entry)
{
    hash_table_remove(&revocations->table, &entry->node);
    list_remove(&entry->place.link);
    free(entry);
}

void revocations_sweep(struct revocations *revocations, uint64_t now_ms, size_t budget)
{
    for (; budget > 0; budget--) {
        struct entry *entry = next_entry(&revocations->sweep);
        if (!entry) {
            revocation_cursor_open(&revocations->sweep, revocations);
            return;
        }
        if (entry->revocation.until_ms <= now_ms)
            remove_entry(revocations, entry);
    }
}

struct subject_entries {
    struct entry *entries[REVOCATIONS_PER_SUBJECT];
    size_t count;
};

static void find_entries(const struct revocations *revocations, uint64_t hash, struct text subject,
                         struct subject_entries *found)
{
    found->count = 0;
    for (struct hash_node *node = hash_table_first(&revocations->table, hash); node;
         node = hash_table_next(node)) {
        struct entry *entry = container_of(node, struct entry, node);
        if (text_equals(entry->revocation.subject, subject))
            found->entries[found->count++] = entry;
    }
}

static bool covers(const struct revocation *wider, const struct revocation *other)
{
    return wider->issued_by_us >= other->issued_by_us && wider->until_ms >= other->until_ms;
}

static bool is_replaced(const struct revocation *old, const struct revocation *added,
                        uint64_t now_ms)
{
    return old->until_ms <= now_ms || covers(added, old);
}

/* Returns how many of the subject's entries would stay beside `revocation`. If too many would, it
 * first widens `revocation` to cover the newest of them. */
static size_t make_room(const struct subject_entries *found, struct revocation *revocation,
                        uint64_t now_ms)
{
    const struct revocation *newest = NULL;
    size_t staying = 0;
    for (size_t i = 0; i < found->count; i++) {
        const struct revocation *old = &found->entries[i]->revocation;
        if (is_replaced(old, revocation, now_ms))
            continue;
        staying++;
        if (!newest || old->issued_by_us > newest->issued_by_us)
            newest = old;
    }
    if (staying < REVOCATIONS_PER_SUBJECT)
        return staying;
    revocation->issued_by_us = max_u64(revocation->issued_by_us, newest->issued_by_us);
    revocation->until_ms = max_u64(revocation->until_ms, newest->until_ms);
    return staying - 1;
}

static bool insert(struct revocations *revocations, uint64_t hash,
                   const struct revocation *revocation)
{
    struct entry *entry = malloc(sizeof *entry + revocation->subject.length);
    if (!entry || !hash_table_insert(&revocations->table, &entry->node, hash)) {
        free(entry);
        return false;
    }
    entry->revocation = *revocation;
    entry->revocation.subject = text_copy(entry->subject, revocation->subject);
    entry->place = (struct revocation_cursor){.is_entry = true};
    list_append(&revocations->order, &entry->place.link);
    return true;
}

enum revocation_result revocations_add(struct revocations *revocations,
                                       struct revocation *revocation, uint64_t now_ms)
{
    if (revocation->until_ms <= now_ms)
        return REVOCATION_KNOWN;
    revocations_sweep(revocations, now_ms, SWEPT_PER_ADD);
    uint64_t hash = hash_text(&revocations->key, revocation->subject);
    struct subject_entries found;
    find_entries(revocations, hash, revocation->subject, &found);
    for (size_t i = 0; i < found.count; i++)
        if (covers(&found.entries[i]->revocation, revocation))
            return REVOCATION_KNOWN;

    size_t replaced = found.count - make_room(&found, revocation, now_ms);
    if (revocations->table.count - replaced >= revocations->capacity ||
        !insert(revocations, hash, revocation))
        return REVOCATION_NO_ROOM;
    for (size_t i = 0; i < found.count; i++)
        if (is_replaced(&found.entries[i]->revocation, revocation, now_ms))
            remove_entry(revocations, found.entries[i]);
    return REVOCATION_NEW;
}

bool revocations_refuse(const struct revocations *revocations, struct text subject,
                        uint64_t issued_us, uint64_t now_ms)
{
    if (revocations->table.count == 0)
        return false;
    struct subject_entries found;
    find_entries(revocations, hash_text(&revocations->key, subject), subject, &found);
    for (size_t i = 0; i < found.count; i++) {
        const struct revocation *revocation = &found.entries[i]->revocation;
        if (now_ms < revocation->until_ms && issued_us <= revocation->issued_by_us)
            return true;
    }
    return false;
}
