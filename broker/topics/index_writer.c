/* Schedules the index's background work, and publishes each result as a new view.
 *
 * A flush writes the previous memtable to a run without syncing it, so a slow fsync never holds up
 * changes. A save is a flush followed by a sync and a new manifest. Two merges may run at once, so
 * that the small new runs do not pile up behind a long merge of the old ones. */
#include "broker/topics/index_writer.h"

#include "base/os/job_thread.h"
#include "base/util/clock.h"
#include "base/util/random.h"
#include "broker/topics/manifest.h"
#include "broker/topics/memtable_writer.h"
#include "shm/region.h"

#include <stdlib.h>
#include <unistd.h>

#define MERGES 2
#define RETRY_MS 500

/* One kind of background work. At most one of each is under way. */
struct task {
    struct job job;
    struct job_thread *thread;
    struct index_writer *writer;
    bool is_running;
    int errnum;
    uint64_t retry_ms; /* after a failure, the monotonic time of the next attempt */
};

struct flush {
    struct task task;
    bool is_needed; /* the previous memtable is not in a run yet */
    size_t keys;
    struct merge_output output;
};

struct merge_task {
    struct task task;
    struct merge_input input;
    struct merge_output output;
};

struct save {
    struct task task;
    bool is_requested;
    bool is_begun; /* it waits for its flush, or is running */
    struct manifest manifest;
    struct buffer state;
};

struct removal {
    struct task task;
    struct buffer names;
};

struct index_writer {
    struct index_owner owner;
    int folder, fd;
    size_t memtable_bytes;
    struct index_shared *shared;
    struct index_view view;
    struct memtable_writer active;
    uint64_t last_position, last_run_number;
    uint64_t first_merge_ms; /* monotonic; before it, runs are merged only if there are many */
    int flush_errnum;
    bool is_stopping;

    struct manifest saved;
    /* The numbers of runs that have left the view. A file stays while a manifest names it. */
    struct buffer retired;

    struct flush flush;
    struct merge_task merges[MERGES];
    struct save save;
    struct removal removal;
};

static void publish_view(struct index_writer *writer)
{
    struct index_shared *shared = writer->shared;
    atomic_thread_fence(memory_order_release);
    shared->views[(shared->view_version + 1) % 2] = writer->view;
    shared->view_version++;
}

static void start_task(struct task *task, void (*run)(struct job *), void (*done)(struct job *))
{
    task->job = (struct job){.run = run, .done = done};
    task->is_running = true;
    job_thread_submit(task->thread, &task->job);
}

static struct index_writer *end_task(struct task *task)
{
    task->is_running = false;
    task->retry_ms = task->errnum ? clock_monotonic_ms() + RETRY_MS : 0;
    task->writer->owner.wake(task->writer->owner.context);
    return task->writer;
}

static bool may_start(const struct task *task)
{
    return !task->is_running && (task->retry_ms == 0 || clock_monotonic_ms() >= task->retry_ms);
}

static struct merge_output new_output(struct index_writer *writer)
{
    return (struct merge_output){.folder = writer->folder,
                                 .hash_key = writer->shared->hash_key,
                                 .info.number = ++writer->last_run_number};
}

/* Removing files. */

static void run_removal(struct job *job)
{
    struct removal *removal = container_of(job, struct removal, task.job);
    /* A file that stays is removed at the next start. */
    (void)log_files_delete(removal->task.writer->folder, buffer_text(&removal->names));
}

static void on_removed(struct job *job)
{
    end_task(container_of(job, struct task, job));
}

static void remove_retired_runs(struct index_writer *writer)
{
    if (writer->removal.task.is_running)
        return;
    buffer_clear(&writer->removal.names);
    uint64_t *numbers = (uint64_t *)(void *)writer->retired.bytes;
    size_t count = writer->retired.length / sizeof *numbers, kept = 0;
    for (size_t i = 0; i < count; i++) {
        /* After a failed save, the file on disk may be either manifest. */
        if (manifest_names_run(&writer->saved, numbers[i]) ||
            manifest_names_run(&writer->save.manifest, numbers[i])) {
            numbers[kept++] = numbers[i];
        } else {
            log_names_append(&writer->removal.names, run_file_name(numbers[i]));
        }
    }
    writer->retired.length = kept * sizeof *numbers;
    writer->retired.failed = false;
    if (kept < count)
        start_task(&writer->removal.task, run_removal, on_removed);
}

/* Saving. */

static void end_save(struct index_writer *writer, int errnum)
{
    writer->save.is_begun = false;
    writer->save.task.errnum = errnum;
    writer->owner.end_save(writer->owner.context, errnum);
}

