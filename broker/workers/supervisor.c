#include "broker/workers/supervisor.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"

#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

/* A worker that dies younger than this is a strike against its seat. */
#define SHORT_LIFE_MS 2000
#define FREE_STRIKES 2
#define FIRST_DELAY_MS 50
#define LONGEST_DELAY_MS 1000
/* A worker without a channel is on its way out. Let it report its own exit status. */
#define EXIT_GRACE_MS 1000

struct worker_slot {
    struct supervisor *supervisor;
    struct child *child; /* NULL while empty */
    struct event *respawn;
    unsigned strikes;

    /* Of the present worker: */
    uint64_t started_ms;
    uint64_t progress; /* as last seen */
    uint64_t still_ms; /* for how long that has not changed */
    const char *fault; /* why its channel broke, or NULL */
    bool killed;
};

struct supervisor {
    struct event_base *base;
    const struct child_kit *kit;
    struct supervisor_hooks hooks;
    uint64_t next_serial;
    bool was_all_ready, draining;
    struct worker_slot worker_slots[];
};

size_t supervisor_worker_slots(const struct supervisor *supervisor)
{
    return supervisor->kit->worker_slots;
}

struct child *supervisor_child(const struct supervisor *supervisor, size_t worker_slot)
{
    return supervisor->worker_slots[worker_slot].child;
}

bool supervisor_is_empty(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor_worker_slots(supervisor); i++)
        if (supervisor->worker_slots[i].child)
            return false;
    return true;
}

static void note_ready(struct supervisor *supervisor, struct child *child)
{
    child->is_ready = true;
    logging_debug("worker %d is ready", child->pid);
    if (supervisor->was_all_ready || supervisor->draining)
        return;
    for (size_t i = 0; i < supervisor_worker_slots(supervisor); i++)
        if (!supervisor->worker_slots[i].child || !supervisor->worker_slots[i].child->is_ready)
            return;
    supervisor->was_all_ready = true;
    supervisor->hooks.all_ready(supervisor->hooks.context);
}

static bool on_message(void *context, uint8_t type, struct text body)
{
    struct child *child = context;
    struct supervisor *supervisor = child->supervisor;
    if (type != MESSAGE_READY)
        return supervisor->hooks.message(supervisor->hooks.context, child, type, body);
    if (body.length > 0 || child->is_ready)
        return false;
    note_ready(supervisor, child);
    return true;
}

static void on_broken(void *context, const char *cause)
{
    struct child *child = context;
    struct worker_slot *worker_slot = &child->supervisor->worker_slots[child->worker_slot];
    worker_slot->fault = cause;
    worker_slot->still_ms = 0;
    child_hang_up(child);
}

static bool fill(struct worker_slot *worker_slot)
{
    static const struct channel_handlers handlers = {on_message, on_broken};
    struct supervisor *supervisor = worker_slot->supervisor;
    struct child *child = child_spawn(supervisor->base, supervisor->kit,
                                      (size_t)(worker_slot - supervisor->worker_slots),
                                      supervisor->next_serial++, &handlers);
    if (!child)
        return false;
    child->supervisor = supervisor;
    *worker_slot = (struct worker_slot){.supervisor = supervisor,
                                        .child = child,
                                        .respawn = worker_slot->respawn,
                                        .strikes = worker_slot->strikes,
                                        .started_ms = clock_monotonic_ms()};
    supervisor->hooks.started(supervisor->hooks.context, child);
    return true;
}

static void fill_later(struct worker_slot *worker_slot, uint64_t delay_ms)
{
    if (!loop_set_timer(worker_slot->respawn, delay_ms))
        logging_error("cannot schedule a worker's start: out of memory");
}

static void on_respawn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker_slot *worker_slot = context;
    if (worker_slot->supervisor->draining)
        return;
    if (fill(worker_slot)) {
        logging_info("started worker %d as a replacement", worker_slot->child->pid);
        return;
    }
    logging_error("cannot start a worker: %m; trying again in %d ms", LONGEST_DELAY_MS);
    fill_later(worker_slot, LONGEST_DELAY_MS);
}

static uint64_t respawn_delay_ms(unsigned strikes)
{
    if (strikes <= FREE_STRIKES)
        return 0;
    uint64_t doublings = min_u64(strikes - FREE_STRIKES - 1, 16);
    return min_u64((uint64_t)FIRST_DELAY_MS << doublings, LONGEST_DELAY_MS);
}

static void report_exit(const struct worker_slot *worker_slot, int status)
{
    pid_t pid = worker_slot->child->pid;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        logging_write(worker_slot->killed ? LEVEL_DEBUG : LEVEL_WARNING,
                      "worker %d was killed by SIGKILL", pid);
    else if (WIFSIGNALED(status))
        logging_error("worker %d died of signal %d (%s)", pid, WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0)
        logging_error("worker %d exited with status %d", pid, WEXITSTATUS(status));
    else if (!worker_slot->supervisor->draining)
        logging_warning("worker %d exited", pid);
}

static void vacate(struct worker_slot *worker_slot, int status)
{
    struct supervisor *supervisor = worker_slot->supervisor;
    struct child *child = worker_slot->child;
    report_exit(worker_slot, status);
    bool died_young =
        !child->is_ready || clock_monotonic_ms() - worker_slot->started_ms < SHORT_LIFE_MS;
    worker_slot->strikes = died_young ? worker_slot->strikes + 1 : 0;
    worker_slot->child = NULL;

    child_hang_up(child);
    worker_load_clear_slot(supervisor->kit->worker_load, child->worker_slot);
    bool failed = WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL : WEXITSTATUS(status) != 0;
    supervisor->hooks.ended(supervisor->hooks.context, child, failed);
    child_release(child);
    if (supervisor->draining)
        return;

    uint64_t delay_ms = respawn_delay_ms(worker_slot->strikes);
    if (delay_ms > 0)
        logging_warning("workers keep dying; the next one starts in %" PRIu64 " ms", delay_ms);
    fill_later(worker_slot, delay_ms);
}

