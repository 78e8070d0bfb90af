/* Counts references to grants, and implements the grants that are lists of selectors. */
#include "shm/topics/read_grants.h"

#include "base/model/topic.h"
#include "base/util/list.h"

#include <stdlib.h>

struct selector_grants {
    struct read_grants base;
    struct buffer selectors; /* each follows an LF */
};

static bool allow_all(const struct read_grants *grants, const struct log_entry *entry,
                      struct text topic)
{
    (void)grants, (void)entry, (void)topic;
    return true;
}

struct read_grants *read_grants_all(void)
{
    static struct read_grants all = {.allow = allow_all};
    return &all;
}

static bool allow_covered(const struct read_grants *grants, const struct log_entry *entry,
                          struct text topic)
{
    (void)entry;
    const struct selector_grants *list = container_of(grants, struct selector_grants, base);
    return any_selector_covers(buffer_text(&list->selectors), topic);
}

static void free_list(struct read_grants *grants)
{
    struct selector_grants *list = container_of(grants, struct selector_grants, base);
    buffer_free(&list->selectors);
    free(list);
}

static bool overlaps(struct text grant, const struct text *selectors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (selector_covers(grant, selectors[i]) || selector_covers(selectors[i], grant))
            return true;
    return false;
}

/* Nearly every reader has a grant for all of its selectors or for none, and needs no memory. */
bool read_grants_from_selectors(const struct config_texts *granted, const struct text *selectors,
                                size_t selector_count, struct read_grants **out)
{
    size_t covered = 0;
    while (covered < selector_count && config_texts_cover(*granted, selectors[covered]))
        covered++;
    *out = covered == selector_count ? read_grants_all() : NULL;
    struct buffer kept = {0};
    for (size_t i = 0; !*out && i < granted->count; i++)
        if (overlaps(granted->items[i], selectors, selector_count))
            buffer_printf(&kept, "\n%.*s", TEXT_FORMAT(granted->items[i]));
    if (kept.length == 0 && !kept.failed)
        return true;
    struct selector_grants *list = kept.failed ? NULL : malloc(sizeof *list);
    if (!list) {
        buffer_free(&kept);
        return false;
    }
    *list = (struct selector_grants){{allow_covered, free_list, .references = 1}, kept};
    *out = &list->base;
    return true;
}

struct read_grants *read_grants_retain(struct read_grants *grants)
{
    if (grants && grants->free)
        grants->references++;
    return grants;
}

void read_grants_release(struct read_grants *grants)
{
    if (grants && grants->free && --grants->references == 0)
        grants->free(grants);
}