static void run_save(struct job *job)
{
    struct save *save = container_of(job, struct save, task.job);
    struct index_writer *writer = save->task.writer;
    save->task.errnum = writer->owner.sync(writer->owner.context);
    if (!save->task.errnum)
        save->task.errnum = manifest_save(writer->folder, &save->manifest,
                                          buffer_text(&save->state), &writer->saved);
}

static void on_saved(struct job *job)
{
    struct index_writer *writer = end_task(container_of(job, struct task, job));
    if (!writer->save.task.errnum)
        writer->saved = writer->save.manifest;
    end_save(writer, writer->save.task.errnum);
    remove_retired_runs(writer);
}

/* Flushing. */

static void run_flush(struct job *job)
{
    struct flush *flush = container_of(job, struct flush, task.job);
    uint64_t generation = flush->output.info.first_generation;
    struct memtable_ref memtable = {&flush->task.writer->shared->memtables[generation % 2],
                                    generation};
    flush->task.errnum = merge_memtable(memtable, flush->keys, &flush->output);
}

static void on_flushed(struct job *job)
{
    struct index_writer *writer = end_task(container_of(job, struct task, job));
    struct flush *flush = &writer->flush;
    struct save *save = &writer->save;
    bool is_for_save = save->is_begun && !save->task.is_running;
    writer->flush_errnum = flush->task.errnum;
    if (flush->task.errnum) {
        if (is_for_save)
            end_save(writer, flush->task.errnum);
        return;
    }
    flush->is_needed = false;
    writer->view.runs[writer->view.run_count++] = flush->output.info;
    publish_view(writer);
    if (is_for_save) {
        save->manifest.runs[save->manifest.run_count++] = flush->output.info;
        start_task(&save->task, run_save, on_saved);
    }
}

static void start_flush(struct index_writer *writer)
{
    struct flush *flush = &writer->flush;
    flush->output = new_output(writer);
    flush->output.info.first_generation = writer->view.generation - 1;
    flush->output.info.after = writer->view.previous_after;
    flush->output.info.through = writer->view.active_after;
    start_task(&flush->task, run_flush, on_flushed);
}

static bool can_rotate(const struct index_writer *writer)
{
    return !writer->flush.is_needed && writer->view.run_count < INDEX_MAX_RUNS;
}

static void start_memtable(struct index_writer *writer, uint64_t generation)
{
    memtable_start(&writer->active, &writer->shared->memtables[generation % 2], generation);
    writer->view.generation = generation;
    writer->view.previous_after = writer->view.active_after;
    writer->view.active_after = writer->last_position;
}

/* Makes the active memtable the previous one, and starts to flush it. */
static void rotate(struct index_writer *writer)
{
    writer->view.has_previous = false;
    publish_view(writer);
    writer->flush.is_needed = true;
    writer->flush.keys = writer->active.keys;
    start_memtable(writer, writer->view.generation + 1);
    writer->view.has_previous = true;
    publish_view(writer);
    start_flush(writer);
}

static void start_save(struct index_writer *writer)
{
    struct save *save = &writer->save;
    buffer_clear(&save->state);
    if (!writer->owner.begin_save(writer->owner.context, &save->state))
        return;
    save->is_requested = false;
    save->is_begun = true;
    if (save->state.failed || !can_rotate(writer)) {
        end_save(writer, writer->flush_errnum ? writer->flush_errnum : ENOMEM);
        return;
    }
    save->manifest = (struct manifest){
        .hash_key = writer->shared->hash_key,
        .generation = writer->view.generation,
        .last_position = writer->last_position,
        .run_count = writer->view.run_count,
    };
    memcpy(save->manifest.runs, writer->view.runs, sizeof writer->view.runs);
    if (writer->active.keys > 0)
        rotate(writer);
    else
        start_task(&save->task, run_save, on_saved);
}

/* Merging. */

static void run_merge(struct job *job)
{
    struct merge_task *merge = container_of(job, struct merge_task, task.job);
    merge->task.errnum = merge_runs(&merge->input, &merge->output);
}

static size_t index_of_run(const struct index_view *view, uint64_t number)
{
    size_t index = 0;
    while (view->runs[index].number != number)
        index++;
    return index;
}

static void replace_runs(struct index_writer *writer, const struct merge_task *merge)
{
    struct index_view *view = &writer->view;
    size_t start = index_of_run(view, merge->input.runs[0].number);
    size_t end = start + merge->input.count;
    for (size_t i = start; i < end; i++)
        buffer_append(&writer->retired, &view->runs[i].number, sizeof view->runs[i].number);
    if (merge->output.info.keys > 0)
        view->runs[start++] = merge->output.info;
    memmove(&view->runs[start], &view->runs[end], (view->run_count - end) * sizeof *view->runs);
    view->run_count -= (uint32_t)(end - start);
    publish_view(writer);
    remove_retired_runs(writer);
}

