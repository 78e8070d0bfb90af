/* The life of a worker, and its event loop.
 *
 * A worker receives its descriptors and then its configuration from the master, enters the sandbox,
 * and serves clients until it is told to drain.
 *
 * Each turn of the loop has two halves. First libevent runs the callbacks for sockets, timers and
 * the master's messages, which mostly queue work. Then end_turn reads new log entries, sends to the
 * streams, and frees the streams and connections that have ended. */
#include "worker/worker.h"

#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"
#include "worker/api/authorize_later.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"
#include "worker/http/h1/connection.h"
#include "worker/http/h2/session.h"
#include "worker/http/waiting.h"
#include "worker/master_messages.h"
#include "worker/net/accept.h"
#include "worker/net/connection.h"
#include "worker/net/socket_identity.h"
#include "worker/presence/stream_presence.h"
#include "worker/report/access_log.h"
#include "worker/retirement.h"
#include "worker/stream/end_matching.h"
#include "worker/stream/send.h"
#include "worker/stream/transport_check.h"
#include "worker/worker_internal.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#define LOG_ENTRIES_PER_TURN 4096
#define REVOCATIONS_PER_TICK 2048
#define LONGEST_TICK_MS 250
#define READER_REFRESH_MS 1000

void worker_fail(struct worker_runtime *process, const char *doing, const char *cause)
{
    logging_error("cannot %s: %s", doing, cause);
    process->failed = true;
    process->phase = STOPPED;
}

/* Reports damage, which only the master can repair, and closes files that are no longer needed. */
static void look_after_readers(struct worker_runtime *process)
{
    struct channel *channel = process->worker.channel;
    uint64_t suspect = log_reader_take_suspect(process->log);
    if (suspect && channel)
        message_send_suspect(channel, suspect);
    if (topic_reader_take_damage(process->topics) && channel)
        message_send_empty(channel, MESSAGE_INDEX_DAMAGED);
    if (process->loop_heartbeat.tick_ms - process->readers_refreshed_ms >= READER_REFRESH_MS) {
        process->readers_refreshed_ms = process->loop_heartbeat.tick_ms;
        log_reader_refresh(process->log);
        topic_reader_refresh(process->topics);
    }
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker_runtime *process = context;
    struct worker *worker = &process->worker;
    uint64_t now_us = clock_monotonic_us();
    process->loop_heartbeat.tick_ms = now_us / 1000;
    process->loop_heartbeat.ticks++;
    process->loop_heartbeat.lag_us =
        process->tick_due_us ? clock_since(now_us, process->tick_due_us) : 0;
    stream_table_set_loop_heartbeat(worker->stream_table, &process->loop_heartbeat);

    degradation_tick();
    access_log_tick(worker);
    log_tail_tick(worker->log_tail, process->loop_heartbeat.tick_ms);
    look_after_readers(process);
    master_publishes_expire(worker);
    streams_follow_clock(worker);
    revocations_sweep(&worker->auth->revoked, clock_wall_ms(), REVOCATIONS_PER_TICK);
    if (worker->acceptor)
        acceptor_tick(worker);

    uint64_t pause_ms = min_u64(worker_check_interval_ms(worker), LONGEST_TICK_MS);
    pause_ms = max_u64(min_u64(pause_ms, worker->config->liveness.worker_timeout_ms / 4), 1);
    process->tick_due_us = now_us + pause_ms * 1000;
    if (!loop_set_timer(process->tick, pause_ms))
        worker_fail(process, "keep time", "out of memory");
}

/* The master signals that the log has changed. Every turn of the loop ends by reading the log, so
 * there is nothing to do here. */
static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    log_tail_retry(((struct worker_runtime *)context)->worker.log_tail);
}

static void on_drain_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    ((struct worker_runtime *)context)->phase = STOPPED;
}

static void on_streams_drained(void *worker, uint64_t tag, const struct outcome *outcome)
{
    (void)tag, (void)outcome;
    connections_drain(worker);
}

void worker_drain(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    if (process->phase != SERVING)
        process->phase = STOPPED;
    if (process->phase == STOPPED || worker->draining)
        return;
    worker->draining = true;
    if (!loop_set_timer(process->drain_deadline, worker->config->liveness.drain_timeout_ms))
        process->phase = STOPPED;
    acceptor_close(worker, true);
    streams_end_matching(worker, &(struct stream_filter){0}, REASON_SHUTDOWN, clock_monotonic_ms(),
                         (struct completion){on_streams_drained, worker, 0});
}

