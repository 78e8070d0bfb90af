/* Moves bytes between sockets and protocols.
 *
 * All connections read into one shared buffer, so a protocol copies what it cannot handle at once.
 * Output buffers come from a pool, and a connection holds one only while it has unsent bytes. One
 * timer for each connection serves both its protocol's deadline and the checks of dead_peer.c. */
#include "worker/net/connection.h"

#include "base/util/clock.h"
#include "worker/fault_injection.h"
#include "worker/net/dead_peer.h"
#include "worker/net/epoll.h"
#include "worker/net/output_pool.h"
#include "worker/net/tls_io.h"
#include "worker/report/refusals.h"

#include <stdlib.h>
#include <unistd.h>

#define READ_BYTES (4 * TLS_IO_RECORD_BYTES)
/* A step of a TLS handshake can take a millisecond or two. Connections beyond this limit stay
 * readable, and are served in a later turn. */
#define HANDSHAKE_STEPS_PER_TURN 8
/* The most connections that one turn frees, and that it tells of a drain. */
#define CONNECTIONS_PER_TURN 1024
#define LINGER_MS 2000
/* How long a stopping broker waits for a request that may be on its way, or for a client to
 * close. */
#define DRAIN_GRACE_MS 250
/* Limits the kernel memory that a client that does not read can hold, as TCP_NOTSENT_LOWAT does for
 * TCP. */
#define UNIX_SEND_BUFFER_BYTES (32 << 10)

struct connections {
    const struct protocol *first_protocol;
    struct list all, scheduled, closed;
    struct timer_heap *timers;
    struct epoll_set *epoll_set;
    unsigned handshake_steps; /* in this turn */
    size_t left_to_drain;     /* how many connections, from the front of `all` */
    bool all_closed;          /* the loop has ended, so there is no later turn */
    struct output_pool outputs;
    struct buffer discard; /* a failed buffer, which ignores what is appended */
    char input[];          /* READ_BYTES; not zeroed, so that only the pages in use take memory */
};

static uint64_t deadline_of(const struct connection *connection)
{
    return connection->carries_stream ? UINT64_MAX : connection->requests->deadline_ms;
}

static void set_timer(struct connection *connection)
{
    uint64_t due_ms = min_u64(deadline_of(connection), connection->peer_check_ms);
    if (due_ms != UINT64_MAX && !connection->closed)
        timer_heap_set_no_later_than(connection->worker->connections->timers, &connection->timer,
                                     due_ms);
}

void connection_set_deadline(struct connection *connection, uint64_t deadline_ms)
{
    if (connection->finishing)
        return;
    connection_requests(connection)->deadline_ms = deadline_ms;
    set_timer(connection);
}

void connection_set_deadline_no_later_than(struct connection *connection, uint64_t deadline_ms)
{
    connection_set_deadline(connection, min_u64(deadline_of(connection), deadline_ms));
}

/* Unlike the two above, this also applies to a connection that is finishing. */
static void time_out_within(struct connection *connection, uint64_t wait_ms)
{
    struct request_state *requests = connection_requests(connection);
    requests->deadline_ms = min_u64(requests->deadline_ms, clock_monotonic_ms() + wait_ms);
    set_timer(connection);
}

uint64_t connection_timeout_ms(const struct connection *connection, enum awaited awaited)
{
    const struct worker *worker = connection->worker;
    uint64_t wait_ms = awaited == AWAITED_NEXT_REQUEST ? worker->config->limits.idle_timeout_ms
                                                       : worker->config->limits.request_timeout_ms;
    if (worker->draining && awaited != AWAITED_REST_OF_REQUEST)
        return min_u64(wait_ms, DRAIN_GRACE_MS);
    return wait_ms;
}

void connection_await(struct connection *connection, enum awaited awaited)
{
    connection_set_deadline(connection,
                            clock_monotonic_ms() + connection_timeout_ms(connection, awaited));
}

void connection_close(struct connection *connection, enum end_reason reason)
{
    if (connection->closed)
        return;
    connection->closed = true;
    connection->reset =
        connection->blocked || (reason != REASON_NONE && reason != REASON_CLIENT_CLOSED);
    if (reason == REASON_NONE && !connection->reset)
        tls_io_close_notify(connection->tls);
    timer_heap_cancel(connection->worker->connections->timers, &connection->timer);
    list_remove(&connection->queued);
    list_append(&connection->worker->connections->closed, &connection->queued);
    if (connection->protocol->closing)
        connection->protocol->closing(connection, reason);
}

static void watch(struct connection *connection, enum epoll_set_interest interest, bool wanted)
{
    unsigned interests =
        wanted ? connection->interests | interest : connection->interests & ~interest;
    if (!epoll_set_watch(connection->worker->connections->epoll_set, connection->fd, connection,
                         &connection->interests, interests))
        connection_close(connection, REASON_OVERLOADED);
}

