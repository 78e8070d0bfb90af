/* Deletes durable streams. A stream keeps its name after its own deletion until it has no forks.
 *
 * Its state counts them: deleting a fork here lowers its source's count, in records that are
 * committed together with the deletion. The `delete` command does not, because it cannot look at
 * all the streams under a wildcard in one turn. So the state's count may be too high, and the
 * topic table's own count corrects it; see broker/topics/forks.c. */
#include "broker/rules/durable/stream.h"

/* Lowers a source's count. A deleted source that has no fork left expires at once, which goes on up
 * the chain. */
static bool release_source(struct run *run, struct text name, uint64_t generation)
{
    struct durable_stream source;
    struct durable_state *state = &source.view.state;
    if (!durable_stream_read(run, name, &source))
        return false;
    if (durable_stream_exists(&source) && state->generation == generation && state->forks > 0) {
        state->forks--;
        struct new_record new = {.record = {.kind = RECORD_SETTINGS, .continues = true}};
        durable_stream_write(run, &source, new, state->flags & DURABLE_DELETED);
    }
    return true;
}

/* The table's count is too high while a wildcard's deletion is under way. It lacks the forks that
 * are not committed, and each of those gives the stream a state that is not committed either. */
static bool correct_fork_count(struct run *run, struct durable_stream *stream)
{
    const struct committed_state *committed = &run->sequencer->state->committed;
    struct durable_state *state = &stream->view.state;
    if (state->forks == 0 ||
        stream->topic.state.settings > log_writer_shared(committed->writer)->committed)
        return true;
    uint64_t forks;
    int errnum = topic_table_forks(committed->table, stream->topic.name, state->generation, &forks);
    if (errnum)
        return run_refuse_unreadable(run, errnum);
    state->forks = min_u64(state->forks, forks);
    return true;
}

/* Forks have copies of their records, so the stream's own are always deleted. While forks live, a
 * new topic without records keeps the name. */
void durable_delete(struct run *run, struct durable_stream *stream)
{
    struct durable_state *state = &stream->view.state;
    if (!correct_fork_count(run, stream))
        return;
    bool keeps_name = state->forks > 0;
    if (!keeps_name && state->source.length > 0 &&
        !release_source(run, state->source, state->source_generation))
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
