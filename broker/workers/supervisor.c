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

struct seat {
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
    struct seat seats[];
};

size_t supervisor_seats(const struct supervisor *supervisor)
{
    return supervisor->kit->seats;
}

struct child *supervisor_child(const struct supervisor *supervisor, size_t seat)
{
    return supervisor->seats[seat].child;
}

bool supervisor_is_empty(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor_seats(supervisor); i++)
        if (supervisor->seats[i].child)
            return false;
    return true;
}

static void note_ready(struct supervisor *supervisor, struct child *child)
{
    child->is_ready = true;
    log_debug("worker %d is ready", child->pid);
    if (supervisor->was_all_ready || supervisor->draining)
        return;
    for (size_t i = 0; i < supervisor_seats(supervisor); i++)
        if (!supervisor->seats[i].child || !supervisor->seats[i].child->is_ready)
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
    struct seat *seat = &child->supervisor->seats[child->seat];
    seat->fault = cause;
    seat->still_ms = 0;
    child_hang_up(child);
}

static bool fill(struct seat *seat)
{
    static const struct channel_handlers handlers = {on_message, on_broken};
    struct supervisor *supervisor = seat->supervisor;
    struct child *child =
        child_spawn(supervisor->base, supervisor->kit, (size_t)(seat - supervisor->seats),
                    supervisor->next_serial++, &handlers);
    if (!child)
        return false;
    child->supervisor = supervisor;
    *seat = (struct seat){.supervisor = supervisor,
                          .child = child,
                          .respawn = seat->respawn,
                          .strikes = seat->strikes,
                          .started_ms = clock_monotonic_ms()};
    supervisor->hooks.started(supervisor->hooks.context, child);
    return true;
}

static void fill_later(struct seat *seat, uint64_t delay_ms)
{
    if (!loop_set_timer(seat->respawn, delay_ms))
        log_error("cannot schedule a worker's start: out of memory");
}

static void on_respawn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct seat *seat = context;
    if (seat->supervisor->draining)
        return;
    if (fill(seat)) {
        log_info("started worker %d as a replacement", seat->child->pid);
        return;
    }
    log_error("cannot start a worker: %m; trying again in %d ms", LONGEST_DELAY_MS);
    fill_later(seat, LONGEST_DELAY_MS);
}

static uint64_t respawn_delay_ms(unsigned strikes)
{
    if (strikes <= FREE_STRIKES)
        return 0;
    uint64_t doublings = min_u64(strikes - FREE_STRIKES - 1, 16);
    return min_u64((uint64_t)FIRST_DELAY_MS << doublings, LONGEST_DELAY_MS);
}

static void report_exit(const struct seat *seat, int status)
{
    pid_t pid = seat->child->pid;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        logging_write(seat->killed ? LEVEL_DEBUG : LEVEL_WARNING, "worker %d was killed by SIGKILL",
                      pid);
    else if (WIFSIGNALED(status))
        log_error("worker %d died of signal %d (%s)", pid, WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0)
        log_error("worker %d exited with status %d", pid, WEXITSTATUS(status));
    else if (!seat->supervisor->draining)
        log_warning("worker %d exited", pid);
}

static void vacate(struct seat *seat, int status)
{
    struct supervisor *supervisor = seat->supervisor;
    struct child *child = seat->child;
    report_exit(seat, status);
    bool died_young = !child->is_ready || clock_monotonic_ms() - seat->started_ms < SHORT_LIFE_MS;
    seat->strikes = died_young ? seat->strikes + 1 : 0;
    seat->child = NULL;

    child_hang_up(child);
    board_clear_seat(supervisor->kit->board, child->seat);
    bool failed = WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL : WEXITSTATUS(status) != 0;
    supervisor->hooks.ended(supervisor->hooks.context, child, failed);
    child_release(child);
    if (supervisor->draining)
        return;

    uint64_t delay_ms = respawn_delay_ms(seat->strikes);
    if (delay_ms > 0)
        log_warning("workers keep dying; the next one starts in %" PRIu64 " ms", delay_ms);
    fill_later(seat, delay_ms);
}

