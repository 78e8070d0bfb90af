/* The lists are doubly linked by 32-bit link numbers, which fall into these ranges:
 *
 *   0                        no link
 *   SUBJECT_HEADS and up     the head of each list of subjects
 *   SELECTOR_HEADS and up    the head of each list of selectors
 *   SLOT_LINKS and up        each slot's link for its first selector
 *   EXTRA_LINKS and up       links for subjects and further selectors, from a pool
 *
 * The struct is mapped, not allocated, so the pages that are never written take no memory. */
#include "worker/stream/lookup.h"

#include "base/util/hash_table.h"
#include "base/util/random.h"
#include "shm/region.h"
#include "shm/streams/table_reader.h"

#include <stdlib.h>

#define LISTS 16384U
#define SUBJECT_HEADS 1U
#define SELECTOR_HEADS (SUBJECT_HEADS + LISTS)
#define SLOT_LINKS (SELECTOR_HEADS + LISTS)
#define EXTRA_LINKS (SLOT_LINKS + STREAM_TABLE_MAX_SLOTS)

struct link {
    uint32_t next, previous;
};

struct extra_link {
    struct link link;
    uint32_t slot;
    uint32_t sibling; /* the stream's next extra link, or the next free one */
};

struct stream_lookup {
    struct hash_key key;
    uint32_t *tracked;

    struct extra_link *pool;
    size_t pool_capacity, pool_used; /* `pool_used` includes the links that were freed again */
    uint32_t first_free;

    uint32_t total_marks;
    uint32_t marks[SUBJECT_HEADS + LISTS]; /* by the link number of a list's head */
    struct link links[EXTRA_LINKS];
    /* Not written for an anonymous stream with one selector. */
    struct slot_extras {
        uint32_t first_link, subject_head;
    } extras[STREAM_TABLE_MAX_SLOTS];
};

struct stream_lookup *stream_lookup_new(void)
{
    struct stream_lookup *lookup = region_map(-1, sizeof *lookup, true);
    if (lookup && random_fill(&lookup->key, sizeof lookup->key))
        return lookup;
    stream_lookup_free(lookup);
    return NULL;
}

void stream_lookup_free(struct stream_lookup *lookup)
{
    if (lookup)
        free(lookup->pool);
    region_unmap(lookup, sizeof *lookup);
}

static uint32_t head_of(const struct stream_lookup *lookup, uint32_t heads, struct text text)
{
    return heads + (uint32_t)(hash_text(&lookup->key, text) % LISTS);
}

static struct extra_link *extra_at(const struct stream_lookup *lookup, uint32_t number)
{
    return &lookup->pool[number - EXTRA_LINKS];
}

static struct link *link_at(struct stream_lookup *lookup, uint32_t number)
{
    return number < EXTRA_LINKS ? &lookup->links[number] : &extra_at(lookup, number)->link;
}

static void link_first(struct stream_lookup *lookup, uint32_t head, uint32_t number)
{
    uint32_t next = lookup->links[head].next;
    *link_at(lookup, number) = (struct link){next, head};
    lookup->links[head].next = number;
    if (next)
        link_at(lookup, next)->previous = number;
}

static void unlink_from_list(struct stream_lookup *lookup, uint32_t number)
{
    struct link link = *link_at(lookup, number);
    link_at(lookup, link.previous)->next = link.next;
    if (link.next)
        link_at(lookup, link.next)->previous = link.previous;
    if (lookup->tracked && *lookup->tracked == number)
        *lookup->tracked = link.next;
}

bool stream_lookup_reserve(struct stream_lookup *lookup, size_t selector_count)
{
    size_t needed = lookup->pool_used + selector_count;
    if (needed <= lookup->pool_capacity)
        return true;
    struct extra_link *pool = reallocarray(lookup->pool, needed * 2, sizeof *pool);
    if (!pool)
        return false;
    lookup->pool = pool;
    lookup->pool_capacity = needed * 2;
    return true;
}

static void add_extra(struct stream_lookup *lookup, uint32_t slot, uint32_t head)
{
    uint32_t number = lookup->first_free;
    if (number)
        lookup->first_free = extra_at(lookup, number)->sibling;
    else
        number = EXTRA_LINKS + (uint32_t)lookup->pool_used++;
    *extra_at(lookup, number) =
        (struct extra_link){.slot = slot, .sibling = lookup->extras[slot].first_link};
    lookup->extras[slot].first_link = number;
    link_first(lookup, head, number);
}

void stream_lookup_add(struct stream_lookup *lookup, uint32_t slot, struct text subject,
                       const struct text *selectors, size_t selector_count)
{
    link_first(lookup, head_of(lookup, SELECTOR_HEADS, selectors[0]), SLOT_LINKS + slot);
    for (size_t i = 1; i < selector_count; i++)
        add_extra(lookup, slot, head_of(lookup, SELECTOR_HEADS, selectors[i]));
    if (subject.bytes) {
        lookup->extras[slot].subject_head = head_of(lookup, SUBJECT_HEADS, subject);
        add_extra(lookup, slot, lookup->extras[slot].subject_head);
    }
}

void stream_lookup_remove(struct stream_lookup *lookup, uint32_t slot)
{
    unlink_from_list(lookup, SLOT_LINKS + slot);
    struct slot_extras *extras = &lookup->extras[slot];
    while (extras->first_link) {
        uint32_t number = extras->first_link;
        unlink_from_list(lookup, number);
        *extras = (struct slot_extras){.first_link = extra_at(lookup, number)->sibling};
        extra_at(lookup, number)->sibling = lookup->first_free;
        lookup->first_free = number;
    }
}

uint32_t stream_lookup_start(const struct stream_lookup *lookup, const struct stream_filter *filter)
{
    uint32_t head = filter->subject.bytes
                        ? head_of(lookup, SUBJECT_HEADS, filter->subject)
                        : head_of(lookup, SELECTOR_HEADS, stream_filter_selector(filter));
    return lookup->links[head].next;
}

bool stream_lookup_next(const struct stream_lookup *lookup, uint32_t *position, uint32_t *slot)
{
    uint32_t number = *position;
    if (number >= EXTRA_LINKS) {
        *slot = extra_at(lookup, number)->slot;
        *position = extra_at(lookup, number)->link.next;
    } else if (number) {
        *slot = number - SLOT_LINKS;
        *position = lookup->links[number].next;
    }
    return number != 0;
}

void stream_lookup_track(struct stream_lookup *lookup, uint32_t *position)
{
    lookup->tracked = position;
}

void stream_lookup_mark_subject(struct stream_lookup *lookup, struct text subject, int change)
{
    lookup->marks[head_of(lookup, SUBJECT_HEADS, subject)] += (uint32_t)change;
    lookup->total_marks += (uint32_t)change;
}

bool stream_lookup_is_marked(const struct stream_lookup *lookup, uint32_t slot)
{
    return lookup->total_marks > 0 && lookup->marks[lookup->extras[slot].subject_head] > 0;
}
