/* The supervisor learns of exits through SIGCHLD, and of hangs by reading each worker's loop
 * heartbeat from its stream table. */
#include "broker/workers/supervisor.h"

#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"
#include "broker/topics/topic_table.h"
#include "broker/workers/publish_requests.h"
#include "broker/workers/relay_requests.h"

#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

/* An exit is early if the worker was not ready yet, or had run for less than this. */
#define EARLY_EXIT_MS 2000
#define EARLY_EXITS_WITHOUT_DELAY 2
#define FIRST_DELAY_MS 50
#define LONGEST_DELAY_MS 1000
/* Workers "keep dying" when this many in a row, in one slot, have each lived less than a minute. */
#define SHORT_LIVES_TO_REPORT 3
#define SHORT_LIFE_MS 60000
/* A worker whose channel has broken is usually exiting. Wait this long before killing it, so that
 * its own exit status is reported. */
#define EXIT_GRACE_MS 1000

struct slot {
    struct supervisor *supervisor;
    size_t index;
    struct event *respawn; /* NULL unless this master keeps a worker of its own in the slot */
    unsigned early_exits, short_lives; /* in a row */
    /* While workers keep dying, how long the next one must live to count as a recovery; else 0. */
    uint64_t recovery_ms;

    /* These describe the slot's current worker. */
    uint64_t started_ms;
    uint64_t progress;         /* the last result of read_progress */
    uint64_t stalled_ms;       /* since the progress changed, or since the channel broke */
    const char *channel_error; /* NULL unless the channel has broken */
};

struct supervisor {
    struct event_base *base;
    struct worker_list *workers;
    const struct spawn_arguments *spawn_arguments;
    struct worker_commands *commands;
    struct publisher *publisher;
    worker_changed *changed;
    worker_sent_command *sent_command;
    void *context;
    uint64_t next_serial;
    bool draining;
    enum held_requests held;
    bool has_old_workers; /* that this master has not told to retire yet */
    struct slot slots[MAX_WORKER_SLOTS];
};

bool supervisor_all_ready(const struct supervisor *supervisor)
{
    const struct worker_list *workers = supervisor->workers;
    for (size_t i = 0; i < workers->slot_count; i++)
        if (supervisor->slots[i].respawn && !(workers->in_slot[i] && workers->in_slot[i]->is_ready))
            return false;
    return true;
}

static bool is_held(const struct supervisor *supervisor, uint8_t type)
{
    if (supervisor->held == HELD_ALL)
        return type != MESSAGE_DONE && type != MESSAGE_READY;
    return supervisor->held == HELD_ASKS && type == MESSAGE_ASK;
}

static bool on_message(void *context, uint8_t type, struct text body)
{
    struct worker_process *worker = context;
    struct supervisor *supervisor = worker->supervisor;
    if (is_held(supervisor, type)) {
        channel_defer(worker->channel, type, body);
        return true;
    }
    if (type == MESSAGE_PUBLISH)
        return publish_request_handle(supervisor->publisher, worker, body);
    if (type == MESSAGE_RELAY)
        return relay_request_handle(supervisor->publisher, worker, body);
    if (type == MESSAGE_PRESENCE || type == MESSAGE_COMMAND || type == MESSAGE_ASK)
        return supervisor->sent_command(supervisor->context, worker, type, body);
    if (type == MESSAGE_DONE)
        return worker_commands_handle_done(supervisor->commands, worker, body);
    uint64_t position;
    if (type == MESSAGE_SUSPECT && message_decode_suspect(body, &position)) {
        publisher_check_for_damage(supervisor->publisher, position);
        return true;
    }
    if (type == MESSAGE_INDEX_DAMAGED) {
        topic_table_report_damage(publisher_topics(supervisor->publisher));
        return body.length == 0;
    }
    if (type != MESSAGE_READY || body.length > 0 || worker->is_ready)
        return false;
    worker->is_ready = true;
    logging_debug("worker %d is ready", worker->pid);
    supervisor->changed(supervisor->context, worker, WORKER_READY);
    return true;
}

static void on_broken(void *context, const char *cause)
{
    struct worker_process *worker = context;
    struct slot *slot = &worker->supervisor->slots[worker->slot];
    slot->channel_error = cause;
    slot->stalled_ms = 0;
    worker_process_disconnect(worker);
}

static const struct channel_handlers handlers = {on_message, on_broken};

