/* A merge reads its runs side by side, one key at a time. Only the Bloom filter that it builds
 * grows with their size, up to a limit. */
#include "broker/topics/merge.h"

#include "broker/topics/run_writer.h"

#include <errno.h>

#define CACHE_BYTES (256u << 10)
/* A run is merged once the newer runs together are this many times its size. A higher number writes
 * less, and leaves more runs to search. */
#define SIZE_RATIO 3
/* Smaller runs count as this size, so that they do not form tiers of their own. */
#define SMALL_RUN_BYTES (128u << 10)
/* Beyond this many runs, the newest are merged whatever their sizes. */
#define MANY_RUNS 12

int merge_memtable(struct memtable_ref memtable, size_t keys, struct merge_output *output)
{
    struct run_info before = output->info;
    struct run_writer *writer =
        run_writer_new(output->folder, before.number, &output->hash_key, keys);
    if (!writer)
        return errno;
    for (const struct memtable_entry *entry = memtable_first_after(memtable, TEXT(""));
         entry && !run_writer_has_failed(writer); entry = memtable_next(memtable, entry)) {
        struct text key = memtable_key(entry);
        size_t count;
        const uint64_t *postings = memtable_postings(memtable, entry, &count);
        for (size_t i = 0; i < count; i++)
            run_writer_add_posting(writer, key, postings[i]);
        struct index_value value;
        enum value_state state = memtable_read_value(memtable, entry, &value);
        run_writer_end_key(writer, key, state, index_value_text(&value));
    }
    int errnum = run_writer_finish(writer, &output->info);
    output->info.first_generation = memtable.generation;
    output->info.after = before.after;
    output->info.through = before.through;
    return errnum;
}

struct merge {
    struct merge_input *input;
    struct run_writer *writer;
    struct run runs[INDEX_MAX_RUNS];
    struct run_cursor cursors[INDEX_MAX_RUNS];
    /* Of the present key. */
    struct text key;
    struct key_bytes key_bytes;
    enum value_state state;
    struct index_value value;
    uint64_t last_posting;
};

static bool check(struct merge *merge, enum index_result result)
{
    if (result != INDEX_OK)
        run_writer_fail(merge->writer, result == INDEX_RETRY ? EAGAIN : MERGE_DAMAGED);
    if (merge->input->is_cancelled)
        run_writer_fail(merge->writer, ECANCELED);
    return !run_writer_has_failed(merge->writer);
}

/* Moves to the lowest key that any cursor is at. Returns false if there is none. */
static bool next_key(struct merge *merge)
{
    struct text lowest = TEXT_ABSENT;
    for (size_t i = 0; i < merge->input->count; i++) {
        struct text key = merge->cursors[i].entry.key;
        if (key.bytes && (!lowest.bytes || text_compare(key, lowest) < 0))
            lowest = key;
    }
    merge->key = text_copy(merge->key_bytes.bytes, lowest);
    merge->state = VALUE_UNSET;
    merge->last_posting = 0;
    return lowest.bytes != NULL;
}

static enum index_result copy_entry(struct merge *merge, const struct run_entry *entry)
{
    uint64_t postings[RUN_ENTRY_POSTINGS];
    size_t count;
    if (!run_entry_postings(entry, postings, &count) ||
        (count > 0 && postings[0] <= merge->last_posting))
        return INDEX_DAMAGED;
    struct merge_filter *filter = merge->input->filter;
    for (size_t i = 0; i < count; i++) {
        merge->last_posting = postings[i];
        if (filter->keeps_posting(filter, postings[i]))
            run_writer_add_posting(merge->writer, merge->key, postings[i]);
    }
    if (entry->state != VALUE_UNSET) {
        merge->state = entry->state;
        merge->value.length = text_copy(merge->value.bytes, entry->value).length;
    }
    return INDEX_OK;
}

static void merge_key(struct merge *merge)
{
    for (size_t i = 0; i < merge->input->count; i++) {
        struct run_cursor *cursor = &merge->cursors[i];
        while (text_equals(cursor->entry.key, merge->key))
            if (!check(merge, copy_entry(merge, &cursor->entry)) ||
                !check(merge, run_cursor_next(cursor)))
                return;
    }
    struct merge_filter *filter = merge->input->filter;
    struct text value = index_value_text(&merge->value);
    enum merge_verdict verdict =
        merge->state == VALUE_PRESENT ? filter->judge(filter, merge->key, value) : MERGE_KEEP;
    if (verdict != MERGE_KEEP)
        merge->state = verdict == MERGE_REMOVE ? VALUE_REMOVED : VALUE_UNSET;
    if (merge->state == VALUE_REMOVED && merge->input->has_oldest)
        merge->state = VALUE_UNSET;
    run_writer_end_key(merge->writer, merge->key, merge->state, value);
}

static void merge_all(struct merge *merge, struct block_cache *cache)
{
    size_t count = merge->input->count;
    for (size_t i = 0; i < count; i++) {
        merge->runs[i] = run_from(&merge->input->runs[i]);
        merge->cursors[i] = (struct run_cursor){.run = &merge->runs[i], .cache = cache};
        check(merge, run_cursor_seek(&merge->cursors[i], TEXT(""), 0));
    }
    while (!run_writer_has_failed(merge->writer) && next_key(merge))
        merge_key(merge);
    for (size_t i = 0; i < count; i++) {
        run_file_close(&merge->runs[i].file);
        buffer_free(&merge->cursors[i].leaf);
    }
}

int merge_runs(struct merge_input *input, struct merge_output *output)
{
    uint64_t most_keys = 0;
    for (size_t i = 0; i < input->count; i++)
        most_keys += input->runs[i].keys;
    struct merge merge = {.input = input};
    merge.writer =
        run_writer_new(output->folder, output->info.number, &output->hash_key, most_keys);
    if (!merge.writer)
        return errno;
    struct block_cache *cache = block_cache_new(output->folder, CACHE_BYTES, true);
    if (cache)
        merge_all(&merge, cache);
    else
        run_writer_fail(merge.writer, ENOMEM);
    block_cache_free(cache);

    int errnum = run_writer_finish(merge.writer, &output->info);
    output->info.first_generation = input->runs[0].first_generation;
    output->info.after = input->runs[0].after;
    output->info.through = input->runs[input->count - 1].through;
    return errnum;
}

size_t merge_choose(const struct run_info *runs, size_t count)
{
    size_t chosen = count > MANY_RUNS ? count - MANY_RUNS + SIZE_RATIO : 0;
    uint64_t newer_bytes = 0;
    for (size_t taken = 1; taken <= count; taken++) {
        uint64_t bytes = max_u64(runs[count - taken].bytes, SMALL_RUN_BYTES);
        /* Runs of one tier differ a little in size, hence the margin. */
        if (newer_bytes >= bytes * SIZE_RATIO - bytes / 2)
            chosen = max_u64(chosen, taken);
        newer_bytes += bytes;
    }
    return chosen;
}
