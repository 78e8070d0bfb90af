/* Each operation works on a private copy of the view, and then checks that the copy was still good:
 * that no memtable in it was reused, and that a missing file was not simply merged away. If it was
 * not good, the operation starts again with the new view. */
#include "shm/topics/index_reader.h"

#include "base/util/binary_codec.h"
#include "shm/topics/run_slices.h"

#include <endian.h>
#include <stdlib.h>

#define ATTEMPTS 4
/* How many postings one step of a walk may pass over because they are evicted. */
#define SKIPS_PER_STEP 2048
#define LAST_POSITION (UINT64_MAX / POSTING_LISTS - 1)

struct index_reader {
    const struct index_shared *shared;
    struct block_cache *cache;
    bool is_master, is_rebuilding, found_damage;
    uint64_t view_version;
    /* Newest first. Runs that only repeat the previous memtable are left out. */
    struct memtable_ref memtables[2];
    uint64_t memtable_after[2];
    size_t memtable_count;
    struct run runs[INDEX_MAX_RUNS];
    size_t run_count;
    struct run_slices slices; /* of `runs` */
};

struct index_reader *index_reader_new(const struct index_shared *shared, int folder,
                                      struct index_reader_options options)
{
    struct index_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->shared = shared;
    reader->is_master = options.is_master;
    reader->cache = block_cache_new(folder, options.cache_bytes, options.may_block);
    if (reader->cache)
        return reader;
    free(reader);
    return NULL;
}

void index_reader_close_files(struct index_reader *reader)
{
    for (size_t i = 0; i < reader->run_count; i++)
        run_file_close(&reader->runs[i].file);
}

void index_reader_free(struct index_reader *reader)
{
    if (!reader)
        return;
    index_reader_close_files(reader);
    run_slices_free(&reader->slices);
    block_cache_free(reader->cache);
    free(reader);
}

const struct index_summary *index_reader_summary(const struct index_reader *reader)
{
    return &reader->shared->summary;
}

struct index_key index_reader_key(const struct index_reader *reader, struct text text)
{
    return (struct index_key){text, hash_text(&reader->shared->hash_key, text)};
}

/* Only a hash is stored, so that erasing an event leaves its id in no file. */
struct index_key index_reader_id_key(const struct index_reader *reader, struct text id,
                                     struct key_bytes *out)
{
    uint64_t hash = htole64(hash_text(&reader->shared->hash_key, text_trim(id)));
    out->bytes[0] = KEYS_PUBLISHER_ID;
    memcpy(out->bytes + 1, &hash, sizeof hash);
    return index_reader_key(reader, (struct text){out->bytes, 1 + sizeof hash});
}

static void adopt_runs(struct index_reader *reader, const struct index_view *view)
{
    struct run runs[INDEX_MAX_RUNS];
    size_t count = 0;
    for (size_t i = view->run_count; i-- > 0;)
        if (view->runs[i].first_generation < view->generation - view->has_previous)
            runs[count++] = run_from(&view->runs[i]);
    size_t kept = 0;
    for (struct run *old = reader->runs; old < reader->runs + reader->run_count; old++) {
        size_t i = 0;
        while (i < count && runs[i].info.number != old->info.number)
            i++;
        kept += i < count;
        if (i < count)
            runs[i].file = old->file;
        else
            run_file_close(&old->file);
    }
    if (kept != count || kept != reader->run_count)
        run_slices_forget(&reader->slices);
    memcpy(reader->runs, runs, count * sizeof *runs);
    reader->run_count = count;
}

static void adopt_view(struct index_reader *reader)
{
    const struct index_shared *shared = reader->shared;
    struct index_view view;
    do {
        reader->view_version = shared->view_version;
        view = shared->views[reader->view_version % 2];
        atomic_thread_fence(memory_order_acquire);
    } while (shared->view_version != reader->view_version);

    reader->is_rebuilding = view.is_rebuilding && !reader->is_master;
    reader->memtable_count = view.has_previous ? 2 : 1;
    for (size_t age = 0; age < reader->memtable_count; age++) {
        uint64_t generation = view.generation - age;
        reader->memtables[age] =
            (struct memtable_ref){&shared->memtables[generation % 2], generation};
        reader->memtable_after[age] = age == 0 ? view.active_after : view.previous_after;
    }
    adopt_runs(reader, &view);
}

enum index_result index_reader_refresh(struct index_reader *reader)
{
    if (reader->shared->view_version != reader->view_version)
        adopt_view(reader);
    return reader->is_rebuilding ? INDEX_RETRY : INDEX_OK;
}

static bool view_was_good(struct index_reader *reader, enum index_result result)
{
    for (size_t i = 0; i < reader->memtable_count; i++)
        if (!memtable_is_current(reader->memtables[i]))
            return false;
    if (result != INDEX_DAMAGED)
        return true;
    if (reader->shared->view_version != reader->view_version || reader->shared->is_closed)
        return false;
    reader->found_damage = true;
    return true;
}

