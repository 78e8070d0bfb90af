/* Group commit. With history.sync "always" a written batch waits for the disk before it is
 * committed, and the next batch gathers meanwhile; otherwise syncing trails behind. */
#include "broker/log/group_commit.h"

#include "base/os/logging.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/log/eviction_timer.h"
#include "shm/log/files.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK_MS 250
#define TICKS_A_SYNC 2
#define CONGESTED_BYTES (1u << 20)
#define CONGESTED_WAITERS 8192
#define PROBE_FILE "probe"
#define PROBE_LEAST_BYTES (16u << 10)
#define PROBE_MOST_BYTES (4u << 20)

struct waiter {
    struct completion completion;
    uint64_t position;
    struct error *refusal; /* owned; or NULL */
};

struct store {
    struct log_writer *writer;
    struct store_hooks hooks;
    struct disk *syncer, *janitor;
    struct retention *retention;
    struct event *flush, *tick;
    bool sync_always;

    uint64_t appended;
    int append_error;
    struct buffer waiting; /* struct waiter, for the batch that is gathering */
    struct buffer writing; /* and for the one that is written */
    size_t written_bytes;  /* 0 unless a batch is between its write and its commit */
    uint64_t written_ms;   /* since when, if it waits for the disk; monotonic */
    uint64_t syncing_ms;   /* when `trailing_sync` was submitted; monotonic */

    struct disk_job batch_sync, trailing_sync, probe;
    bool has_unsynced, is_syncing, is_probing;
    unsigned ticks;

    struct error error;  /* ERROR_NONE while writing works */
    int sync_error;      /* a write that succeeds would prove nothing, so none is tried */
    size_t wanted_bytes; /* the size of the write that failed */
};

void completion_succeed(struct completion completion, struct event_id id)
{
    char text[EVENT_ID_BYTES];
    struct outcome outcome = {0};
    if (id.epoch != 0)
        outcome.id = (struct text){text, event_id_format(id, text)};
    if (completion.done)
        completion.done(completion.owner, completion.tag, &outcome);
}

static void note_failure(struct store *store, int error_number)
{
    bool is_news = store->error.code == ERROR_NONE;
    error_set(&store->error, error_number == ENOMEM ? ERROR_UNAVAILABLE : ERROR_STORAGE_FULL,
              "cannot write to history.dir: %s", strerror(error_number));
    if (is_news)
        logging_error("%s; publishing is refused until that passes", store->error.message);
}

static void note_success(struct store *store)
{
    if (store->error.code != ERROR_NONE)
        logging_info("history.dir can be written to again");
    store->error.code = ERROR_NONE;
    store->sync_error = 0;
}

static void answer(struct store *store, const struct waiter *waiter, const struct error *failure)
{
    if (failure || waiter->refusal)
        completion_fail(waiter->completion, failure ? failure : waiter->refusal);
    else
        completion_succeed(waiter->completion, log_writer_id(store->writer, waiter->position));
}

/* A completion may submit again, so the list is taken out of the store first. */
static void answer_all(struct store *store, struct buffer *list, const struct error *failure)
{
    struct buffer taken = *list;
    *list = (struct buffer){0};
    const struct waiter *waiters = (void *)taken.bytes;
    for (size_t i = 0; i < taken.length / sizeof *waiters; i++) {
        answer(store, &waiters[i], failure);
        free(waiters[i].refusal);
    }
    buffer_clear(&taken);
    if (list->bytes)
        buffer_free(&taken);
    else
        *list = taken;
}

static void fail_batches(struct store *store, int error_number)
{
    log_writer_roll_back(store->writer);
    store->appended = log_writer_shared(store->writer)->committed;
    store->append_error = 0;
    store->wanted_bytes = store->written_bytes;
    store->written_bytes = 0;
    note_failure(store, error_number);

    struct error error = store->error;
    struct buffer waiting = store->waiting;
    store->waiting = (struct buffer){0};
    answer_all(store, &store->writing, &error);
    answer_all(store, &waiting, &error);
    buffer_free(&waiting);
}

