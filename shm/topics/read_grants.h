/* What a reader of the history may see beyond the events that need no grant. Only selection_read
 * consults it, and everything that gives events to clients reads them through that function.
 *
 * A NULL pointer stands for a reader without grants. A protocol with rules of its own embeds this
 * struct in a larger one. */
#pragma once

#include "base/config/config.h"
#include "shm/log/reader.h"

struct read_grants {
    /* Called for an entry that needs a grant. `topic` is one of its topics that is selected. */
    bool (*allow)(const struct read_grants *grants, const struct log_entry *entry,
                  struct text topic);
    /* Called when the last reference is released. NULL for grants that are never freed. */
    void (*free)(struct read_grants *grants);
    uint32_t references;
    /* If true, every event needs a grant unless it is marked as public. Otherwise only those that
     * are marked as private do. */
    bool needs_public_mark;
};

static inline bool read_grants_are_needed(const struct read_grants *grants,
                                          const struct log_entry *entry)
{
    return entry->record->is_private ||
           (grants && grants->needs_public_mark && !entry->record->is_public);
}

/* Grants that allow everything. They need not be released. */
struct read_grants *read_grants_all(void);

/* Grants for a reader of `selectors` whose token has the selectors `granted`. They allow an entry
 * under the topics that those cover. Returns false if memory runs out. */
bool read_grants_from_selectors(const struct config_texts *granted, const struct text *selectors,
                                size_t selector_count, struct read_grants **out);

/* Both accept NULL. read_grants_retain returns its argument. */
struct read_grants *read_grants_retain(struct read_grants *grants);
void read_grants_release(struct read_grants *grants);
