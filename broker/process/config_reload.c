/* A reload goes through these steps: on_start (loop), read_files (thread), on_read (loop), the
 * owner's `apply`, and finish. A check for renewed certificates takes the same steps, but tells
 * neither systemd nor any waiter. */
#include "broker/process/config_reload.h"

#include "base/config/warnings.h"
#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/os/job_thread.h"
#include "broker/process/certificate_renewal.h"
#include "broker/process/config_validate.h"

#include <event2/event.h>
#include <stdlib.h>

#define MAX_WAITERS 4096
/* How long the master's exit waits for a read that is in progress. */
#define EXIT_TIMEOUT_MS 1000
#define RENEWAL_INTERVAL_MS 1000

struct waiter {
    struct list link;
    struct completion completion;
};

struct config_reload {
    struct config *const *current;
    struct notifier *notifier;
    config_apply *apply;
    void *context;

    struct event *start;
    struct job_thread *thread;
    enum {
        RELOAD_IDLE,
        RELOAD_READING,
        RELOAD_APPLYING,
        RELOAD_STOPPING,
    } phase;
    bool is_requested;           /* a request has arrived since the running reload began */
    struct list running_waiters; /* they get the result of the running reload */
    struct list next_waiters;    /* they get the result of the next one */
    size_t waiter_count;
    uint64_t next_renewal_ms;

    /* The thread owns these while the phase is RELOAD_READING. */
    struct job job;
    bool is_renewal; /* this run only looks for renewed certificates */
    struct certificate_renewal renewal;
    const struct config *previous;
    struct config *loaded;
    struct error error;
};

static void answer_all(struct config_reload *reload, struct list *waiters,
                       const struct error *error)
{
    for (struct list *link; (link = list_take(waiters));) {
        struct waiter *waiter = container_of(link, struct waiter, link);
        struct completion completion = waiter->completion;
        free(waiter);
        reload->waiter_count--;
        completion_call(completion, &(struct outcome){.error = error});
    }
}

static void report(struct config_reload *reload, const struct error *error)
{
    if (error)
        logging_warning("reload refused (%s): %s", error_code_name(error->code), error->message);
    else
        logging_info("reloaded the configuration");
    activity_count_result(ACTIVITY_RELOADS, !error);
    if (error)
        activity_set(ACTIVITY_LAST_RELOAD_FAILED, true);
    else
        activity_note_config_loaded();
    systemd_notify_reloaded(reload->notifier);
    answer_all(reload, &reload->running_waiters, error);
}

static void finish(struct config_reload *reload, const struct error *error)
{
    if (!reload->is_renewal)
        report(reload, error);
    else if (error)
        logging_warning("a worker did not take the renewed certificates: %s", error->message);
    reload->phase = RELOAD_IDLE;
    if (reload->is_requested)
        event_active(reload->start, 0, 0);
}

static void on_applied(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    finish(owner, outcome->error);
}

static void read_files(struct job *job)
{
    struct config_reload *reload = container_of(job, struct config_reload, job);
    if (reload->is_renewal) {
        reload->loaded = certificate_renewal_check(&reload->renewal, reload->previous);
        return;
    }
    reload->loaded = config_validate_reload(reload->previous, &reload->error);
    if (reload->loaded)
        config_log_warnings(reload->loaded);
}

static void on_read(struct job *job)
{
    struct config_reload *reload = container_of(job, struct config_reload, job);
    if (reload->phase == RELOAD_STOPPING) {
        config_free(reload->loaded);
        return;
    }
    reload->phase = RELOAD_APPLYING;
    if (reload->loaded)
        reload->apply(reload->context, reload->loaded, (struct completion){on_applied, reload, 0});
    else
        finish(reload, reload->is_renewal ? NULL : &reload->error);
}

static void begin_reading(struct config_reload *reload, bool is_renewal)
{
    reload->phase = RELOAD_READING;
    reload->is_renewal = is_renewal;
    reload->previous = *reload->current;
    job_thread_submit(reload->thread, &reload->job);
}

static void on_start(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct config_reload *reload = context;
    reload->is_requested = false;
    for (struct list *link; (link = list_take(&reload->next_waiters));)
        list_append(&reload->running_waiters, link);
    systemd_notify_reloading(reload->notifier);
    begin_reading(reload, false);
}

void config_reload_watch_certificates(struct config_reload *reload, uint64_t now_ms)
{
    if (config_count_all_certificates(*reload->current) == 0) {
        degradation_clear(DEGRADED_CERTIFICATE_NOT_RENEWED);
    } else if (now_ms >= reload->next_renewal_ms && config_reload_is_idle(reload)) {
        reload->next_renewal_ms = now_ms + RENEWAL_INTERVAL_MS;
        begin_reading(reload, true);
    }
}

void config_reload_request(struct config_reload *reload, struct completion completion)
{
    static const struct error too_many = {ERROR_UNAVAILABLE,
                                          "too many reloads are waiting; try again shortly"};
    if (completion.done) {
        struct waiter *waiter = reload->waiter_count < MAX_WAITERS ? malloc(sizeof *waiter) : NULL;
        if (!waiter) {
            completion_fail(completion, &too_many);
            return;
        }
        waiter->completion = completion;
        list_append(&reload->next_waiters, &waiter->link);
        reload->waiter_count++;
    }
    reload->is_requested = true;
    if (reload->phase == RELOAD_IDLE)
        event_active(reload->start, 0, 0);
}

bool config_reload_is_idle(const struct config_reload *reload)
{
    return reload->phase == RELOAD_IDLE && !reload->is_requested;
}

struct config_reload *config_reload_new(struct event_base *base, struct config *const *current,
                                        struct notifier *notifier, config_apply *apply,
                                        void *context)
{
    struct config_reload *reload = malloc(sizeof *reload);
    if (!reload)
        return NULL;
    *reload = (struct config_reload){
        .current = current,
        .notifier = notifier,
        .apply = apply,
        .context = context,
        .start = event_new(base, -1, 0, on_start, reload),
        .thread = job_thread_new(base),
        .job = {.run = read_files, .done = on_read},
    };
    list_init(&reload->running_waiters);
    list_init(&reload->next_waiters);
    if (reload->start && reload->thread)
        return reload;
    config_reload_free(reload);
    return NULL;
}

bool config_reload_free(struct config_reload *reload)
{
    static const struct error stopping = {ERROR_UNAVAILABLE, "the broker is stopping"};
    if (!reload)
        return true;
    answer_all(reload, &reload->running_waiters, &stopping);
    answer_all(reload, &reload->next_waiters, &stopping);
    if (reload->start)
        event_free(reload->start);
    if (reload->phase == RELOAD_READING &&
        !job_thread_wait_for_result(reload->thread, EXIT_TIMEOUT_MS)) {
        job_thread_abandon(reload->thread);
        return false;
    }
    reload->phase = RELOAD_STOPPING;
    job_thread_free(reload->thread);
    free(reload);
    return true;
}
