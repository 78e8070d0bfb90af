/* Counts each durable stream's forks, in a key space of the index. A count follows the streams'
 * views, so it falls as a wildcard's deletion reaches the forks slice by slice, and is the same
 * after a restart, after a rebuild and on every node.
 *
 * A deleted stream whose count is 0 gets a ttl that runs out at once. The rules then free its name,
 * as for any other expiry; see broker/rules/durable/delete.c. */
#include "broker/topics/table_internal.h"

#include "base/util/varint.h"

#include <errno.h>

/* A stream is named as for its producers, with an empty producer's id. */
static struct index_key count_key(struct topic_table *table, struct text name, uint64_t generation,
                                  struct hashed_key *out)
{
    struct durable_producer_key bytes;
    return table_hashed_key(table, KEYS_FORKS,
                            durable_producer_key(name, generation, TEXT(""), &bytes), out);
}

static enum index_result load_count(struct topic_table *table, struct text name,
                                    uint64_t generation, uint64_t *out)
{
    struct hashed_key bytes;
    struct index_key key = count_key(table, name, generation, &bytes);
    struct index_value value;
    enum index_result result = index_reader_get(table->index, &key, &value);
    *out = result == INDEX_OK && value.length > 0
               ? varint_read(&(struct binary_reader){.rest = index_value_text(&value)})
               : 0;
    return result;
}

static void store_count(struct topic_table *table, struct text name, uint64_t generation,
                        uint64_t count)
{
    struct hashed_key bytes;
    struct index_key key = count_key(table, name, generation, &bytes);
    char value[VARINT_MAX_BYTES];
    size_t length = count > 0 ? (size_t)(varint_write(value, count) - value) : 0;
    table_set(table, &key, (struct text){value, length});
}

/* If the state itself counts no forks, its record has set the timer. */
static bool waits_for_forks(const struct durable_state *state)
{
    return (state->flags & DURABLE_DELETED) && state->forks > 0;
}

/* The timer must also stop, because a count can rise from 0 again: a fork that keeps its own name
 * is deleted and created anew, and a rebuild may then meet it after its deleted source. */
static void set_timer(struct topic_table *table, struct topic_row *row, uint64_t count)
{
    row->ttl_ms = count == 0 ? 1 : 0;
    row->silent_since_ms = table_steady_ms(table);
}

static void change_count_of_source(struct topic_table *table, const struct durable_state *fork,
                                   bool is_added)
{
    uint64_t before;
    if (fork->source.length == 0 ||
        !table_check(table, load_count(table, fork->source, fork->source_generation, &before)))
        return;
    uint64_t count = is_added ? before + 1 : before - min_u64(before, 1);
    store_count(table, fork->source, fork->source_generation, count);

    /* topic_load could delete the source, and so go up a whole chain of forks in one call. */
    struct durable_view view;
    struct topic source;
    if ((before > 0 && count > 0) ||
        !table_check(table, durable_view_load(table->index, fork->source, &view)) ||
        view.position == 0 || view.state.generation != fork->source_generation ||
        !waits_for_forks(&view.state) || !topic_load_stored(table, fork->source, &source))
        return;
    set_timer(table, &source.row, count);
    topic_store(table, &source);
}

void forks_follow_state(struct topic_table *table, struct topic *topic,
                        const struct durable_state *state)
{
    struct text name = topic->key.text;
    struct durable_view old;
    if (!table_check(table, durable_view_load(table->index, name, &old)))
        return;
    if (old.position == 0 || old.state.generation != state->generation) {
        if (old.position > 0)
            change_count_of_source(table, &old.state, false);
        change_count_of_source(table, state, true);
    }
    uint64_t count;
    if (waits_for_forks(state) &&
        table_check(table, load_count(table, name, state->generation, &count)))
        set_timer(table, &topic->row, count);
}

void forks_follow_deletion(struct topic_table *table, struct text name)
{
    struct durable_view view;
    if (table_check(table, durable_view_load(table->index, name, &view)) && view.position > 0)
        change_count_of_source(table, &view.state, false);
}

int topic_table_forks(struct topic_table *table, struct text name, uint64_t generation,
                      uint64_t *out)
{
    bool is_read =
        table->state == TABLE_READY && load_count(table, name, generation, out) == INDEX_OK;
    return is_read ? 0 : EAGAIN;
}
