/* Combines the topic index's answers for several selectors. */
#include "shm/topics/selection.h"

#include "base/model/topic.h"

#include <assert.h>
#include <stdlib.h>

/* The order of selectors. A stem is a topic, or a wildcard without its star. Any total order would
 * do, and this one decides most comparisons without reading the text. */
static int compare_stem(struct text stem, bool is_wildcard, struct text selector)
{
    size_t length = stem.length + is_wildcard;
    if (length != selector.length)
        return length > selector.length ? 1 : -1;
    if (is_wildcard != selector_is_wildcard(selector))
        return is_wildcard ? 1 : -1;
    return memcmp(stem.bytes, selector.bytes, stem.length);
}

static int compare_selectors(const void *a, const void *b)
{
    struct text stem = *(const struct text *)a;
    bool is_wildcard = selector_is_wildcard(stem);
    stem.length -= is_wildcard;
    return compare_stem(stem, is_wildcard, *(const struct text *)b);
}

void selection_sort(struct text *selectors, size_t count)
{
    if (count > 1)
        qsort(selectors, count, sizeof *selectors, compare_selectors);
}

bool selector_is_deep(struct text selector)
{
    if (!selector_is_wildcard(selector))
        return false;
    size_t slashes = 0;
    for (size_t i = 0; i < selector.length; i++)
        slashes += selector.bytes[i] == '/';
    return slashes > TOPIC_PREFIX_DEPTH;
}

