/* Slices may overlap. A new one replaces the least recently used. */
#include "shm/topics/run_slices.h"

#include "shm/topics/shared_state.h"

#include <stdlib.h>

#define SLICE_KEYS 256
#define SLICE_TEXT_BYTES (14u << 10)

_Static_assert(2 * INDEX_KEY_MAX_BYTES + INDEX_VALUE_MAX_BYTES <= SLICE_TEXT_BYTES,
               "a slice has room for its start and for one key with its value");

/* Holds every key of the runs that sorts after its start, up to its own last key. `bytes` has the
 * start, and then each key followed by its value. */
struct run_slice {
    uint64_t used_at; /* 0: the slice is not valid */
    size_t start_length, count;
    bool is_last; /* the runs have no later key */
    struct slice_item {
        uint16_t offset, key_length, value_length;
    } items[SLICE_KEYS];
    char bytes[SLICE_TEXT_BYTES];
};

void run_slices_forget(struct run_slices *cache)
{
    for (size_t i = 0; i < RUN_SLICES && cache->slices[i]; i++)
        cache->slices[i]->used_at = 0;
}

void run_slices_free(struct run_slices *cache)
{
    for (size_t i = 0; i < RUN_SLICES; i++)
        free(cache->slices[i]);
    *cache = (struct run_slices){0};
}

static struct text start_of(const struct run_slice *slice)
{
    return (struct text){slice->bytes, slice->start_length};
}

static struct text key_at(const struct run_slice *slice, size_t index)
{
    const struct slice_item *item = &slice->items[index];
    return (struct text){slice->bytes + item->offset, item->key_length};
}

/* Whether the slice says which key is the first after `after`. */
static bool covers(const struct run_slice *slice, struct text after)
{
    return slice->used_at > 0 && text_compare(start_of(slice), after) <= 0 &&
           (slice->is_last || text_compare(after, key_at(slice, slice->count - 1)) < 0);
}

static struct run_slice *find_slice(const struct run_slices *cache, struct text after)
{
    for (size_t i = 0; i < RUN_SLICES && cache->slices[i]; i++)
        if (covers(cache->slices[i], after))
            return cache->slices[i];
    return NULL;
}

/* Returns a slice to fill, or NULL if out of memory. */
static struct run_slice *take_slice(struct run_slices *cache)
{
    struct run_slice *oldest = NULL;
    size_t count = 0;
    for (; count < RUN_SLICES && cache->slices[count]; count++)
        if (!oldest || cache->slices[count]->used_at < oldest->used_at)
            oldest = cache->slices[count];
    if (count < RUN_SLICES && (!oldest || oldest->used_at > 0)) {
        cache->slices[count] = malloc(sizeof *oldest);
        if (cache->slices[count])
            oldest = cache->slices[count];
    }
    if (oldest)
        oldest->used_at = 0;
    return oldest;
}

/* `result` is that of the cursor's last move. */
static enum index_result skip_postings(struct run_cursor *run, enum index_result result)
{
    return result == INDEX_OK ? run_cursor_skip_postings(run) : result;
}

static struct text lowest_key(const struct run_cursor *runs, size_t count)
{
    struct text key = TEXT_ABSENT;
    for (size_t i = 0; i < count; i++)
        key = lower_key(key, runs[i].entry.key);
    return key;
}

/* Writes the key's newest value to `to`, and moves every cursor past the key. */
static enum index_result pass_key(struct run_cursor *runs, size_t count, struct text key, char *to,
                                  size_t *length)
{
    enum value_state state = VALUE_UNSET;
    enum index_result result = INDEX_OK;
    for (struct run_cursor *run = runs; run < runs + count && result == INDEX_OK; run++) {
        if (!run->entry.key.bytes || !text_equals(run->entry.key, key))
            continue;
        if (state == VALUE_UNSET) {
            state = run->entry.state;
            *length = text_copy(to, run->entry.value).length;
        }
        result = skip_postings(run, run_cursor_next(run));
    }
    return result;
}

static enum index_result copy_keys(const struct slice_cursor *cursor, struct run_cursor *runs,
                                   size_t wanted, struct run_slice *slice)
{
    size_t used = slice->start_length;
    for (slice->count = 0; slice->count < wanted;) {
        struct text key = lowest_key(runs, cursor->run_count);
        slice->is_last = !key.bytes;
        if (slice->is_last || used + key.length + INDEX_VALUE_MAX_BYTES > sizeof slice->bytes)
            break;
        key = text_copy(slice->bytes + used, key);
        size_t length = 0;
        enum index_result result =
            pass_key(runs, cursor->run_count, key, slice->bytes + used + key.length, &length);
        if (result != INDEX_OK)
            return result;
        slice->items[slice->count++] =
            (struct slice_item){(uint16_t)used, (uint16_t)key.length, (uint16_t)length};
        used += key.length + length;
        if (!text_starts_with(key, cursor->prefix))
            break;
    }
    return INDEX_OK;
}

static enum index_result fill_slice(const struct slice_cursor *cursor, struct text after,
                                    size_t wanted, struct run_slice *slice)
{
    slice->start_length = text_copy(slice->bytes, after).length;
    struct run_cursor runs[INDEX_MAX_RUNS] = {0};
    enum index_result result = INDEX_OK;
    for (size_t i = 0; i < cursor->run_count && result == INDEX_OK; i++) {
        runs[i] = (struct run_cursor){.run = &cursor->runs[i], .cache = cursor->blocks};
        result = skip_postings(&runs[i], run_cursor_seek(&runs[i], after, RUN_LAST_BOUND));
    }
    if (result == INDEX_OK)
        result = copy_keys(cursor, runs, min_u64(max_u64(wanted, 1), SLICE_KEYS), slice);
    for (size_t i = 0; i < cursor->run_count; i++)
        buffer_free(&runs[i].leaf);
    return result;
}

static void move_to(struct slice_cursor *cursor, size_t index)
{
    cursor->index = index;
    cursor->key = cursor->value = TEXT_ABSENT;
    if (index == cursor->slice->count)
        return;
    cursor->key = key_at(cursor->slice, index);
    cursor->value = (struct text){cursor->key.bytes + cursor->key.length,
                                  cursor->slice->items[index].value_length};
}

static size_t count_through(const struct run_slice *slice, struct text key)
{
    size_t low = 0;
    for (size_t high = slice->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (text_compare(key_at(slice, middle), key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

enum index_result slice_cursor_seek(struct slice_cursor *cursor, struct text after, size_t wanted)
{
    cursor->key = cursor->value = TEXT_ABSENT;
    if (cursor->run_count == 0)
        return INDEX_OK;
    /* No key is longer, so the same keys follow the shortened text. */
    after.length = min_u64(after.length, INDEX_KEY_MAX_BYTES);
    struct run_slice *slice = find_slice(cursor->cache, after);
    if (!slice) {
        slice = take_slice(cursor->cache);
        enum index_result result = slice ? fill_slice(cursor, after, wanted, slice) : INDEX_RETRY;
        if (result != INDEX_OK)
            return result;
    }
    slice->used_at = ++cursor->cache->uses;
    cursor->slice = slice;
    move_to(cursor, count_through(slice, after));
    return INDEX_OK;
}

enum index_result slice_cursor_next(struct slice_cursor *cursor, size_t wanted)
{
    if (cursor->index + 1 < cursor->slice->count || cursor->slice->is_last) {
        move_to(cursor, cursor->index + 1);
        return INDEX_OK;
    }
    /* The next slice may replace the one that holds this key. */
    struct key_bytes after;
    return slice_cursor_seek(cursor, text_copy(after.bytes, cursor->key), wanted);
}
