/* The steps of an upgrade. While a step waits for other work, a timer checks whether that is done.
 */
#include "broker/master_upgrade.h"

#include "admin/admin.h"
#include "base/os/activity.h"
#include "base/os/loop.h"
#include "broker/identity/authorizer.h"
#include "broker/master_handover.h"
#include "broker/master_shutdown.h"
#include "broker/process/config_reload.h"
#include "broker/topics/topic_table.h"
#include "broker/workers/supervisor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define STEP_MS 1
/* How long the requests that are under way have to finish, in each of the two steps. Workers give
 * up on a held publish after limits.request_timeout, which is 10 s by default. */
#define FINISH_TIMEOUT_MS 3000
/* A slow auth.authorize_url must not prevent an upgrade, so after this long its callers are told to
 * try again instead. */
#define AUTHORIZE_TIMEOUT_MS 1000
#define SAVE_TIMEOUT_MS 30000
#define WORKERS_TIMEOUT_MS 30000

static const struct error stopping = {ERROR_UNAVAILABLE, "the broker is stopping"};

static void close_if_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void hold_requests(struct master *master, enum admin_hold hold)
{
    static const enum held_requests from_workers[] = {
        [HOLD_NOTHING] = HELD_NONE, [HOLD_COMMANDS] = HELD_ASKS, [HOLD_EVERYTHING] = HELD_ALL};
    supervisor_hold_requests(master->supervisor, from_workers[hold]);
    admin_hold(master->admin, hold);
}

static void answer(struct upgrade *upgrade, const struct outcome *outcome)
{
    struct completion completion = upgrade->completion;
    upgrade->completion = NO_COMPLETION;
    completion_call(completion, outcome);
}

/* Ends the upgrade in this process, which goes on serving. `error` is NULL after a success. */
static void finish(struct master *master, const struct error *error)
{
    struct upgrade *upgrade = &master->upgrade;
    if (error)
        logging_warning("upgrade failed (%s): %s", error_code_name(error->code), error->message);
    else
        logging_info("upgraded to sse-broker " SSE_BROKER_VERSION);
    activity_count_result(ACTIVITY_UPGRADES, !error);
    if (!error)
        activity_note_config_loaded();
    upgrade->step = UPGRADE_IDLE;
    upgrade->is_going_back = false;
    event_del(upgrade->timer);
    hold_requests(master, HOLD_NOTHING);
    systemd_notify_reloaded(&master->notifier);
    answer(upgrade, &(struct outcome){.error = error, .id = TEXT(SSE_BROKER_VERSION), .count = 1});
    trial_free(upgrade->trial);
    upgrade->trial = NULL;
    close_if_open(&upgrade->next_fd);
    close_if_open(&upgrade->inherited.previous_fd);
    upgrade->inherited.failure.code = ERROR_NONE;
}

static void begin_step(struct master *master, enum upgrade_step step)
{
    struct upgrade *upgrade = &master->upgrade;
    upgrade->step = step;
    upgrade->step_began_ms = clock_monotonic_ms();
    if (step == UPGRADE_SAVING)
        topic_table_begin_save(publisher_topics(master->publisher));
    else
        hold_requests(master, step == UPGRADE_FINISHING_COMMANDS ? HOLD_COMMANDS : HOLD_EVERYTHING);
    event_active(upgrade->timer, EV_TIMEOUT, 0);
}

/* The new workers do not start, so go back to the previous program. If this is that program
 * already, the old workers simply go on accepting, and the supervisor keeps trying. */
static void go_back(struct master *master, const char *cause)
{
    struct upgrade *upgrade = &master->upgrade;
    struct inheritance *inherited = &upgrade->inherited;
    if (!inherited->failure.code)
        error_set(&inherited->failure, ERROR_UNAVAILABLE, "%s cannot start: %s",
                  upgrade->program.path, cause);
    if (inherited->previous_fd < 0) {
        finish(master, &inherited->failure);
        return;
    }
    upgrade->next_fd = inherited->previous_fd;
    upgrade->is_going_back = true;
    inherited->previous_fd = -1;
    begin_step(master, UPGRADE_FINISHING_COMMANDS);
}

