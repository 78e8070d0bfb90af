/* Searches the B-tree and the Bloom filter of a run.
 *
 * A block holds its items, a 16-bit offset for the end of each, and their 16-bit count. Every item
 * starts with a key and a bound. In a leaf the rest is an entry. In an inner block it is the place
 * of a child, and the key and bound are those of the child's last item. */
#include "shm/topics/run.h"

#include "base/util/varint.h"

struct item {
    struct text key;
    uint64_t bound;
    struct binary_reader rest;
};

static size_t u16_at(const char *bytes)
{
    return (size_t)(uint8_t)bytes[0] | (size_t)(uint8_t)bytes[1] << 8;
}

/* Returns 0 if the block is malformed. */
static size_t item_count(struct text block)
{
    size_t count = block.length >= 2 ? u16_at(block.bytes + block.length - 2) : 0;
    return 2 * count + 2 <= block.length ? count : 0;
}

static inline bool item_at(struct text block, size_t count, size_t index, struct item *out)
{
    size_t items_end = block.length - 2 - 2 * count;
    const char *ends = block.bytes + items_end;
    size_t start = index > 0 ? u16_at(ends + 2 * (index - 1)) : 0;
    size_t end = u16_at(ends + 2 * index);
    if (start > end || end > items_end)
        return false;
    struct binary_reader reader = {.rest = {block.bytes + start, end - start}};
    uint64_t length = varint_read(&reader);
    if (length == 0 || length > min_u64(reader.rest.length, INDEX_KEY_MAX_BYTES))
        return false;
    out->key = (struct text){reader.rest.bytes, length};
    reader.rest = text_skip(reader.rest, length);
    out->bound = varint_read(&reader) - 1; /* so that RUN_LAST_BOUND takes one byte */
    out->rest = reader;
    return !reader.failed;
}

static bool is_after(const struct item *item, struct text key, uint64_t bound)
{
    int order = text_compare(item->key, key);
    return order > 0 || (order == 0 && item->bound > bound);
}

static bool decode_entry(struct item *item, struct run_entry *out)
{
    uint64_t code = varint_read(&item->rest);
    *out = (struct run_entry){.key = item->key, .bound = item->bound};
    out->state = code < VALUE_PRESENT ? (enum value_state)code : VALUE_PRESENT;
    out->value = binary_get_bytes(&item->rest, code < VALUE_PRESENT ? 0 : code - 1);
    out->previous = varint_read(&item->rest);
    out->postings = item->rest.rest;
    return !item->rest.failed && out->value.length <= INDEX_VALUE_MAX_BYTES &&
           out->previous < out->bound;
}

struct place {
    struct text block; /* absent: past the run's last entry */
    size_t index;
    struct item item;
};

/* Finds the first item of place->block that sorts after the key and bound. */
static bool search_block(struct place *place, struct text key, uint64_t bound)
{
    size_t count = item_count(place->block);
    size_t low = 0;
    place->index = count;
    while (low < place->index) {
        size_t middle = (low + place->index) / 2;
        struct item item;
        if (!item_at(place->block, count, middle, &item))
            return false;
        if (is_after(&item, key, bound)) {
            place->index = middle;
            place->item = item;
        } else {
            low = middle + 1;
        }
    }
    if (place->index == count)
        place->block = TEXT_ABSENT;
    return count > 0;
}

static enum index_result search(struct run *run, struct block_cache *cache, struct text key,
                                uint64_t bound, struct place *out)
{
    struct block_ref block = run->info.root;
    for (uint64_t level = min_u64(run->info.height, RUN_MAX_HEIGHT); level > 0; level--) {
        enum index_result result = block_cache_read(cache, &run->file, block, &out->block);
        if (result != INDEX_OK)
            return result;
        if (!search_block(out, key, bound))
            return INDEX_DAMAGED;
        if (!out->block.bytes)
            return level == run->info.height ? INDEX_OK : INDEX_DAMAGED;
        if (level == 1)
            return INDEX_OK;
        block.offset = varint_read(&out->item.rest);
        block.length = varint_read(&out->item.rest);
    }
    return INDEX_DAMAGED;
}

