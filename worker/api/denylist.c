/* A hash table of revocations by subject. A subject has several entries when a newer revocation
 * expires before an older one. */
#include "worker/api/denylist.h"

#include "base/util/list.h"
#include "base/util/random.h"

#include <stdlib.h>

struct denylist_entry {
    struct hash_node node;
    uint64_t issued_by, until_ms;
    size_t subject_length;
    char subject[];
};

static struct denylist_entry *entry_of(struct hash_node *node)
{
    return container_of(node, struct denylist_entry, node);
}

static bool has_subject(const struct denylist_entry *entry, struct text subject)
{
    return text_equals((struct text){entry->subject, entry->subject_length}, subject);
}

static void release(struct hash_node *node)
{
    free(entry_of(node));
}

bool denylist_init(struct denylist *list)
{
    *list = (struct denylist){0};
    return random_fill(&list->key, sizeof list->key);
}

void denylist_free(struct denylist *list)
{
    hash_table_free(&list->table, release);
}

static bool keep_unexpired(struct hash_node *node, void *now_ms)
{
    if (entry_of(node)->until_ms > *(const uint64_t *)now_ms)
        return true;
    release(node);
    return false;
}

bool denylist_add(struct denylist *list, struct text subject, uint64_t issued_by, uint64_t until_ms,
                  uint64_t now_ms)
{
    if (list->table.count >= list->sweep_at) {
        hash_table_filter(&list->table, keep_unexpired, &now_ms);
        list->sweep_at = list->table.count * 2 + 64;
    }
    uint64_t hash = hash_text(&list->key, subject);
    for (struct hash_node *node = hash_table_first(&list->table, hash); node;
         node = hash_table_next(node)) {
        struct denylist_entry *old = entry_of(node);
        if (!has_subject(old, subject))
            continue;
        if (old->issued_by >= issued_by && old->until_ms >= until_ms)
            return true;
        if (old->issued_by <= issued_by && old->until_ms <= until_ms) {
            old->issued_by = issued_by;
            old->until_ms = until_ms;
            return true;
        }
    }

    struct denylist_entry *entry = malloc(sizeof *entry + subject.length);
    if (!entry)
        return false;
    entry->issued_by = issued_by;
    entry->until_ms = until_ms;
    entry->subject_length = subject.length;
    text_copy(entry->subject, subject);
    if (hash_table_insert(&list->table, &entry->node, hash))
        return true;
    free(entry);
    return false;
}

bool denylist_refuses(const struct denylist *list, struct text subject, uint64_t issued,
                      uint64_t now_ms)
{
    if (list->table.count == 0)
        return false;
    for (struct hash_node *node = hash_table_first(&list->table, hash_text(&list->key, subject));
         node; node = hash_table_next(node)) {
        const struct denylist_entry *entry = entry_of(node);
        if (now_ms < entry->until_ms && issued <= entry->issued_by && has_subject(entry, subject))
            return true;
    }
    return false;
}