static uint64_t step_age_ms(const struct upgrade *upgrade)
{
    return clock_monotonic_ms() - upgrade->step_began_ms;
}

static bool has_finished_step(const struct master *master)
{
    if (master->upgrade.step == UPGRADE_SAVING)
        return !topic_table_is_saving(publisher_topics(master->publisher));
    if (!admin_is_idle(master->admin) || !config_reload_is_idle(master->reload))
        return false;
    if (master->upgrade.step == UPGRADE_FINISHING_COMMANDS)
        return authorizer_is_idle(master->authorizer) ||
               step_age_ms(&master->upgrade) >= AUTHORIZE_TIMEOUT_MS;
    return !worker_list_has_unanswered_publishes(&master->workers);
}

static const struct error *cause_of_delay(const struct master *master)
{
    static const struct error backup = {ERROR_UNAVAILABLE,
                                        "a backup is running; try again when it is done"};
    static const struct error unsaved = {ERROR_UNAVAILABLE,
                                         "history.dir is taking long to sync; try again later"};
    static const struct error busy = {
        ERROR_UNAVAILABLE, "a command or a publish is taking long to finish; try again later"};
    if (master->upgrade.step == UPGRADE_SAVING)
        return &unsaved;
    return publisher_is_backing_up(master->publisher) ? &backup : &busy;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct master *master = context;
    struct upgrade *upgrade = &master->upgrade;
    if (upgrade->step == UPGRADE_AWAITING_WORKERS) {
        go_back(master, "its workers do not become ready");
    } else if (!has_finished_step(master)) {
        if (step_age_ms(upgrade) >=
                (upgrade->step == UPGRADE_SAVING ? SAVE_TIMEOUT_MS : FINISH_TIMEOUT_MS) ||
            !loop_set_timer(upgrade->timer, STEP_MS))
            finish(master, cause_of_delay(master));
    } else if (upgrade->step != UPGRADE_FINISHING_PUBLISHES) {
        begin_step(master, upgrade->step + 1);
    } else {
        upgrade->step = UPGRADE_EXECUTING;
        event_base_loopbreak(master->base);
    }
}

static void restart(struct master *master, const char *version)
{
    struct upgrade *upgrade = &master->upgrade;
    logging_warning("sse-broker %s has another ABI, and cannot take over the streams; restarting",
                    version);
    upgrade->step = UPGRADE_RESTARTING;
    answer(upgrade, &(struct outcome){.id = text_from(version)});
    shutdown_begin_restart(master);
}

static void on_tried(void *context, const struct trial_result *result)
{
    struct master *master = context;
    struct upgrade *upgrade = &master->upgrade;
    trial_free(upgrade->trial);
    upgrade->trial = NULL;
    if (result->error.code)
        finish(master, &result->error);
    else if (result->is_compatible)
        begin_step(master, UPGRADE_SAVING);
    else
        restart(master, result->version);
}

static bool begin(struct master *master, struct error *error)
{
    struct upgrade *upgrade = &master->upgrade;
    const char *path = upgrade->program.path;
    if (!worker_list_has_room_for_upgrade(&master->workers))
        return error_set(error, ERROR_UNAVAILABLE,
                         "too many old workers are still running; wait for them to exit, or lower "
                         "liveness.retire_timeout and reload");
    upgrade->next_fd = open(path, O_PATH | O_CLOEXEC);
    if (upgrade->next_fd >= 0)
        upgrade->trial = trial_start(master->base, &upgrade->program, upgrade->next_fd,
                                     &master->listeners, master->config, on_tried, master);
    return upgrade->trial || error_set(error, ERROR_UNAVAILABLE, "cannot run %s: %m", path);
}

void upgrade_request(struct master *master, struct completion completion)
{
    static const struct error under_way = {
        ERROR_UNAVAILABLE, "the broker is starting, stopping or upgrading; try again shortly"};
    struct upgrade *upgrade = &master->upgrade;
    if (master->phase != PHASE_SERVING || master->is_stop_delayed ||
        upgrade->step != UPGRADE_IDLE) {
        logging_warning("upgrade refused: %s", under_way.message);
        completion_fail(completion, &under_way);
        return;
    }
    logging_info("upgrading to %s", upgrade->program.path);
    systemd_notify_reloading(&master->notifier);
    upgrade->step = UPGRADE_TRYING;
    upgrade->completion = completion;
    struct error error;
    if (!begin(master, &error))
        finish(master, &error);
}