bool index_reader_take_damage(struct index_reader *reader)
{
    bool found_damage = reader->found_damage;
    reader->found_damage = false;
    return found_damage;
}

static enum index_result get(struct index_reader *reader, const struct index_key *key,
                             struct index_value *out)
{
    for (size_t i = 0; i < reader->memtable_count; i++) {
        const struct memtable_entry *entry = memtable_find(reader->memtables[i], key);
        if (entry && memtable_read_value(reader->memtables[i], entry, out) != VALUE_UNSET)
            return INDEX_OK;
    }
    out->length = 0;
    for (size_t i = 0; i < reader->run_count; i++) {
        struct run_entry entry;
        enum index_result result =
            run_find(&reader->runs[i], reader->cache, key, RUN_LAST_BOUND, &entry);
        if (result != INDEX_OK)
            return result;
        if (entry.state != VALUE_UNSET) {
            out->length = text_copy(out->bytes, entry.value).length;
            break;
        }
    }
    return INDEX_OK;
}

enum index_result index_reader_get(struct index_reader *reader, const struct index_key *key,
                                   struct index_value *out)
{
    for (int i = 0; i < ATTEMPTS && index_reader_refresh(reader) == INDEX_OK; i++) {
        enum index_result result = get(reader, key, out);
        if (view_was_good(reader, result))
            return result;
    }
    return INDEX_RETRY;
}

/* One step of a walk. The range (after, through] shrinks as positions are passed, so a position
 * that both a run and a memtable hold is given once. */
struct walk {
    const struct index_key *key;
    const struct index_summary *summary;
    uint64_t after, through;
    bool backwards;
    size_t skipped;
    struct position_page *page;
};

static bool step_is_full(const struct walk *walk)
{
    return walk->page->count == walk->page->capacity || walk->skipped >= SKIPS_PER_STEP;
}

static bool wants_more(const struct walk *walk)
{
    return walk->after < walk->through && !step_is_full(walk);
}