void supervisor_reap(struct supervisor *supervisor)
{
    int status;
    /* As a container's first process, the master also inherits children that are not workers. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < supervisor_worker_slots(supervisor); i++)
            if (supervisor->worker_slots[i].child && supervisor->worker_slots[i].child->pid == pid)
                vacate(&supervisor->worker_slots[i], status);
}

void supervisor_kill(struct supervisor *supervisor, const struct child *child, const char *cause)
{
    struct worker_slot *worker_slot = &supervisor->worker_slots[child->worker_slot];
    if (worker_slot->killed)
        return;
    worker_slot->killed = true;
    logging_warning("worker %d %s; killing it", child->pid, cause);
    if (kill(child->pid, SIGKILL) != 0)
        logging_error("cannot kill worker %d: %m", child->pid);
}

/* A number that changes while the worker gets on. Reading a long history comes before the loop's
 * first tick and may take any time, so until then processor time stands in for the pulse. */
static uint64_t read_progress(const struct child *child)
{
    clockid_t clock;
    struct timespec used;
    if (!child->is_ready && clock_getcpuclockid(child->pid, &clock) == 0 &&
        clock_gettime(clock, &used) == 0)
        return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
    struct loop_heartbeat loop_heartbeat;
    stream_table_read_loop_heartbeat(child->stream_table, &loop_heartbeat);
    return loop_heartbeat.ticks;
}

static void inspect(struct worker_slot *worker_slot, uint64_t interval_ms, uint64_t timeout_ms)
{
    struct supervisor *supervisor = worker_slot->supervisor;
    worker_slot->still_ms += interval_ms;
    if (worker_slot->fault) {
        if (worker_slot->still_ms > EXIT_GRACE_MS) {
            logging_warning("the channel to worker %d broke: %s", worker_slot->child->pid,
                            worker_slot->fault);
            supervisor_kill(supervisor, worker_slot->child, "is out of reach");
        }
        return;
    }
    uint64_t progress = read_progress(worker_slot->child);
    if (progress != worker_slot->progress) {
        worker_slot->progress = progress;
        worker_slot->still_ms = 0;
    } else if (worker_slot->still_ms >= timeout_ms) {
        supervisor_kill(supervisor, worker_slot->child,
                        "has stood still for liveness.worker_timeout");
    }
}

void supervisor_inspect(struct supervisor *supervisor, uint64_t interval_ms, uint64_t timeout_ms)
{
    /* A drain has a deadline of its own, and a worker that is exiting has no pulse. */
    for (size_t i = 0; !supervisor->draining && i < supervisor_worker_slots(supervisor); i++)
        if (supervisor->worker_slots[i].child && !supervisor->worker_slots[i].killed)
            inspect(&supervisor->worker_slots[i], interval_ms, timeout_ms);
}

void supervisor_drain(struct supervisor *supervisor)
{
    supervisor->draining = true;
    for (size_t i = 0; i < supervisor_worker_slots(supervisor); i++) {
        const struct child *child = supervisor->worker_slots[i].child;
        if (child && child->channel)
            message_send_empty(child->channel, MESSAGE_DRAIN);
    }
}

bool supervisor_start(struct supervisor *supervisor, struct error *error)
{
    for (size_t i = 0; i < supervisor_worker_slots(supervisor); i++)
        if (!fill(&supervisor->worker_slots[i]))
            return error_set(error, ERROR_UNAVAILABLE, "cannot start a worker: %m");
    return true;
}

struct supervisor *supervisor_new(struct event_base *base, const struct child_kit *kit,
                                  const struct supervisor_hooks *hooks)
{
    /* Serials start at random, so that a stream's id from before a restart names no new stream. */
    uint32_t first_serial;
    if (!random_fill(&first_serial, sizeof first_serial))
        return NULL;
    struct supervisor *supervisor =
        calloc(1, sizeof *supervisor + kit->worker_slots * sizeof *supervisor->worker_slots);
    if (!supervisor)
        return NULL;
    *supervisor = (struct supervisor){
        .base = base, .kit = kit, .hooks = *hooks, .next_serial = (uint64_t)first_serial + 1};
    for (size_t i = 0; i < kit->worker_slots; i++) {
        struct worker_slot *worker_slot = &supervisor->worker_slots[i];
        worker_slot->supervisor = supervisor;
        worker_slot->respawn = evtimer_new(base, on_respawn, worker_slot);
        if (!worker_slot->respawn) {
            supervisor_free(supervisor);
            return NULL;
        }
    }
    return supervisor;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    for (size_t i = 0; i < supervisor_worker_slots(supervisor); i++) {
        struct worker_slot *worker_slot = &supervisor->worker_slots[i];
        if (worker_slot->child && kill(worker_slot->child->pid, SIGKILL) == 0)
            (void)waitpid(worker_slot->child->pid, NULL, 0);
        if (worker_slot->child)
            child_release(worker_slot->child);
        if (worker_slot->respawn)
            event_free(worker_slot->respawn);
    }
    free(supervisor);
}