static void finish_batch(struct store *store, int error_number)
{
    if (!error_number)
        error_number = log_writer_commit(store->writer);
    if (error_number) {
        fail_batches(store, error_number);
    } else {
        note_success(store);
        retention_trim(store->retention, store->written_bytes);
        store->written_bytes = 0;
        store->has_unsynced = true;
        store->hooks.changed(store->hooks.context);
        answer_all(store, &store->writing, NULL);
    }
    store->hooks.settled(store->hooks.context);
}

static void flush(struct store *store)
{
    if (store->written_bytes > 0 || store_is_idle(store))
        return;
    struct buffer spare = store->writing;
    store->writing = store->waiting;
    store->waiting = spare;
    store->written_bytes = log_writer_batch_bytes(store->writer);

    int error_number = store->append_error ? store->append_error : store->sync_error;
    if (!error_number && store->written_bytes == 0) { /* they waited for the batch before */
        answer_all(store, &store->writing, NULL);
        store->hooks.settled(store->hooks.context);
        return;
    }
    if (!error_number)
        error_number = log_writer_write(store->writer);
    if (error_number || !store->sync_always) {
        finish_batch(store, error_number);
        return;
    }
    store->written_ms = clock_monotonic_ms();
    buffer_clear(&store->batch_sync.bytes);
    log_writer_take_unsynced(store->writer, false, &store->batch_sync.bytes);
    disk_submit(store->syncer, &store->batch_sync);
}

static void on_flush(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    flush(context);
}

static int sync_files(struct disk_job *job)
{
    return log_files_sync(job->folder, buffer_text(&job->bytes));
}

static void on_batch_synced(struct disk_job *job)
{
    struct store *store = container_of(job, struct store, batch_sync);
    if (job->error_number)
        store->sync_error = job->error_number;
    finish_batch(store, job->error_number);
    event_active(store->flush, EV_TIMEOUT, 0);
}

static void on_trailing_synced(struct disk_job *job)
{
    struct store *store = container_of(job, struct store, trailing_sync);
    store->is_syncing = false;
    if (job->error_number) {
        store->sync_error = job->error_number;
        note_failure(store, job->error_number);
    }
}

static int write_probe(struct disk_job *job)
{
    int error_number = log_file_replace(job->folder, PROBE_FILE, buffer_text(&job->bytes), true);
    unlinkat(job->folder, PROBE_FILE, 0);
    return error_number;
}

static void prepare_probe(struct store *store)
{
    size_t length = PROBE_LEAST_BYTES + min_u64(store->wanted_bytes, PROBE_MOST_BYTES);
    char *bytes = buffer_reserve(&store->probe.bytes, length);
    if (bytes) {
        memset(bytes, '.', length);
        store->probe.bytes.length = length;
    }
}

static void on_probed(struct disk_job *job)
{
    struct store *store = container_of(job, struct store, probe);
    store->is_probing = false;
    buffer_free(&job->bytes);
    if (!job->error_number)
        note_success(store);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct store *store = context;
    retention_tick(store->retention);
    if (++store->ticks % TICKS_A_SYNC != 0)
        return;
    if (store->has_unsynced && !store->is_syncing) {
        store->has_unsynced = false;
        store->is_syncing = true;
        store->syncing_ms = clock_monotonic_ms();
        buffer_clear(&store->trailing_sync.bytes);
        log_writer_take_unsynced(store->writer, true, &store->trailing_sync.bytes);
        disk_submit(store->syncer, &store->trailing_sync);
    }
    if (store->error.code != ERROR_NONE && !store->is_probing) {
        store->is_probing = true;
        prepare_probe(store);
        disk_submit(store->janitor, &store->probe);
    }
}

/* So that health is true before the first publish. */
static void probe_now(struct store *store)
{
    prepare_probe(store);
    int error_number = write_probe(&store->probe);
    buffer_free(&store->probe.bytes);
    if (error_number)
        note_failure(store, error_number);
}