void upgrade_cancel(struct master *master)
{
    if (master->upgrade.step != UPGRADE_IDLE)
        finish(master, &stopping);
}

static struct inheritance only_sockets(const struct master *master)
{
    return (struct inheritance){listeners_to_pass(&master->listeners), .state_fd = -1,
                                .previous_fd = -1};
}

/* Returns only on failure. */
static void hand_over(struct master *master)
{
    struct upgrade *upgrade = &master->upgrade;
    struct inheritance next = only_sockets(master);
    int own_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    next.state_fd = master_handover_save(master);
    if (next.state_fd < 0)
        return;
    if (upgrade->is_going_back)
        next.failure = upgrade->inherited.failure;
    else
        next.previous_fd = own_fd;
    program_execute(&upgrade->program, upgrade->next_fd, &next);

    /* The history is closed by now, so the way to go on is to start this program again. */
    error_set(&next.failure, ERROR_UNAVAILABLE, "cannot run %s: %m", upgrade->program.path);
    next.previous_fd = -1;
    program_execute(&upgrade->program, own_fd, &next);
}

void upgrade_hand_over_if_due(struct master *master)
{
    if (master->upgrade.step != UPGRADE_EXECUTING)
        return;
    hand_over(master);
    logging_error("cannot finish the upgrade: %m");
    master->exit_status = EXIT_FAILURE;
}

void upgrade_restart_if_due(struct master *master)
{
    struct upgrade *upgrade = &master->upgrade;
    if (upgrade->step != UPGRADE_RESTARTING)
        return;
    struct inheritance next = only_sockets(master);
    program_execute(&upgrade->program, upgrade->next_fd, &next);
    logging_error("cannot run %s: %m", upgrade->program.path);
    master->exit_status = EXIT_FAILURE;
}

bool upgrade_is_taking_over(const struct upgrade *upgrade)
{
    return upgrade->inherited.state_fd >= 0;
}

void upgrade_abandon_start(struct master *master, const struct error *error)
{
    struct upgrade *upgrade = &master->upgrade;
    if (!upgrade_is_taking_over(upgrade) || upgrade->inherited.previous_fd < 0)
        return;
    struct inheritance back = upgrade->inherited;
    back.previous_fd = -1;
    error_set(&back.failure, ERROR_UNAVAILABLE, "%s cannot start: %s", upgrade->program.path,
              error->message);
    program_execute(&upgrade->program, upgrade->inherited.previous_fd, &back);
}

void upgrade_await_workers(struct master *master, struct completion completion)
{
    struct upgrade *upgrade = &master->upgrade;
    upgrade->step = UPGRADE_AWAITING_WORKERS;
    upgrade->completion = completion;
    if (!loop_set_timer(upgrade->timer, WORKERS_TIMEOUT_MS))
        logging_error("cannot set a deadline for the new workers: out of memory");
}

void upgrade_on_workers_ready(struct master *master)
{
    struct upgrade *upgrade = &master->upgrade;
    if (upgrade->is_going_back)
        return;
    supervisor_retire_old_workers(master->supervisor, master->config->bundle);
    if (upgrade->step == UPGRADE_AWAITING_WORKERS)
        finish(master, upgrade->inherited.failure.code ? &upgrade->inherited.failure : NULL);
}

void upgrade_on_worker_failed(struct master *master)
{
    if (master->upgrade.step == UPGRADE_AWAITING_WORKERS)
        go_back(master, "one of its workers failed");
}

void upgrade_init(struct upgrade *upgrade, char **arguments)
{
    upgrade->next_fd = -1;
    program_init(&upgrade->program, arguments, &upgrade->inherited);
}

bool upgrade_prepare(struct master *master)
{
    master->upgrade.timer = evtimer_new(master->base, on_timer, master);
    return master->upgrade.timer != NULL;
}

void upgrade_stop(struct upgrade *upgrade)
{
    answer(upgrade, &(struct outcome){.error = &stopping});
    trial_free(upgrade->trial);
    if (upgrade->timer)
        event_free(upgrade->timer);
}