static bool take_descriptors(struct worker_runtime *process, struct error *error)
{
    struct worker *worker = &process->worker;
    const struct message_start *start = &process->start;
    unsigned seed;
    worker->serial = start->serial;
    worker->network_namespace =
        socket_identity_namespace(CHANNEL_INHERITED_SIDE.fds[CHANNEL_SOCKET]);
    if (!(worker->stream_table = stream_table_writer_open(start->stream_table_fd)) ||
        !(worker->worker_load =
              worker_load_attach(start->worker_load_fd, start->worker_slots, start->worker_slot)) ||
        !random_fill(&seed, sizeof seed))
        return error_set(error, ERROR_UNAVAILABLE, "%s", strerror(errno));
    srandom(seed);
    degradation_use_table(stream_table_writer_degradations(worker->stream_table));
    worker->counters = stream_table_writer_counters(worker->stream_table);
    process->log = log_reader_open(start->log_fd, start->history_fd, error);
    if (process->log)
        process->topics = topic_reader_open(start->index_fd, start->history_fd, false, error);
    close(start->stream_table_fd);
    close(start->worker_load_fd);
    close(start->log_fd);
    close(start->index_fd);
    return process->topics != NULL;
}

static bool start_modules(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    /* Edge-triggered, so that the eventfd never has to be read. */
    process->wake = event_new(worker->base, process->start.wake_fd, EV_READ | EV_PERSIST | EV_ET,
                              on_wake, NULL);
    process->tick = evtimer_new(worker->base, on_tick, process);
    process->retry = evtimer_new(worker->base, on_retry, process);
    process->drain_deadline = evtimer_new(worker->base, on_drain_deadline, process);
    worker->log_tail =
        log_tail_new(process->log, process->topics,
                     stream_table_writer_wake_filter(worker->stream_table), stream_wake, worker);
    worker->routes = &router_routes;
    worker->auth = auth_new();
    return process->wake && process->tick && process->retry && process->drain_deadline &&
           worker->log_tail && worker->auth && event_add(process->wake, NULL) == 0 &&
           streams_start(worker) && stream_presence_start(worker, stream_wake) &&
           connections_start(worker, &h1_protocol) && master_publishes_start(worker) &&
           auth_waits_start(worker) && exchange_waits_start(worker) && router_start(worker) &&
           h2_sessions_start(worker);
}

void worker_start(struct worker_runtime *process)
{
    struct error error;
    process->phase = AWAITING_CONFIG;
    if (!take_descriptors(process, &error))
        worker_fail(process, "start", error.message);
    else if (!start_modules(process))
        worker_fail(process, "start", "out of memory");
}

static const struct tls_ticket_keys *get_ticket_keys(void *worker_load)
{
    return worker_load_ticket_keys(worker_load);
}

bool worker_configure(struct worker_runtime *process, struct text bundle, struct error *error)
{
    struct worker *worker = &process->worker;
    struct tls_server_contexts tls = {0};
    const struct tls_ticket_source tickets = {get_ticket_keys, worker->worker_load};
    struct config *config = config_from_bundle(bundle, error);
    if (config && worker->config)
        retirement_keep_listener_order(
            process, config,
            process->listeners[worker->config->listeners == process->listeners[0]]);
    if (!config || !tls_server_contexts_load(&tls, config, tickets, error) ||
        !auth_configure(worker->auth, config, error)) {
        tls_server_contexts_free(&tls);
        config_free(config);
        return false;
    }
    if (worker->config)
        streams_note_changes(worker, config);
    tls_server_contexts_free(&worker->tls);
    config_free(worker->config);
    worker->tls = tls;
    worker->config = config;
    logging_configure(config->log.level, config->log.json);
    event_active(process->tick, EV_TIMEOUT, 0);
    streams_reconfigure(worker);
    if (worker->transport_check)
        transport_check_reconfigure(worker);
    return true;
}