void connection_pause(struct connection *connection, bool paused)
{
    watch(connection, EPOLL_SET_READ, !paused);
}

void connection_schedule(struct connection *connection)
{
    if (list_is_empty(&connection->queued))
        list_append(&connection->worker->connections->scheduled, &connection->queued);
}

struct buffer *connection_output(struct connection *connection)
{
    struct connections *connections = connection->worker->connections;
    if (!connection->output && !connection->closed)
        connection->output = output_pool_take(&connections->outputs);
    if (!connection->output)
        connection_close(connection, REASON_OVERLOADED);
    return connection->closed ? &connections->discard : &connection->output->bytes;
}

size_t connection_unsent_bytes(const struct connection *connection)
{
    return connection->output ? connection->output->bytes.length : 0;
}

static void count_unsent(struct connection *connection, size_t bytes)
{
    counter_add(&connection->worker->counters->unsent_bytes,
                (int64_t)(bytes - connection->output->counted_bytes));
    connection->output->counted_bytes = bytes;
}

static void drop_output(struct connection *connection)
{
    if (!connection->output)
        return;
    count_unsent(connection, 0);
    output_pool_give_back(&connection->worker->connections->outputs, connection->output);
    connection->output = NULL;
}

/* The unsent bytes may be kept for a long time, so they move to a buffer of just their size. */
static void keep_unsent(struct connection *connection, size_t written)
{
    struct buffer rest = {0};
    buffer_append_text(&rest, text_skip(buffer_text(&connection->output->bytes), written));
    buffer_free(&connection->output->bytes);
    connection->output->bytes = rest;
    count_unsent(connection, rest.length);
    if (rest.failed)
        connection_close(connection, REASON_OVERLOADED);
}

/* Shuts down the sending side, and waits briefly for the client to close. */
static void linger(struct connection *connection)
{
    tls_io_close_notify(connection->tls);
    if (shutdown(connection->fd, SHUT_WR) != 0) {
        connection_close(connection, REASON_CLIENT_CLOSED);
        return;
    }
    time_out_within(connection, connection->worker->draining ? DRAIN_GRACE_MS : LINGER_MS);
    connection_pause(connection, false);
}

static void report_wait(struct connection *connection)
{
    if (!connection->closed && connection->protocol->waiting)
        connection->protocol->waiting(connection);
}

static void write_output(struct connection *connection)
{
    if (connection->output->bytes.failed) {
        connection_close(connection, REASON_OVERLOADED);
        return;
    }
    struct text bytes = buffer_text(&connection->output->bytes);
    struct socket_io_result result = connection->tls ? tls_io_write(connection->tls, bytes)
                                                     : socket_io_write(connection->fd, bytes);
    if (result.ended) {
        connection_close(connection, result.ended);
        return;
    }
    bool was_blocked = connection->blocked;
    connection->blocked = result.wants_write;
    if (connection->blocked)
        keep_unsent(connection, result.bytes);
    else
        drop_output(connection);
    watch(connection, EPOLL_SET_WRITE, connection->blocked);
    if (dead_peer_note_write(connection, was_blocked, result.bytes))
        set_timer(connection);
    if (was_blocked || connection->blocked)
        report_wait(connection);
}

bool connection_write(struct connection *connection)
{
    if (connection->output && !connection->blocked && !connection->closed)
        write_output(connection);
    return !connection->output && !connection->closed;
}

void connection_finish(struct connection *connection)
{
    if (connection->finishing || connection->closed)
        return;
    connection_set_deadline(connection, clock_monotonic_ms() +
                                            connection->worker->config->liveness.drain_timeout_ms);
    connection->finishing = true;
    if (connection_write(connection))
        linger(connection);
}

static void read_proxy_header(struct connection *connection)
{
    enum end_reason reason =
        peer_read_header(connection_peer(connection), connection->fd, connection->worker->config);
    if (reason)
        connection_close(connection, reason);
    else if (!connection_peer(connection)->header)
        connection->handshaking = connection->tls != NULL;
}

/* A client that has sent nothing, such as a load balancer's TCP check, was not refused. */
static void record_failed_handshake(struct connection *connection, const char *cause)
{
    if (!tls_io_has_received(connection->tls))
        return;
    struct request_summary summary = {0};
    peer_summarize(connection_peer(connection), &summary);
    refusals_record_handshake(connection->worker, cause, &summary);
}