static void on_merged(struct job *job)
{
    struct merge_task *merge = container_of(job, struct merge_task, task.job);
    struct index_writer *writer = end_task(&merge->task);
    writer->owner.end_merge(writer->owner.context, merge->input.filter, !merge->task.errnum);
    if (!merge->task.errnum)
        replace_runs(writer, merge);
    else if (merge->task.errnum == MERGE_DAMAGED)
        writer->owner.damaged(writer->owner.context);
}

static bool has_many_runs(const struct index_view *view)
{
    return view->run_count > INDEX_MAX_RUNS / 2;
}

/* Only the runs that are newer than those of any running merge can be merged. */
static void start_merge(struct index_writer *writer)
{
    const struct index_view *view = &writer->view;
    struct merge_task *idle = NULL;
    size_t first_free = 0;
    if (!has_many_runs(view) && clock_monotonic_ms() < writer->first_merge_ms)
        return;
    for (struct merge_task *merge = writer->merges; merge < writer->merges + MERGES; merge++) {
        if (merge->task.is_running)
            first_free = max_u64(first_free, index_of_run(view, merge->input.runs[0].number) +
                                                 merge->input.count);
        else if (!may_start(&merge->task))
            return;
        else if (!idle)
            idle = merge;
    }
    size_t count = merge_choose(view->runs + first_free, view->run_count - first_free);
    if (!idle || count == 0 || writer->is_stopping)
        return;
    struct merge_input *input = &idle->input;
    input->count = count;
    input->has_oldest = count == view->run_count;
    input->is_cancelled = false;
    memcpy(input->runs, view->runs + view->run_count - count, count * sizeof *view->runs);
    input->filter = writer->owner.begin_merge(writer->owner.context, input->has_oldest);
    idle->output = new_output(writer);
    if (input->filter)
        start_task(&idle->task, run_merge, on_merged);
}

static void wait_for_merges(struct index_writer *writer, bool cancel)
{
    for (size_t i = 0; i < MERGES; i++)
        writer->merges[i].input.is_cancelled = cancel;
    for (size_t i = 0; i < MERGES; i++)
        if (writer->merges[i].task.thread)
            job_thread_wait(writer->merges[i].task.thread);
}

/* The interface. */

static bool start_thread(struct index_writer *writer, struct task *task, struct event_base *base)
{
    task->writer = writer;
    task->thread = job_thread_new(base);
    return task->thread != NULL;
}

struct index_writer *index_writer_new(struct event_base *base, int folder, size_t memtable_bytes,
                                      const struct index_owner *owner, struct error *error)
{
    struct index_writer *writer = calloc(1, sizeof *writer);
    if (writer) {
        writer->owner = *owner;
        writer->folder = folder;
        writer->memtable_bytes = memtable_bytes;
        writer->shared =
            region_create_single_writer("sse-broker-index", sizeof *writer->shared, &writer->fd);
    }
    if (writer && writer->shared &&
        random_fill(&writer->shared->hash_key, sizeof(struct hash_key)) &&
        start_thread(writer, &writer->flush.task, base) &&
        start_thread(writer, &writer->save.task, base) &&
        start_thread(writer, &writer->merges[0].task, base) &&
        start_thread(writer, &writer->merges[1].task, base)) {
        writer->removal.task = (struct task){.writer = writer, .thread = writer->save.task.thread};
        return writer;
    }
    error_set(error, ERROR_UNAVAILABLE, "cannot create the topic index: %s", strerror(errno));
    index_writer_free(writer);
    return NULL;
}

static void wait_for_all(struct index_writer *writer)
{
    wait_for_merges(writer, true);
    if (writer->flush.task.thread)
        job_thread_wait(writer->flush.task.thread);
    if (writer->save.task.thread)
        job_thread_wait(writer->save.task.thread);
}

void index_writer_free(struct index_writer *writer)
{
    if (!writer)
        return;
    wait_for_all(writer);
    for (size_t i = 0; i < MERGES; i++)
        job_thread_free(writer->merges[i].task.thread);
    job_thread_free(writer->flush.task.thread);
    job_thread_free(writer->save.task.thread);
    if (writer->shared) {
        writer->shared->is_closed = true;
        close(writer->fd);
    }
    region_unmap(writer->shared, sizeof *writer->shared);
    buffer_free(&writer->retired);
    buffer_free(&writer->save.state);
    buffer_free(&writer->removal.names);
    free(writer);
}