void supervisor_reap(struct supervisor *supervisor)
{
    int status;
    /* As a container's first process, the master also inherits children that are not workers. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < supervisor_seats(supervisor); i++)
            if (supervisor->seats[i].child && supervisor->seats[i].child->pid == pid)
                vacate(&supervisor->seats[i], status);
}

void supervisor_kill(struct supervisor *supervisor, const struct child *child, const char *cause)
{
    struct seat *seat = &supervisor->seats[child->seat];
    if (seat->killed)
        return;
    seat->killed = true;
    log_warning("worker %d %s; killing it", child->pid, cause);
    if (kill(child->pid, SIGKILL) != 0)
        log_error("cannot kill worker %d: %m", child->pid);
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
    struct slab_pulse pulse;
    slab_read_pulse(child->slab, &pulse);
    return pulse.ticks;
}

static void inspect(struct seat *seat, uint64_t interval_ms, uint64_t timeout_ms)
{
    struct supervisor *supervisor = seat->supervisor;
    seat->still_ms += interval_ms;
    if (seat->fault) {
        if (seat->still_ms > EXIT_GRACE_MS) {
            log_warning("the channel to worker %d broke: %s", seat->child->pid, seat->fault);
            supervisor_kill(supervisor, seat->child, "is out of reach");
        }
        return;
    }
    uint64_t progress = read_progress(seat->child);
    if (progress != seat->progress) {
        seat->progress = progress;
        seat->still_ms = 0;
    } else if (seat->still_ms >= timeout_ms) {
        supervisor_kill(supervisor, seat->child, "has stood still for liveness.worker_timeout");
    }
}

void supervisor_inspect(struct supervisor *supervisor, uint64_t interval_ms, uint64_t timeout_ms)
{
    /* A drain has a deadline of its own, and a worker that is exiting has no pulse. */
    for (size_t i = 0; !supervisor->draining && i < supervisor_seats(supervisor); i++)
        if (supervisor->seats[i].child && !supervisor->seats[i].killed)
            inspect(&supervisor->seats[i], interval_ms, timeout_ms);
}

void supervisor_drain(struct supervisor *supervisor)
{
    supervisor->draining = true;
    for (size_t i = 0; i < supervisor_seats(supervisor); i++) {
        const struct child *child = supervisor->seats[i].child;
        if (child && child->channel)
            message_send_empty(child->channel, MESSAGE_DRAIN);
    }
}

bool supervisor_start(struct supervisor *supervisor, struct problem *problem)
{
    for (size_t i = 0; i < supervisor_seats(supervisor); i++)
        if (!fill(&supervisor->seats[i]))
            return problem_set(problem, PROBLEM_UNAVAILABLE, "cannot start a worker: %m");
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
        calloc(1, sizeof *supervisor + kit->seats * sizeof *supervisor->seats);
    if (!supervisor)
        return NULL;
    *supervisor = (struct supervisor){
        .base = base, .kit = kit, .hooks = *hooks, .next_serial = (uint64_t)first_serial + 1};
    for (size_t i = 0; i < kit->seats; i++) {
        struct seat *seat = &supervisor->seats[i];
        seat->supervisor = supervisor;
        seat->respawn = evtimer_new(base, on_respawn, seat);
        if (!seat->respawn) {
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
    for (size_t i = 0; i < supervisor_seats(supervisor); i++) {
        struct seat *seat = &supervisor->seats[i];
        if (seat->child && kill(seat->child->pid, SIGKILL) == 0)
            (void)waitpid(seat->child->pid, NULL, 0);
        if (seat->child)
            child_release(seat->child);
        if (seat->respawn)
            event_free(seat->respawn);
    }
    free(supervisor);
}