/* Returns NULL, with errno set, on failure. */
static struct worker_process *start_worker(struct slot *slot)
{
    struct supervisor *supervisor = slot->supervisor;
    struct worker_process *worker =
        worker_process_spawn(supervisor->base, supervisor->spawn_arguments, slot->index,
                             supervisor->next_serial++, &handlers);
    if (!worker)
        return NULL;
    worker->supervisor = supervisor;
    supervisor->workers->in_slot[slot->index] = worker;
    slot->started_ms = clock_monotonic_ms();
    slot->progress = slot->stalled_ms = 0;
    slot->channel_error = NULL;
    worker_commands_send_revocations(supervisor->commands, slot->index,
                                     publisher_revocations(supervisor->publisher));
    supervisor->changed(supervisor->context, worker, WORKER_STARTED);
    return worker;
}

static void respawn_after(struct slot *slot, uint64_t delay_ms)
{
    if (!loop_set_timer(slot->respawn, delay_ms))
        logging_error("cannot schedule a worker's start: out of memory");
}

static void on_respawn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct slot *slot = context;
    if (slot->supervisor->draining)
        return;
    const struct worker_process *worker = start_worker(slot);
    if (worker) {
        logging_info("started worker %d as a replacement", worker->pid);
        return;
    }
    slot->recovery_ms = EARLY_EXIT_MS;
    degradation_report(DEGRADED_WORKERS_DYING, "cannot start a replacement: %m");
    respawn_after(slot, LONGEST_DELAY_MS);
}

static uint64_t respawn_delay_ms(unsigned early_exits)
{
    if (early_exits <= EARLY_EXITS_WITHOUT_DELAY)
        return 0;
    uint64_t doublings = min_u64(early_exits - EARLY_EXITS_WITHOUT_DELAY - 1, 16);
    return min_u64((uint64_t)FIRST_DELAY_MS << doublings, LONGEST_DELAY_MS);
}

static void log_exit(const struct worker_process *worker, int status)
{
    pid_t pid = worker->pid;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        logging_write(worker->was_killed ? LEVEL_DEBUG : LEVEL_WARNING,
                      "worker %d was killed by SIGKILL", pid);
    else if (WIFSIGNALED(status))
        logging_error("worker %d died of signal %d (%s)", pid, WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0)
        logging_error("worker %d exited with status %d", pid, WEXITSTATUS(status));
    else if (worker->is_old)
        logging_info("old worker %d has retired", pid);
    else if (!worker->supervisor->draining)
        logging_warning("worker %d exited", pid);
}

static void count_death(struct slot *slot, pid_t pid, uint64_t lived_ms)
{
    slot->short_lives = lived_ms < SHORT_LIFE_MS ? slot->short_lives + 1 : 0;
    if (slot->short_lives < SHORT_LIVES_TO_REPORT)
        return;
    slot->recovery_ms = EARLY_EXIT_MS + 2 * lived_ms;
    degradation_report(DEGRADED_WORKERS_DYING,
                       "%u in a row ended within a minute; worker %d lasted %" PRIu64 " ms",
                       slot->short_lives, pid, lived_ms);
}

static void check_recovery(struct supervisor *supervisor)
{
    bool is_any_dying = false;
    for (size_t i = 0; i < supervisor->workers->slot_count; i++) {
        struct slot *slot = &supervisor->slots[i];
        const struct worker_process *worker = supervisor->workers->in_slot[i];
        if (worker && worker->is_ready &&
            clock_monotonic_ms() - slot->started_ms >= slot->recovery_ms)
            slot->recovery_ms = 0;
        is_any_dying |= slot->recovery_ms > 0;
    }
    if (!is_any_dying)
        degradation_clear(DEGRADED_WORKERS_DYING);
}

static void handle_exit(struct supervisor *supervisor, struct worker_process *worker, int status)
{
    struct slot *slot = &supervisor->slots[worker->slot];
    log_exit(worker, status);
    uint64_t lived_ms = clock_monotonic_ms() - slot->started_ms;
    bool is_replaced = !supervisor->draining && !worker->is_old;
    if (is_replaced)
        count_death(slot, worker->pid, lived_ms);
    bool is_early = !worker->is_ready || lived_ms < EARLY_EXIT_MS;
    slot->early_exits = is_early ? slot->early_exits + 1 : 0;
    supervisor->workers->in_slot[slot->index] = NULL;

    worker_process_disconnect(worker);
    worker_load_clear_slot(supervisor->spawn_arguments->worker_load, slot->index);
    bool failed = WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL : WEXITSTATUS(status) != 0;
    supervisor->changed(supervisor->context, worker, failed ? WORKER_FAILED : WORKER_EXITED);
    worker_commands_stop_awaiting(supervisor->commands, slot->index);
    worker_process_release(worker);
    if (!is_replaced)
        return;

    uint64_t delay_ms = respawn_delay_ms(slot->early_exits);
    if (delay_ms > 0)
        logging_warning("workers keep dying; the next one starts in %" PRIu64 " ms", delay_ms);
    respawn_after(slot, delay_ms);
}