static void follow_log(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    enum log_tail_progress progress = log_tail_poll(worker->log_tail, LOG_ENTRIES_PER_TURN);
    if (progress == LOG_TAIL_FAILED && process->log_tail_progress != LOG_TAIL_FAILED)
        logging_error("cannot read the event log, and will keep trying: %s", strerror(errno));
    process->log_tail_progress = progress;
    if (progress != LOG_TAIL_CAUGHT_UP)
        return;
    if (process->loop_heartbeat.caught_up_ms != process->loop_heartbeat.tick_ms) {
        process->loop_heartbeat.caught_up_ms = process->loop_heartbeat.tick_ms;
        stream_table_set_loop_heartbeat(worker->stream_table, &process->loop_heartbeat);
    }
    if (process->phase == READING_LOG && process->has_all_revocations) {
        process->phase = SERVING;
        if (transport_check_start(worker) && acceptor_start(worker, &process->start))
            message_send_empty(worker->channel, MESSAGE_READY);
        else
            worker_fail(process, "start", "out of memory");
    }
}

static void run_callbacks(struct worker_runtime *process, bool may_wait)
{
    if (event_base_loop(process->worker.base, EVLOOP_ONCE | (may_wait ? 0 : EVLOOP_NONBLOCK)) < 0)
        worker_fail(process, "wait for events", strerror(errno));
}

/* Does the work that callbacks have queued. It runs outside any callback of libevent or nghttp2, so
 * it may write to sockets and free memory. */
static void end_turn(struct worker_runtime *process, uint64_t began_ms)
{
    struct worker *worker = &process->worker;
    /* Answer publishers first, so that their next events can share this turn's writes. */
    connections_run_scheduled(worker);
    follow_log(process);
    /* After a long pause, read the master's messages before sending. They may revoke a token that
     * must not receive the events published since. */
    if (clock_monotonic_ms() - began_ms >= COMMAND_STALE_MS) {
        run_callbacks(process, false);
        /* That may have consumed the master's wake-up, so make sure of another turn. */
        event_active(process->wake, EV_READ, 0);
    }
    streams_continue_ending(worker);
    streams_continue_refresh(worker);
    streams_send(worker);
    uint64_t retry_ms = log_tail_retry_delay_ms(worker->log_tail);
    if (retry_ms > 0 && !evtimer_pending(process->retry, NULL) &&
        !loop_set_timer(process->retry, retry_ms))
        log_tail_retry(worker->log_tail);
    connections_run_scheduled(worker);
    streams_reap(worker);
    stream_presence_flush(worker);
    connections_reap(worker);
    retirement_check(process);
    if (worker->draining && worker->streams->live == 0) {
        acceptor_close(worker, false);
        if (worker->counters->connections == 0)
            process->phase = STOPPED;
    }
}

static void run(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    for (bool busy = false; process->phase != STOPPED;) {
        uint64_t began_ms = clock_monotonic_ms();
        run_callbacks(process, !busy);
        if (process->phase != READING_LOG && process->phase != SERVING)
            continue;
        end_turn(process, began_ms);
        busy = !log_tail_prepare_to_wait(worker->log_tail) || streams_have_work(worker) ||
               streams_need_upkeep(worker) || connections_have_work(worker);
    }
}

static void tear_down(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    if (worker->acceptor) {
        connections_close_all(worker, REASON_SHUTDOWN);
        streams_release_all(worker);
        connections_reap(worker);
    }
    acceptor_stop(worker);
    transport_check_stop(worker);
    h2_sessions_stop(worker);
    master_publishes_stop(worker);
    connections_stop(worker);
    streams_stop(worker);
    stream_presence_stop(worker);
    tls_server_contexts_free(&worker->tls);
    router_stop(worker);
    auth_waits_stop(worker);
    exchange_waits_stop(worker);
    auth_free(worker->auth);
    if (worker->log_tail)
        log_tail_free(worker->log_tail);
    topic_reader_close(process->topics);
    if (process->log)
        log_reader_close(process->log);
    struct event *events[] = {process->wake, process->tick, process->retry,
                              process->drain_deadline};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    channel_free(worker->channel);
    config_free(worker->config);
    worker_load_destroy(worker->worker_load);
    degradation_use_table(NULL);
    stream_table_writer_close(worker->stream_table);
    if (worker->base)
        event_base_free(worker->base);
}

int worker_main(void)
{
    struct worker_runtime process = {0};
    struct worker *worker = &process.worker;
    logging_start("worker");
    worker->base = event_base_new();
    if (worker->base)
        worker->channel =
            channel_new(worker->base, CHANNEL_INHERITED_SIDE, &master_message_handlers, &process);
    if (worker->channel)
        run(&process);
    else
        worker_fail(&process, "start", "only the broker itself can start a worker");
    tear_down(&process);
    return process.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
