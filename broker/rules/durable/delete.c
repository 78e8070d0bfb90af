/* Deletes durable streams. A stream counts its living forks, and keeps its name after its own
 * deletion until that count is 0. So whatever deletes a fork lowers its source's count, in records
 * that are committed together with the deletion. */
#include "broker/rules/durable/stream.h"

#include "base/model/topic.h"

#include <stdlib.h>

/* Lowers a source's count. A deleted source that has no fork left expires at once, which goes on up
 * the chain. */
static bool release_source(struct run *run, struct text name, uint64_t generation, uint64_t forks)
{
    struct durable_stream source;
    struct durable_state *state = &source.view.state;
    if (!durable_stream_read(run, name, &source))
        return false;
    if (durable_stream_exists(&source) && state->generation == generation && state->forks > 0) {
        state->forks -= min_u64(state->forks, forks);
        struct new_record new = {.record = {.kind = RECORD_SETTINGS, .continues = true}};
        durable_stream_write(run, &source, new, state->flags & DURABLE_DELETED);
    }
    return true;
}

/* Forks have copies of their records, so the stream's own are always deleted. While forks live, a
 * new topic without records keeps the name. */
void durable_delete(struct run *run, struct durable_stream *stream)
{
    struct durable_state *state = &stream->view.state;
    bool keeps_name = state->forks > 0;
    if (!keeps_name && state->source.length > 0 &&
        !release_source(run, state->source, state->source_generation, 1))
        return;
    struct new_record deletion = {
        .record = {.kind = RECORD_DELETE, .continues = keeps_name, .topics = stream->topic.name}};
    run_append(run, &deletion);
    pending_state_delete(run->sequencer->state, deletion.record.position, stream->topic.name);
    if (!keeps_name)
        return;
    stream->topic.state = (struct topic_state){0};
    state->flags = DURABLE_DELETED;
    state->sequence = TEXT("");
    state->split = (struct split_characters){0};
    durable_stream_write(run, stream, (struct new_record){.record.kind = RECORD_SETTINGS}, false);
}

void durable_expire(struct run *run, struct text name)
{
    struct durable_stream stream;
    if (durable_stream_read(run, name, &stream) && durable_stream_exists(&stream))
        durable_delete(run, &stream);
}

/* The `delete` command
 *
 * It looks at every durable stream under its wildcards in one turn of the master's loop, because
 * afterwards nothing says which of them were forks. durable_streams.max_bytes bounds their number,
 * but the scan also passes the keys of deleted streams until a merge of the index drops them.
 * Each source then gets one record, however many forks it loses.
 *
 * In a cluster only the sources are guarded. That is enough, because any other deletion of a fork
 * changes its source too. */

/* A source that outlives the command, and how many of its forks do not. */
struct source {
    struct hash_node node; /* its hash also depends on the generation */
    struct list link;
    uint64_t generation, forks;
    size_t length;
    char name[];
};

struct fork_search {
    const struct run *run;
    struct text earlier; /* the selectors that have been searched */
    struct hash_table by_name;
    struct list sources;
};

static struct text name_of(const struct hash_node *node)
{
    const struct source *source = container_of(node, struct source, node);
    return (struct text){source->name, source->length};
}

static void free_source(struct hash_node *node)
{
    free(container_of(node, struct source, node));
}

/* Returns NULL if memory runs out. */
static struct source *find_or_add_source(struct fork_search *search, struct text name,
                                         uint64_t generation)
{
    uint64_t hash = hash_text(&search->run->sequencer->state->hash_key, name) + generation;
    struct hash_node *node = hash_table_find(&search->by_name, hash, name, name_of);
    if (node)
        return container_of(node, struct source, node);
    struct source *source = calloc(1, sizeof *source + name.length);
    if (!source || !hash_table_insert(&search->by_name, &source->node, hash)) {
        free(source);
        return NULL;
    }
    source->generation = generation;
    source->length = text_copy(source->name, name).length;
    list_append(&search->sources, &source->link);
    return source;
}

static void count_fork(void *context, struct text name, const struct durable_state *fork)
{
    struct fork_search *search = context;
    /* A fork that several selectors cover counts once. */
    if (any_selector_covers(search->run->operation->topics, fork->source) ||
        (search->earlier.length > 0 && any_selector_covers(search->earlier, name)))
        return;
    struct source *source = find_or_add_source(search, fork->source, fork->source_generation);
    if (source)
        source->forks++;
}

void durable_before_deletion(struct run *run)
{
    struct text selectors = run->operation->topics;
    /* No source outlives this. */
    if (text_equals(selectors, TEXT("*")))
        return;
    struct fork_search search = {run, .earlier = {selectors.bytes, 0}};
    list_init(&search.sources);
    for (struct text rest = selectors, selector; text_split(&rest, '\n', &selector);) {
        pending_state_visit_forks(run->sequencer->state, selector, count_fork, &search);
        search.earlier.length = (size_t)(selector.bytes - selectors.bytes) + selector.length;
    }
    list_for_each (link, &search.sources) {
        const struct source *source = container_of(link, struct source, link);
        release_source(run, name_of(&source->node), source->generation, source->forks);
    }
    hash_table_free(&search.by_name, free_source);
    /* An erasure must not fail for the sake of a count. */
    run->decision->refusal.code = ERROR_NONE;
}