static void continue_handshake(struct connection *connection)
{
    struct socket_io_result result = tls_io_handshake(connection->tls);
    watch(connection, EPOLL_SET_WRITE, result.wants_write);
    if (result.ended || connection->closed) {
        record_failed_handshake(connection, tls_io_failure());
        /* Close without a reset, so that the client receives the TLS alert. */
        connection_close(connection, REASON_CLIENT_CLOSED);
    } else if (SSL_is_init_finished(connection->tls)) {
        connection->handshaking = false;
        connection_await(connection, AWAITED_FIRST_REQUEST);
        connection->protocol->tls_ready(connection);
    }
}

static void on_writable(struct connection *connection)
{
    write_output(connection);
    if (connection->blocked || connection->closed)
        return;
    if (connection->finishing)
        linger(connection);
    else
        connection_schedule(connection);
}

static void on_end_of_input(struct connection *connection, enum end_reason reason)
{
    bool orderly = reason == REASON_CLIENT_CLOSED;
    if (FAULT(ignore_eof) || (orderly && connection->finishing && connection->blocked)) {
        connection_pause(connection, true);
    } else if (orderly && !connection->finishing && connection->protocol->half_closed) {
        connection_pause(connection, true);
        connection->protocol->half_closed(connection);
    } else {
        connection_close(connection, reason);
    }
}

static void on_readable(struct connection *connection)
{
    struct connections *connections = connection->worker->connections;
    struct socket_io_result result =
        connection->tls ? tls_io_read(connection->tls, connections->input, READ_BYTES)
                        : socket_io_read(connection->fd, connections->input, READ_BYTES);
    if (result.bytes > 0 && !connection->finishing)
        connection->protocol->received(connection, (struct text){connections->input, result.bytes});
    if (result.ended && !connection->closed)
        on_end_of_input(connection, result.ended);
}

static bool is_ready_for(const struct connection *connection, unsigned ready,
                         enum epoll_set_interest interest)
{
    return !connection->closed && (ready & connection->interests & interest);
}

static void on_ready(void *owner, unsigned ready)
{
    struct connection *connection = owner;
    if (connection->handshaking && connection_peer(connection)->header && !connection->closed) {
        read_proxy_header(connection);
        if (connection_peer(connection)->header)
            return;
    }
    if (connection->handshaking) {
        if (!connection->closed &&
            connection->worker->connections->handshake_steps++ < HANDSHAKE_STEPS_PER_TURN)
            continue_handshake(connection);
        return;
    }
    if (is_ready_for(connection, ready, EPOLL_SET_READ))
        on_readable(connection);
    if (is_ready_for(connection, ready, EPOLL_SET_WRITE))
        on_writable(connection);
}

static void on_timer(struct timer *timer, void *context)
{
    (void)context;
    struct connection *connection = container_of(timer, struct connection, timer);
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= connection->peer_check_ms) {
        bool was_waiting = connection->wait_cause != CAUSE_NONE;
        enum end_reason reason = dead_peer_check(connection, now_ms);
        if (reason)
            connection_close(connection, reason);
        else if (was_waiting || connection->wait_cause != CAUSE_NONE)
            report_wait(connection);
    }
    if (now_ms >= deadline_of(connection) && !connection->closed) {
        connection->requests->deadline_ms = UINT64_MAX;
        if (connection->handshaking)
            record_failed_handshake(connection,
                                    "the handshake took longer than limits.request_timeout");
        if (connection->finishing || connection->handshaking)
            connection_close(connection, REASON_CLIENT_CLOSED);
        else
            connection->protocol->timed_out(connection);
    }
    set_timer(connection);
}

static void count_connections(struct worker *worker, int change)
{
    counter_add(&worker->counters->connections, change);
    worker_load_set_connections(worker->worker_load, worker->counters->connections);
}

static bool set_up(struct connection *connection, const struct address *peer)
{
    struct worker *worker = connection->worker;
    bool expects_header = worker->config->listeners[connection->listener].proxy_protocol;
    if (!peer_init(connection_peer(connection), peer, expects_header))
        return false;
    connection->is_unix = connection_peer(connection)->socket.family == AF_UNIX;
    int size = UNIX_SEND_BUFFER_BYTES;
    if (connection->is_unix &&
        setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) != 0)
        return false;
    SSL_CTX *context = worker->tls.by_listener[connection->listener];
    if (context && !(connection->tls = tls_io_new(connection->fd, context)))
        return false;
    connection->handshaking = context || expects_header;
    return timer_heap_reserve(worker->connections->timers, worker->counters->connections) &&
           epoll_set_watch(worker->connections->epoll_set, connection->fd, connection,
                           &connection->interests, EPOLL_SET_READ);
}