struct store *store_new(struct event_base *base, struct log_writer *writer, struct disk *janitor,
                        const struct store_hooks *hooks)
{
    struct store *store = malloc(sizeof *store);
    if (!store)
        return NULL;
    int folder = log_writer_folder(writer);
    struct retention_hooks trimming = {hooks->context, hooks->changed, hooks->releasing};
    *store = (struct store){
        .writer = writer,
        .hooks = *hooks,
        .janitor = janitor,
        .syncer = disk_new(base),
        .retention = retention_new(base, writer, janitor, &trimming),
        .flush = evtimer_new(base, on_flush, store),
        .tick = event_new(base, -1, EV_PERSIST, on_tick, store),
        .appended = log_writer_shared(writer)->committed,
        .batch_sync = {.run = sync_files, .done = on_batch_synced, .folder = folder},
        .trailing_sync = {.run = sync_files, .done = on_trailing_synced, .folder = folder},
        .probe = {.run = write_probe, .done = on_probed, .folder = folder},
        .has_unsynced = true, /* what a killed broker left */
    };
    if (!store->syncer || !store->retention || !store->flush || !store->tick ||
        !loop_set_timer(store->tick, TICK_MS)) {
        int error_number = errno;
        store_free(store);
        errno = error_number;
        return NULL;
    }
    probe_now(store);
    return store;
}

void store_configure(struct store *store, const struct config *config)
{
    store->sync_always = config->history.sync_always;
    if (log_writer_trim_due_us(store->writer) == 0 && retention_trim(store->retention, 0))
        store->hooks.changed(store->hooks.context);
}

void store_drain(struct store *store)
{
    do {
        flush(store);
        disk_drain(store->syncer);
    } while (!store_is_idle(store));
}

void store_free(struct store *store)
{
    if (!store)
        return;
    disk_free(store->syncer);
    disk_drain(store->janitor);
    retention_free(store->retention);
    if (store->flush)
        event_free(store->flush);
    if (store->tick)
        event_free(store->tick);
    buffer_free(&store->waiting);
    buffer_free(&store->writing);
    buffer_free(&store->batch_sync.bytes);
    buffer_free(&store->trailing_sync.bytes);
    free(store);
}

static void schedule_flush(struct store *store)
{
    if (store->waiting.length == 0 && log_writer_batch_bytes(store->writer) == 0)
        event_active(store->flush, EV_TIMEOUT, 0);
}

void store_append(struct store *store, struct record *record, struct text name, struct text data)
{
    schedule_flush(store);
    record->position = ++store->appended;
    if (!store->append_error)
        store->append_error = log_writer_append(store->writer, record, name, data);
}

void store_answer(struct store *store, uint64_t position, const struct error *refusal,
                  struct completion completion)
{
    struct waiter waiter = {completion, position, (struct error *)refusal};
    if (position <= log_writer_shared(store->writer)->committed) {
        answer(store, &waiter, NULL);
        return;
    }
    schedule_flush(store);
    if (refusal && (waiter.refusal = malloc(sizeof *refusal)))
        *waiter.refusal = *refusal;
    if (!refusal || waiter.refusal)
        buffer_append(&store->waiting, &waiter, sizeof waiter);
    if (store->waiting.failed || (refusal && !waiter.refusal)) {
        struct error error;
        error_set(&error, ERROR_OUTCOME_UNKNOWN, "out of memory");
        store->waiting.failed = false;
        free(waiter.refusal);
        completion_fail(completion, &error);
    }
} /* NOLINT(clang-analyzer-unix.Malloc): `waiting` owns the refusal now */

bool store_is_congested(const struct store *store)
{
    return log_writer_batch_bytes(store->writer) >= CONGESTED_BYTES ||
           store->waiting.length >= CONGESTED_WAITERS * sizeof(struct waiter);
}

bool store_is_idle(const struct store *store)
{
    return store->appended == log_writer_shared(store->writer)->committed &&
           store->waiting.length == 0;
}

const struct error *store_error(const struct store *store)
{
    return store->error.code == ERROR_NONE ? NULL : &store->error;
}

uint64_t store_waited_ms(const struct store *store)
{
    return store->written_bytes > 0 ? clock_since(clock_monotonic_ms(), store->written_ms) : 0;
}

uint64_t store_syncing_ms(const struct store *store)
{
    return store->is_syncing ? clock_since(clock_monotonic_ms(), store->syncing_ms) : 0;
}