void supervisor_reap(struct supervisor *supervisor)
{
    const struct worker_list *workers = supervisor->workers;
    int status;
    /* As a container's first process, the master also inherits children that are not workers. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < workers->slot_count; i++)
            if (workers->in_slot[i] && workers->in_slot[i]->pid == pid)
                handle_exit(supervisor, workers->in_slot[i], status);
}

/* Returns a number that changes while the worker makes progress. Normally that is its loop
 * heartbeat. But a new worker reads the whole history before its loop starts, which may take any
 * time, so until it is ready its CPU time is used instead. */
static uint64_t read_progress(const struct worker_process *worker)
{
    clockid_t clock;
    struct timespec used;
    if (!worker->is_ready && clock_getcpuclockid(worker->pid, &clock) == 0 &&
        clock_gettime(clock, &used) == 0)
        return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
    struct loop_heartbeat loop_heartbeat;
    stream_table_read_loop_heartbeat(worker->stream_table, &loop_heartbeat);
    return loop_heartbeat.ticks;
}

static void check_progress(struct slot *slot, struct worker_process *worker, uint64_t interval_ms,
                           uint64_t timeout_ms)
{
    slot->stalled_ms += interval_ms;
    if (slot->channel_error) {
        if (slot->stalled_ms > EXIT_GRACE_MS) {
            logging_warning("the channel to worker %d broke: %s", worker->pid, slot->channel_error);
            worker_process_kill(worker, "is out of reach");
        }
        return;
    }
    uint64_t progress = read_progress(worker);
    if (progress != slot->progress) {
        slot->progress = progress;
        slot->stalled_ms = 0;
    } else if (slot->stalled_ms >= timeout_ms) {
        worker_process_kill(worker, "has stood still for liveness.worker_timeout");
    }
}

void supervisor_check_progress(struct supervisor *supervisor, uint64_t interval_ms,
                               uint64_t timeout_ms)
{
    /* The shutdown has its own deadline, and a worker that is exiting updates no heartbeat. */
    if (supervisor->draining)
        return;
    for (size_t i = 0; i < supervisor->workers->slot_count; i++) {
        struct worker_process *worker = supervisor->workers->in_slot[i];
        if (worker && !worker->was_killed)
            check_progress(&supervisor->slots[i], worker, interval_ms, timeout_ms);
    }
    check_recovery(supervisor);
}

void supervisor_drain(struct supervisor *supervisor)
{
    supervisor->draining = true;
    for (size_t i = 0; i < supervisor->workers->slot_count; i++) {
        const struct worker_process *worker = worker_list_connected(supervisor->workers, i);
        if (worker)
            message_send_empty(worker->channel, MESSAGE_DRAIN);
    }
}

void supervisor_hold_requests(struct supervisor *supervisor, enum held_requests held)
{
    supervisor->held = held;
    for (size_t i = 0; held == HELD_NONE && i < supervisor->workers->slot_count; i++) {
        const struct worker_process *worker = worker_list_connected(supervisor->workers, i);
        if (worker)
            channel_resume_deferred(worker->channel);
    }
}

void supervisor_save(const struct supervisor *supervisor, struct buffer *out)
{
    const struct worker_list *workers = supervisor->workers;
    binary_put_u64(out, supervisor->next_serial);
    for (size_t i = 0; i < workers->slot_count; i++) {
        if (!workers->in_slot[i])
            continue;
        binary_put_u8(out, true);
        worker_process_save(workers->in_slot[i], out);
    }
    binary_put_u8(out, false);
}

bool supervisor_restore(struct supervisor *supervisor, struct binary_reader *in)
{
    struct worker_list *workers = supervisor->workers;
    supervisor->next_serial = binary_get_u64(in);
    while (binary_get_u8(in)) {
        struct worker_process *worker = worker_process_restore(supervisor->base, in, &handlers);
        if (!worker)
            return false;
        worker->supervisor = supervisor;
        supervisor->has_old_workers = true;
        workers->in_slot[worker->slot] = worker;
        workers->slot_count = max_u64(workers->slot_count, worker->slot + 1);
        if (!worker->channel)
            supervisor->slots[worker->slot].channel_error = "it broke before the upgrade";
        supervisor->changed(supervisor->context, worker, WORKER_ADOPTED);
    }
    return !in->failed;
}

void supervisor_retire_old_workers(struct supervisor *supervisor, struct text bundle)
{
    for (size_t i = 0; supervisor->has_old_workers && i < supervisor->workers->slot_count; i++) {
        struct worker_process *worker = worker_list_connected(supervisor->workers, i);
        if (worker && worker->is_old)
            worker_commands_retire(supervisor->commands, worker, bundle);
    }
    supervisor->has_old_workers = false;
}

/* Returns false, with errno set, on failure. */
static bool choose_slots(struct supervisor *supervisor, size_t count)
{
    struct worker_list *workers = supervisor->workers;
    for (size_t i = 0; count > 0 && i < MAX_WORKER_SLOTS; i++) {
        struct slot *slot = &supervisor->slots[i];
        if (workers->in_slot[i])
            continue;
        workers->slot_count = max_u64(workers->slot_count, i + 1);
        slot->respawn = evtimer_new(supervisor->base, on_respawn, slot);
        if (!slot->respawn)
            return false;
        count--;
    }
    return worker_load_reserve(supervisor->spawn_arguments->worker_load, workers->slot_count);
}

static void attach_old_workers(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->workers->slot_count; i++) {
        struct worker_process *worker = worker_list_connected(supervisor->workers, i);
        if (!worker)
            continue;
        worker_process_attach(worker, supervisor->spawn_arguments);
        /* The previous master may not have finished sending them. */
        worker_commands_send_revocations(supervisor->commands, i,
                                         publisher_revocations(supervisor->publisher));
    }
}