void connection_open(struct worker *worker, int fd, size_t listener, const struct address *peer)
{
    struct connection *connection = calloc(1, sizeof *connection);
    struct request_state *requests = malloc(sizeof *requests);
    if (!connection || !requests) {
        free(connection);
        free(requests);
        close(fd);
        return;
    }
    *requests = (struct request_state){.deadline_ms = UINT64_MAX};
    connection->requests = requests;
    connection->fd = fd;
    connection->worker = worker;
    connection->protocol = worker->connections->first_protocol;
    connection->listener = (uint8_t)listener;
    connection->peer_check_ms = UINT64_MAX;
    list_init(&connection->queued);
    list_append(&worker->connections->all, &connection->all);
    count_connections(worker, 1);
    if (set_up(connection, peer))
        connection_await(connection, AWAITED_FIRST_REQUEST);
    else
        connection_close(connection, REASON_OVERLOADED);
}

static void free_requests(struct connection *connection)
{
    peer_release(connection_peer(connection));
    free(connection->requests);
}

void connection_carry_stream(struct connection *connection, const struct protocol *protocol)
{
    assert(!connection_session(connection) && !connection->finishing);
    free_requests(connection);
    connection->carries_stream = true;
    connection->stream = (struct stream_handle){0};
    connection->protocol = protocol;
}

static void destroy(struct connection *connection)
{
    if (connection->protocol->release)
        connection->protocol->release(connection);
    drop_output(connection);
    /* A linger time of zero makes close() reset. If this fails, the close is an orderly one. */
    if (connection->reset)
        (void)setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                         sizeof(struct linger));
    if (connection->tls)
        SSL_free(connection->tls);
    /* This can fail only for a socket that is not in the set. */
    (void)epoll_set_watch(connection->worker->connections->epoll_set, connection->fd, connection,
                          &connection->interests, 0);
    close(connection->fd);
    list_remove(&connection->all);
    count_connections(connection->worker, -1);
    if (!connection->carries_stream)
        free_requests(connection);
    free(connection);
}

/* Each connection that has been told moves to the back of the list. If others close meanwhile, a
 * few are told twice, which is harmless. */
static void continue_drain(struct connections *connections)
{
    size_t count = min_u64(connections->left_to_drain, CONNECTIONS_PER_TURN);
    connections->left_to_drain -= count;
    for (struct list *node; count-- > 0 && (node = list_take(&connections->all));) {
        list_append(&connections->all, node);
        struct connection *connection = container_of(node, struct connection, all);
        if (connection->finishing || connection->handshaking) {
            time_out_within(connection, DRAIN_GRACE_MS);
        } else if (!connection->closed && connection->protocol->drain) {
            connection->protocol->drain(connection);
        }
    }
}

void connections_reap(struct worker *worker)
{
    struct connections *connections = worker->connections;
    size_t budget = connections->all_closed ? SIZE_MAX : CONNECTIONS_PER_TURN;
    for (struct list *node; budget-- > 0 && (node = list_take(&connections->closed));)
        destroy(container_of(node, struct connection, queued));
    connections->handshake_steps = 0;
    continue_drain(connections);
}

void connections_run_scheduled(struct worker *worker)
{
    /* The marker makes a connection that schedules itself again wait for the next turn. */
    struct list *scheduled = &worker->connections->scheduled, end_of_turn;
    list_append(scheduled, &end_of_turn);
    for (struct list *node; (node = list_take(scheduled)) != &end_of_turn;) {
        struct connection *connection = container_of(node, struct connection, queued);
        if (!connection->finishing && connection->protocol->proceed)
            connection->protocol->proceed(connection);
        connection_write(connection);
    }
}

bool connections_have_work(const struct worker *worker)
{
    const struct connections *connections = worker->connections;
    return !list_is_empty(&connections->scheduled) || !list_is_empty(&connections->closed) ||
           connections->left_to_drain > 0;
}

void connections_drain(struct worker *worker)
{
    worker->connections->left_to_drain = (size_t)worker->counters->connections;
    continue_drain(worker->connections);
}

void connections_close_all(struct worker *worker, enum end_reason reason)
{
    worker->connections->all_closed = true;
    list_for_each (node, &worker->connections->all)
        connection_close(container_of(node, struct connection, all), reason);
}

bool connections_start(struct worker *worker, const struct protocol *first_protocol)
{
    struct connections *connections = worker->connections =
        malloc(sizeof *connections + READ_BYTES);
    if (!connections)
        return false;
    *connections = (struct connections){.first_protocol = first_protocol, .discard.failed = true};
    list_init(&connections->all);
    list_init(&connections->scheduled);
    list_init(&connections->closed);
    connections->timers = timer_heap_new(worker->base, on_timer, worker);
    connections->epoll_set = epoll_set_new(worker->base, on_ready);
    return connections->timers && connections->epoll_set;
}

void connections_stop(struct worker *worker)
{
    if (!worker->connections)
        return;
    timer_heap_free(worker->connections->timers);
    epoll_set_free(worker->connections->epoll_set);
    output_pool_free(&worker->connections->outputs);
    free(worker->connections);
}