/* Makes the index what the manifest says. */
static void start_from(struct index_writer *writer, const struct manifest *manifest)
{
    writer->saved = writer->save.manifest = *manifest;
    writer->last_run_number =
        max_u64(writer->last_run_number, manifest_remove_other_runs(writer->folder, manifest));
    writer->last_position = manifest->last_position;
    writer->flush.is_needed = false;
    writer->flush_errnum = 0;
    buffer_clear(&writer->retired);
    writer->view.has_previous = false;
    writer->view.run_count = (uint32_t)manifest->run_count;
    memcpy(writer->view.runs, manifest->runs, sizeof manifest->runs);
    start_memtable(writer, max_u64(writer->view.generation, manifest->generation) + 1);
    publish_view(writer);
}

int index_writer_load(struct index_writer *writer, struct buffer *state)
{
    struct buffer content = {0};
    struct manifest manifest = {0};
    struct text stored;
    int errnum = manifest_load(writer->folder, &content, &manifest, &stored);
    if (!errnum) {
        buffer_append_text(state, stored);
        writer->shared->hash_key = manifest.hash_key;
        start_from(writer, &manifest);
    }
    buffer_free(&content);
    return state->failed ? ENOMEM : errnum;
}

void index_writer_clear(struct index_writer *writer)
{
    wait_for_all(writer);
    unlinkat(writer->folder, MANIFEST_FILE, 0);
    start_from(writer, &(struct manifest){0});
}

void index_writer_delay_merges(struct index_writer *writer, uint64_t delay_ms)
{
    writer->first_merge_ms = clock_monotonic_ms() + delay_ms;
}

int index_writer_descriptor(const struct index_writer *writer)
{
    return writer->fd;
}

struct index_shared *index_writer_shared(struct index_writer *writer)
{
    return writer->shared;
}

void index_writer_set_rebuilding(struct index_writer *writer, bool is_rebuilding)
{
    writer->view.is_rebuilding = is_rebuilding;
    publish_view(writer);
}

bool index_writer_set(struct index_writer *writer, const struct index_key *key, struct text value)
{
    return memtable_set(&writer->active, key, value);
}

bool index_writer_add_posting(struct index_writer *writer, const struct index_key *key,
                              uint64_t posting)
{
    writer->last_position = posting_position(posting);
    return memtable_add_posting(&writer->active, key, posting);
}

size_t index_writer_backlog(const struct index_writer *writer)
{
    size_t used = writer->active.used - offsetof(struct memtable, arena);
    return used > writer->memtable_bytes ? used - writer->memtable_bytes : 0;
}

void index_writer_make_room(struct index_writer *writer)
{
    if (index_writer_backlog(writer) == 0 || !can_rotate(writer))
        return;
    /* Leave the rotation to a save that is waiting, or the save might never get its turn. */
    if (writer->save.is_requested && !writer->save.is_begun &&
        index_writer_backlog(writer) < writer->memtable_bytes / 4)
        return;
    rotate(writer);
}

int index_writer_flush_error(const struct index_writer *writer)
{
    return writer->flush_errnum;
}

bool index_writer_is_dirty(const struct index_writer *writer)
{
    return writer->active.keys > 0 || writer->retired.length > 0 ||
           writer->view.generation > writer->saved.generation + 1;
}

void index_writer_request_save(struct index_writer *writer)
{
    writer->save.is_requested = true;
}

void index_writer_step(struct index_writer *writer)
{
    /* When the disk is failing, a save fails at once: its owner may be waiting to free space. */
    bool is_stuck = writer->flush_errnum || writer->view.run_count == INDEX_MAX_RUNS;
    if (writer->save.is_requested && !writer->save.is_begun && (can_rotate(writer) || is_stuck))
        start_save(writer);
    if (writer->flush.is_needed && may_start(&writer->flush.task))
        start_flush(writer);
    index_writer_make_room(writer);
    start_merge(writer);
    remove_retired_runs(writer);
}

void index_writer_catch_up(struct index_writer *writer)
{
    job_thread_wait(writer->flush.task.thread);
    for (size_t i = 0; i < MERGES; i++)
        if (writer->merges[i].task.is_running &&
            (has_many_runs(&writer->view) ||
             job_thread_wait_for_result(writer->merges[i].task.thread, 0)))
            job_thread_wait(writer->merges[i].task.thread);
    start_merge(writer);
    if (can_rotate(writer) && index_writer_backlog(writer) > 0)
        rotate(writer);
}

int index_writer_save_now(struct index_writer *writer)
{
    writer->is_stopping = true;
    wait_for_all(writer);
    if (writer->flush.is_needed) {
        start_flush(writer);
        wait_for_all(writer);
    }
    writer->save.task.errnum = ENOMEM;
    start_save(writer);
    wait_for_all(writer);
    writer->is_stopping = false;
    return writer->save.task.errnum;
}