static bool has_selector(const struct selection *selection, struct text stem, bool is_wildcard)
{
    size_t low = 0;
    size_t high = selection->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = compare_stem(stem, is_wildcard, selection->selectors[middle]);
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static bool matches_with_patterns(const struct selection *selection, struct text topic)
{
    for (size_t i = 0; i < selection->count; i++)
        if (selection->patterns[i] ? topic_pattern_matches(selection->patterns[i], topic)
                                   : selector_covers(selection->selectors[i], topic))
            return true;
    return false;
}

bool selection_covers(const struct selection *selection, struct text other)
{
    if (selection->patterns)
        return matches_with_patterns(selection, other);
    if (has_selector(selection, other, false))
        return true;
    for (size_t length = 0; length <= other.length; length++) {
        if ((length == 0 || other.bytes[length - 1] == '/') &&
            has_selector(selection, (struct text){other.bytes, length}, true))
            return true;
    }
    return false;
}

/* The range (after, through] in which a merged page is still known to miss no position. */
struct range {
    uint64_t after, through;
    bool backwards;
};

static void shorten(struct range *range, uint64_t resume)
{
    *(range->backwards ? &range->after : &range->through) = resume;
}

/* Merges one selector's positions into the page, and shortens the range if they do not all fit. */
static void merge_page(struct position_page *page, const struct position_page *part,
                       struct range *range)
{
    uint64_t merged[SELECTION_PAGE_POSITIONS];
    size_t count = 0;
    for (size_t i = 0, j = 0; i < page->count || j < part->count;) {
        bool from_page =
            j == part->count ||
            (i < page->count && (page->positions[i] < part->positions[j]) != range->backwards);
        uint64_t position = from_page ? page->positions[i++] : part->positions[j++];
        if (position <= range->after || position > range->through)
            break;
        if (count == 0 || merged[count - 1] != position)
            merged[count++] = position;
        if (count == page->capacity) {
            shorten(range, position - range->backwards);
            break;
        }
    }
    memcpy(page->positions, merged, count * sizeof *merged);
    page->count = count;
}

static enum index_result walk(const struct selection *selection, const struct range whole,
                              struct position_page *page)
{
    assert(page->capacity <= SELECTION_PAGE_POSITIONS);
    struct range range = whole;
    uint64_t positions[SELECTION_PAGE_POSITIONS];
    page->count = 0;
    for (size_t i = 0; i < selection->count && range.after < range.through; i++) {
        /* The first selector's positions need no merging. */
        struct position_page part = {i == 0 ? page->positions : positions,
                                     .capacity = page->capacity};
        enum index_result result =
            (range.backwards ? topic_reader_backwards : topic_reader_forwards)(
                selection->topics, selection->selectors[i], range.after, range.through, &part);
        if (result != INDEX_OK)
            return result;
        if (!part.done)
            shorten(&range, part.resume);
        if (i == 0)
            page->count = part.count;
        else if (part.count > 0 || !part.done)
            merge_page(page, &part, &range);
    }
    page->resume = range.backwards ? range.after : range.through;
    page->done = range.after == whole.after && range.through == whole.through;
    return INDEX_OK;
}

enum index_result selection_forwards(const struct selection *selection, uint64_t after,
                                     uint64_t through, struct position_page *page)
{
    return walk(selection, (struct range){after, through, false}, page);
}

enum index_result selection_backwards(const struct selection *selection, uint64_t after,
                                      uint64_t through, struct position_page *page)
{
    return walk(selection, (struct range){after, through, true}, page);
}

enum index_result selection_deleted_through(const struct selection *selection, uint64_t *out)
{
    *out = UINT64_MAX;
    for (size_t i = 0; *out > 0 && i < selection->count; i++) {
        uint64_t deletion;
        enum index_result result =
            topic_reader_deletion(selection->topics, selection->selectors[i], 0, &deletion);
        if (result != INDEX_OK)
            return result;
        *out = min_u64(*out, deletion);
    }
    return INDEX_OK;
}

enum index_result selection_loss(const struct selection *selection, uint64_t after, bool exact,
                                 struct topic_loss *out)
{
    *out = (struct topic_loss){0};
    for (size_t i = 0; i < selection->count; i++) {
        struct text selector = selection->selectors[i];
        struct topic_loss loss;
        enum index_result result =
            topic_reader_loss(selection->topics, selector, after, exact, &loss);
        if (result != INDEX_OK)
            return result;
        out->evicted = max_u64(out->evicted, loss.evicted);
        out->uncertain = max_u64(out->uncertain, loss.uncertain);
        out->trimmed = max_u64(out->trimmed, loss.trimmed);
        out->erased = max_u64(out->erased, loss.erased);
        out->erased_by = max_u64(out->erased_by, loss.erased_by);
        out->forgotten = max_u64(out->forgotten, loss.forgotten);
        out->first = i == 0 ? loss.first : min_u64(out->first, loss.first);
    }
    return INDEX_OK;
}

static enum selected read_under(const struct selection *selection, const struct log_entry *entry,
                                struct text topic)
{
    static const enum selected by_visibility[] = {
        [TOPIC_READABLE] = SELECTED_READABLE,
        [TOPIC_TRIMMED] = SELECTED_TRIMMED,
        [TOPIC_EVICTED] = SELECTED_EVICTED,
        [TOPIC_ERASED] = SELECTED_ERASED,
    };
    bool surely_matches = topic.length == entry->topics.length && !selection->has_deep_wildcard &&
                          !selection->patterns;
    if (!surely_matches && !selection_covers(selection, topic))
        return SELECTED_NONE;
    const struct read_grants *grants = selection->grants;
    if (read_grants_are_needed(grants, entry) && !(grants && grants->allow(grants, entry, topic)))
        return SELECTED_NONE;
    enum topic_visibility visibility;
    enum index_result result = topic_reader_visibility(selection->topics, topic, entry->position,
                                                       entry->past_eviction, &visibility);
    return result == INDEX_OK ? by_visibility[visibility] : SELECTED_RETRY;
}

enum selected selection_read(const struct selection *selection, uint64_t position,
                             struct log_entry *entry, struct text *topic)
{
    enum log_step step = log_reader_read(selection->log, position, entry);
    if (step != LOG_ENTRY)
        return step == LOG_SKIPPED   ? SELECTED_GONE
               : step == LOG_DAMAGED ? SELECTED_DAMAGED
                                     : SELECTED_RETRY;
    if (entry->is_deletion)
        return SELECTED_DELETION;
    enum selected best = SELECTED_NONE;
    struct text rest = entry->topics;
    for (struct text name; best != SELECTED_READABLE && text_split(&rest, '\n', &name);) {
        enum selected selected = read_under(selection, entry, name);
        if (selected == SELECTED_RETRY)
            return selected;
        if (selected < best) {
            best = selected;
            *topic = name;
        }
    }
    return best;
}