/* How many of the postings have a position up to `position`. */
static size_t count_through(const uint64_t *postings, size_t count, uint64_t position)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (posting_position(postings[middle]) <= position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static void take_postings(struct walk *walk, const uint64_t *postings, size_t count)
{
    size_t end = count_through(postings, count, walk->through);
    size_t start = count_through(postings, end, walk->after);
    while (start < end && !step_is_full(walk)) {
        uint64_t posting = walk->backwards ? postings[--end] : postings[start++];
        uint64_t position = posting_position(posting);
        if (position > walk->summary->gone_through[posting_list(posting)])
            walk->page->positions[walk->page->count++] = position;
        else
            walk->skipped++;
        if (walk->backwards)
            walk->through = position - 1;
        else
            walk->after = position;
    }
}

static void walk_memtable(struct walk *walk, const struct index_reader *reader, size_t age)
{
    if (walk->through <= reader->memtable_after[age] ||
        (age > 0 && walk->after >= reader->memtable_after[0]))
        return;
    const struct memtable_entry *entry = memtable_find(reader->memtables[age], walk->key);
    size_t count = 0;
    const uint64_t *postings =
        entry ? memtable_postings(reader->memtables[age], entry, &count) : NULL;
    if (postings)
        take_postings(walk, postings, count);
}

static enum index_result walk_run(struct walk *walk, struct index_reader *reader, struct run *run)
{
    uint64_t through =
        min_u64(run->info.through, reader->memtable_after[reader->memtable_count - 1]);
    uint64_t bound =
        walk->backwards ? posting_of(walk->through + 1, 0) : posting_of(walk->after + 1, 0);
    while (wants_more(walk) && walk->after < through && walk->through > run->info.after) {
        struct run_entry entry;
        enum index_result result = run_find(run, reader->cache, walk->key, bound, &entry);
        if (result != INDEX_OK || !entry.key.bytes)
            return result;
        uint64_t postings[RUN_ENTRY_POSTINGS];
        size_t count;
        if (!run_entry_postings(&entry, postings, &count) || entry.previous >= bound)
            return INDEX_DAMAGED;
        take_postings(walk, postings, count);
        if (walk->backwards ? posting_position(entry.previous) <= walk->after
                            : posting_position(entry.bound) >= walk->through)
            break;
        bound = walk->backwards ? entry.previous : entry.bound + 1;
    }
    return INDEX_OK;
}

static enum index_result walk_layers(struct walk *walk, struct index_reader *reader)
{
    size_t layers = reader->memtable_count + reader->run_count;
    for (size_t i = 0; i < layers && wants_more(walk); i++) {
        size_t age = walk->backwards ? i : layers - 1 - i;
        if (age < reader->memtable_count) {
            walk_memtable(walk, reader, age);
            continue;
        }
        enum index_result result =
            walk_run(walk, reader, &reader->runs[age - reader->memtable_count]);
        if (result != INDEX_OK)
            return result;
    }
    return INDEX_OK;
}

enum index_result index_reader_walk(struct index_reader *reader, const struct index_key *key,
                                    uint64_t after, uint64_t through, bool backwards,
                                    struct position_page *page)
{
    const struct index_summary *summary = &reader->shared->summary;
    for (int i = 0; i < ATTEMPTS && index_reader_refresh(reader) == INDEX_OK; i++) {
        struct walk walk = {
            .key = key,
            .summary = summary,
            .after = max_u64(after, summary->all_gone_through),
            .through = min_u64(through, LAST_POSITION),
            .backwards = backwards,
            .page = page,
        };
        page->count = 0;
        enum index_result result = walk_layers(&walk, reader);
        page->done = walk.after >= walk.through || !step_is_full(&walk);
        if (backwards)
            page->resume = page->done ? after : walk.through;
        else
            page->resume = page->done ? max_u64(after, through) : walk.after;
        if (view_was_good(reader, result))
            return result;
    }
    return INDEX_RETRY;
}

/* A scan's place in each memtable, and in the runs. */
struct scan {
    const struct memtable_entry *entries[2];
    struct slice_cursor runs;
};

static struct text lowest_key(const struct index_reader *reader, const struct scan *scan)
{
    struct text key = scan->runs.key;
    for (size_t i = 0; i < reader->memtable_count; i++)
        if (scan->entries[i])
            key = lower_key(key, memtable_key(scan->entries[i]));
    return key;
}

/* Reads the key's newest value, and moves every cursor past the key. The scan will look at no more
 * than `wanted` further keys. */
static enum index_result pass_key(const struct index_reader *reader, struct scan *scan,
                                  struct text key, size_t wanted, struct index_value *value)
{
    enum value_state state = VALUE_UNSET;
    value->length = 0;
    for (size_t i = 0; i < reader->memtable_count; i++) {
        if (!scan->entries[i] || !text_equals(memtable_key(scan->entries[i]), key))
            continue;
        if (state == VALUE_UNSET)
            state = memtable_read_value(reader->memtables[i], scan->entries[i], value);
        scan->entries[i] = memtable_next(reader->memtables[i], scan->entries[i]);
    }
    if (!scan->runs.key.bytes || !text_equals(scan->runs.key, key))
        return INDEX_OK;
    if (state == VALUE_UNSET)
        value->length = text_copy(value->bytes, scan->runs.value).length;
    return slice_cursor_next(&scan->runs, wanted);
}

static enum index_result scan_keys(struct index_reader *reader, struct text prefix,
                                   struct text after, size_t limit, struct buffer *out, bool *done)
{
    struct scan scan = {
        .runs = {&reader->slices, reader->cache, reader->runs, reader->run_count, .prefix = prefix},
    };
    for (size_t i = 0; i < reader->memtable_count; i++)
        scan.entries[i] = memtable_first_after(reader->memtables[i], after);
    /* One key beyond the limit tells whether the scan is done. */
    enum index_result result = slice_cursor_seek(&scan.runs, after, limit + 1);
    for (; result == INDEX_OK; limit--) {
        struct text key = lowest_key(reader, &scan);
        *done = !key.bytes || !text_starts_with(key, prefix);
        if (*done || limit == 0)
            break;
        struct key_bytes copy;
        struct index_value value;
        key = text_copy(copy.bytes, key);
        result = pass_key(reader, &scan, key, limit, &value);
        binary_put_text(out, key);
        binary_put_text(out, index_value_text(&value));
    }
    return out->failed ? INDEX_RETRY : result;
}

/* Returns a text that sorts before `prefix`, with no possible key between the two. */
static struct text just_before(struct text prefix, struct key_bytes *out)
{
    memset(out->bytes, 0xff, sizeof out->bytes);
    text_copy(out->bytes, prefix);
    out->bytes[prefix.length - 1]--;
    return (struct text){out->bytes, sizeof out->bytes};
}

enum index_result index_reader_scan(struct index_reader *reader, struct text prefix,
                                    struct text after, size_t limit, struct buffer *out, bool *done)
{
    struct key_bytes start;
    /* No key is this long or has a prefix that ends with a zero byte. */
    bool is_impossible = prefix.length >= sizeof start.bytes ||
                         (prefix.length > 0 && prefix.bytes[prefix.length - 1] == 0);
    buffer_clear(out);
    *done = is_impossible;
    if (is_impossible)
        return INDEX_OK;
    if (text_compare(after, prefix) < 0)
        after = just_before(prefix, &start);
    for (int i = 0; i < ATTEMPTS && index_reader_refresh(reader) == INDEX_OK; i++) {
        buffer_clear(out);
        enum index_result result = scan_keys(reader, prefix, after, limit, out, done);
        if (view_was_good(reader, result))
            return result;
    }
    return INDEX_RETRY;
}