static enum index_result may_contain(struct run *run, struct block_cache *cache, uint64_t hash,
                                     bool *out)
{
    size_t line = run_filter_line(hash, run->info.filter_blocks);
    struct block_ref block = {.length = RUN_FILTER_BLOCK_BYTES + BLOCK_CRC_BYTES};
    block.offset = run->info.filter_offset + line / RUN_FILTER_BLOCK_LINES * block.length;
    struct text content;
    enum index_result result = block_cache_read(cache, &run->file, block, &content);
    if (result != INDEX_OK)
        return result;
    const uint8_t *bits =
        (const uint8_t *)content.bytes + line % RUN_FILTER_BLOCK_LINES * RUN_FILTER_LINE_BYTES;
    unsigned all = 1;
    for (unsigned probe = 0; probe < RUN_FILTER_PROBES; probe++) {
        unsigned bit = run_filter_bit(hash, probe);
        all &= (unsigned)bits[bit / 8] >> bit % 8;
    }
    *out = all;
    return INDEX_OK;
}

enum index_result run_find(struct run *run, struct block_cache *cache, const struct index_key *key,
                           uint64_t bound, struct run_entry *out)
{
    *out = (struct run_entry){0};
    bool is_possible;
    enum index_result result = may_contain(run, cache, key->hash, &is_possible);
    if (result != INDEX_OK || !is_possible)
        return result;
    struct place place;
    result = search(run, cache, key->text, max_u64(bound, 1) - 1, &place);
    if (result != INDEX_OK || !place.block.bytes || !text_equals(place.item.key, key->text))
        return result;
    return decode_entry(&place.item, out) ? INDEX_OK : INDEX_DAMAGED;
}

bool run_entry_postings(const struct run_entry *entry, uint64_t out[RUN_ENTRY_POSTINGS],
                        size_t *count)
{
    struct binary_reader reader = {.rest = entry->postings};
    uint64_t last = entry->previous;
    for (*count = 0; reader.rest.length > 0; (*count)++) {
        uint64_t posting = last + varint_read(&reader);
        if (*count == RUN_ENTRY_POSTINGS || posting <= last || posting > entry->bound)
            return false;
        out[*count] = last = posting;
    }
    return true;
}

enum index_result run_cursor_seek(struct run_cursor *cursor, struct text key, uint64_t bound)
{
    struct place place;
    enum index_result result = search(cursor->run, cursor->cache, key, bound, &place);
    cursor->entry = (struct run_entry){0};
    if (result != INDEX_OK || !place.block.bytes)
        return result;
    buffer_clear(&cursor->leaf);
    buffer_append_text(&cursor->leaf, place.block);
    if (cursor->leaf.failed)
        return INDEX_RETRY;
    cursor->index = place.index;
    struct text leaf = buffer_text(&cursor->leaf);
    bool is_valid = item_at(leaf, item_count(leaf), place.index, &place.item) &&
                    decode_entry(&place.item, &cursor->entry);
    return is_valid ? INDEX_OK : INDEX_DAMAGED;
}

enum index_result run_cursor_next(struct run_cursor *cursor)
{
    struct text leaf = buffer_text(&cursor->leaf);
    size_t count = item_count(leaf);
    if (++cursor->index >= count)
        return run_cursor_seek(cursor, cursor->entry.key, cursor->entry.bound);
    struct item item;
    bool is_valid = item_at(leaf, count, cursor->index, &item) &&
                    is_after(&item, cursor->entry.key, cursor->entry.bound) &&
                    decode_entry(&item, &cursor->entry);
    return is_valid ? INDEX_OK : INDEX_DAMAGED;
}

enum index_result run_cursor_skip_postings(struct run_cursor *cursor)
{
    if (!cursor->entry.key.bytes || cursor->entry.bound == RUN_LAST_BOUND)
        return INDEX_OK;
    /* The entry is often in the same leaf, which saves a search from the root. */
    struct place place = {.block = buffer_text(&cursor->leaf)};
    if (!search_block(&place, cursor->entry.key, RUN_LAST_BOUND - 1))
        return INDEX_DAMAGED;
    if (!place.block.bytes)
        return run_cursor_seek(cursor, cursor->entry.key, RUN_LAST_BOUND - 1);
    cursor->index = place.index;
    return decode_entry(&place.item, &cursor->entry) ? INDEX_OK : INDEX_DAMAGED;
}