bool supervisor_start(struct supervisor *supervisor, size_t count, struct error *error)
{
    if (!choose_slots(supervisor, count))
        return error_set(error, ERROR_UNAVAILABLE, "cannot start a worker: %m");
    attach_old_workers(supervisor);
    for (struct slot *slot = supervisor->slots; slot < supervisor->slots + MAX_WORKER_SLOTS;
         slot++) {
        if (!slot->respawn || start_worker(slot))
            continue;
        /* Exiting would end the old workers' streams. */
        if (!supervisor->has_old_workers)
            return error_set(error, ERROR_UNAVAILABLE, "cannot start a worker: %m");
        respawn_after(slot, LONGEST_DELAY_MS);
    }
    return true;
}

struct supervisor *supervisor_new(struct event_base *base, struct worker_list *workers,
                                  const struct spawn_arguments *spawn_arguments,
                                  struct worker_commands *commands, struct publisher *publisher,
                                  worker_changed *changed, worker_sent_command *sent_command,
                                  void *context)
{
    /* A worker's serial is part of its streams' ids. Serials start at a random number, so that an
     * id from before a restart does not match a new stream. */
    uint32_t first_serial;
    if (!random_fill(&first_serial, sizeof first_serial))
        return NULL;
    struct supervisor *supervisor = malloc(sizeof *supervisor);
    if (!supervisor)
        return NULL;
    *supervisor = (struct supervisor){
        .base = base,
        .workers = workers,
        .spawn_arguments = spawn_arguments,
        .commands = commands,
        .publisher = publisher,
        .changed = changed,
        .sent_command = sent_command,
        .context = context,
        .next_serial = (uint64_t)first_serial + 1,
    };
    for (size_t i = 0; i < MAX_WORKER_SLOTS; i++)
        supervisor->slots[i] = (struct slot){.supervisor = supervisor, .index = i};
    return supervisor;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    for (size_t i = 0; i < supervisor->workers->slot_count; i++) {
        struct worker_process *worker = supervisor->workers->in_slot[i];
        supervisor->workers->in_slot[i] = NULL;
        if (worker && kill(worker->pid, SIGKILL) == 0)
            (void)waitpid(worker->pid, NULL, 0);
        if (worker)
            worker_process_release(worker);
        if (supervisor->slots[i].respawn)
            event_free(supervisor->slots[i].respawn);
    }
    free(supervisor);
}
