#include "worker/net/connection.h"

#include "base/util/clock.h"
#include "worker/fault_injection.h"
#include "worker/http/h1_connection.h"
#include "worker/http/h2_session.h"
#include "worker/net/dead_peer.h"
#include "worker/net/epoll.h"
#include "worker/net/socket_io.h"

#include <stdlib.h>
#include <unistd.h>

#define READ_BYTES (4 * IO_LEAST_READ_BYTES)
/* A step can cost a millisecond or two. The rest stay readable, and get a later turn. */
#define HANDSHAKE_STEPS_PER_TURN 8
#define LINGER_MS 2000
/* While the broker stops: for a request that is already on its way, or a client's close. */
#define DRAIN_GRACE_MS 250
/* As TCP_NOTSENT_LOWAT does for TCP, this keeps a non-reader cheap for the kernel. */
#define UNIX_SEND_BUFFER_BYTES (32 << 10)
#define SPARE_BYTES ((size_t)256 << 10)

struct output {
    struct buffer bytes;
    struct output *next_spare;
    size_t spilled; /* as counted in spill_bytes */
};

struct conns {
    struct list all, scheduled, closed;
    struct timers *timers;
    struct poller *poller;
    unsigned handshake_steps; /* in this turn */
    struct output *spares;    /* written whole, and kept for their memory */
    size_t spare_bytes;
    struct buffer discard; /* always failed */
    char input[READ_BYTES];
};

static void set_timer(struct conn *conn)
{
    uint64_t due_ms = min_u64(conn->deadline_ms, conn->look_ms);
    if (due_ms != UINT64_MAX && !conn->closed)
        timers_set_by(conn->worker->conns->timers, &conn->timer, due_ms);
}

void conn_set_deadline(struct conn *conn, uint64_t deadline_ms)
{
    if (conn->finishing)
        return;
    conn->deadline_ms = deadline_ms;
    set_timer(conn);
}

uint64_t conn_patience_ms(const struct conn *conn, bool idle)
{
    uint64_t wait_ms = conn->worker->config->limits.request_timeout_ms;
    return idle && conn->worker->draining ? min_u64(wait_ms, DRAIN_GRACE_MS) : wait_ms;
}

void conn_expect_input(struct conn *conn, bool idle)
{
    conn_set_deadline(conn, clock_monotonic_ms() + conn_patience_ms(conn, idle));
}

void conn_close(struct conn *conn, enum end_reason reason)
{
    if (conn->closed)
        return;
    conn->closed = true;
    conn->reset = conn->blocked || (reason != REASON_NONE && reason != REASON_CLIENT_CLOSED);
    if (reason == REASON_NONE && !conn->reset)
        io_tls_close_notify(conn->tls);
    timers_cancel(conn->worker->conns->timers, &conn->timer);
    list_remove(&conn->queued);
    list_append(&conn->worker->conns->closed, &conn->queued);
    if (conn->protocol->lost)
        conn->protocol->lost(conn, reason);
}

static void watch(struct conn *conn, enum poller_interest interest, bool wanted)
{
    unsigned interests = wanted ? conn->interests | interest : conn->interests & ~interest;
    if (!poller_watch(conn->worker->conns->poller, conn->fd, conn, &conn->interests, interests))
        conn_close(conn, REASON_OVERLOADED);
}

void conn_pause(struct conn *conn, bool paused)
{
    watch(conn, POLLER_READ, !paused);
}

void conn_schedule(struct conn *conn)
{
    if (list_is_empty(&conn->queued))
        list_append(&conn->worker->conns->scheduled, &conn->queued);
}

static struct output *take_output(struct conns *conns)
{
    struct output *output = conns->spares;
    if (!output)
        return calloc(1, sizeof *output);
    conns->spares = output->next_spare;
    conns->spare_bytes -= sizeof *output + output->bytes.capacity;
    return output;
}

static void give_output(struct conns *conns, struct output *output)
{
    size_t bytes = sizeof *output + output->bytes.capacity;
    if (conns->spare_bytes + bytes > SPARE_BYTES) {
        buffer_free(&output->bytes);
        free(output);
        return;
    }
    buffer_clear(&output->bytes);
    output->next_spare = conns->spares;
    conns->spares = output;
    conns->spare_bytes += bytes;
}

struct buffer *conn_output(struct conn *conn)
{
    struct conns *conns = conn->worker->conns;
    if (!conn->output && !conn->closed)
        conn->output = take_output(conns);
    if (!conn->output)
        conn_close(conn, REASON_OVERLOADED);
    return conn->closed ? &conns->discard : &conn->output->bytes;
}

size_t conn_unsent_bytes(const struct conn *conn)
{
    return conn->output ? conn->output->bytes.length : 0;
}

static void count_spill(struct conn *conn, size_t bytes)
{
    slab_count(&conn->worker->counters->spill_bytes, (int64_t)(bytes - conn->output->spilled));
    conn->output->spilled = bytes;
}

static void drop_output(struct conn *conn)
{
    if (!conn->output)
        return;
    count_spill(conn, 0);
    give_output(conn->worker->conns, conn->output);
    conn->output = NULL;
}

/* The rest may be held for long, so it moves to memory of just its size. */
static void keep_rest(struct conn *conn, size_t written)
{
    struct buffer rest = {0};
    buffer_append_text(&rest, text_skip(buffer_text(&conn->output->bytes), written));
    buffer_free(&conn->output->bytes);
    conn->output->bytes = rest;
    count_spill(conn, rest.length);
    if (rest.failed)
        conn_close(conn, REASON_OVERLOADED);
}

static void linger(struct conn *conn)
{
    io_tls_close_notify(conn->tls);
    if (shutdown(conn->fd, SHUT_WR) != 0) {
        conn_close(conn, REASON_CLIENT_CLOSED);
        return;
    }
    uint64_t wait_ms = conn->worker->draining ? DRAIN_GRACE_MS : LINGER_MS;
    conn->deadline_ms = min_u64(conn->deadline_ms, clock_monotonic_ms() + wait_ms);
    set_timer(conn);
    conn_pause(conn, false);
}

static void tell_waiting(struct conn *conn)
{
    if (!conn->closed && conn->protocol->waiting)
        conn->protocol->waiting(conn);
}

static void write_output(struct conn *conn)
{
    if (conn->output->bytes.failed) {
        conn_close(conn, REASON_OVERLOADED);
        return;
    }
    struct io_result result = io_write(conn->fd, conn->tls, buffer_text(&conn->output->bytes));
    if (result.ended) {
        conn_close(conn, result.ended);
        return;
    }
    bool was_blocked = conn->blocked;
    conn->blocked = result.wants_room;
    if (conn->blocked)
        keep_rest(conn, result.bytes);
    else
        drop_output(conn);
    watch(conn, POLLER_WRITE, conn->blocked);
    if (peer_note_write(conn, was_blocked, result.bytes))
        set_timer(conn);
    if (was_blocked || conn->blocked)
        tell_waiting(conn);
}

bool conn_write(struct conn *conn)
{
    if (conn->output && !conn->blocked && !conn->closed)
        write_output(conn);
    return !conn->output && !conn->closed;
}

void conn_finish(struct conn *conn)
{
    if (conn->finishing || conn->closed)
        return;
    conn_set_deadline(conn, clock_monotonic_ms() + conn->worker->config->liveness.drain_timeout_ms);
    conn->finishing = true;
    if (conn_write(conn))
        linger(conn);
}

static void shake_hands(struct conn *conn)
{
    struct io_result result = io_tls_handshake(conn->tls);
    watch(conn, POLLER_WRITE, result.wants_room);
    if (result.ended || conn->closed) {
        /* Without a reset, so that the client gets the alert. */
        conn_close(conn, REASON_CLIENT_CLOSED);
    } else if (SSL_is_init_finished(conn->tls)) {
        conn->handshaking = false;
        conn_expect_input(conn, true);
        if (io_tls_chose_http2(conn->tls))
            http2_begin(conn);
    }
}

static void on_writable(struct conn *conn)
{
    write_output(conn);
    if (conn->blocked || conn->closed)
        return;
    if (conn->finishing)
        linger(conn);
    else
        conn_schedule(conn);
}

static void on_end_of_input(struct conn *conn, enum end_reason reason)
{
    bool orderly = reason == REASON_CLIENT_CLOSED;
    if (FAULT(ignore_eof) || (orderly && conn->finishing && conn->blocked)) {
        conn_pause(conn, true);
    } else if (orderly && !conn->finishing && conn->protocol->half_closed) {
        conn_pause(conn, true);
        conn->protocol->half_closed(conn);
    } else {
        conn_close(conn, reason);
    }
}

static void on_readable(struct conn *conn)
{
    struct conns *conns = conn->worker->conns;
    struct io_result result = io_read(conn->fd, conn->tls, conns->input, sizeof conns->input);
    if (result.bytes > 0 && !conn->finishing)
        conn->protocol->received(conn, (struct text){conns->input, result.bytes});
    if (result.ended && !conn->closed)
        on_end_of_input(conn, result.ended);
}

static bool is_ready_for(const struct conn *conn, unsigned ready, enum poller_interest interest)
{
    return !conn->closed && (ready & conn->interests & interest);
}

static void on_ready(void *owner, unsigned ready)
{
    struct conn *conn = owner;
    if (conn->handshaking) {
        if (!conn->closed && conn->worker->conns->handshake_steps++ < HANDSHAKE_STEPS_PER_TURN)
            shake_hands(conn);
        return;
    }
    if (is_ready_for(conn, ready, POLLER_READ))
        on_readable(conn);
    if (is_ready_for(conn, ready, POLLER_WRITE))
        on_writable(conn);
}

static void on_timer(struct timer *timer, void *context)
{
    (void)context;
    struct conn *conn = container_of(timer, struct conn, timer);
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= conn->look_ms) {
        bool was_waiting = conn->wait != CAUSE_NONE;
        enum end_reason reason = peer_look(conn, now_ms);
        if (reason)
            conn_close(conn, reason);
        else if (was_waiting || conn->wait != CAUSE_NONE)
            tell_waiting(conn);
    }
    if (now_ms >= conn->deadline_ms && !conn->closed) {
        conn->deadline_ms = UINT64_MAX;
        if (conn->finishing || conn->handshaking)
            conn_close(conn, REASON_CLIENT_CLOSED);
        else
            conn->protocol->timed_out(conn);
    }
    set_timer(conn);
}

static void count_connections(struct worker *worker, int change)
{
    slab_count(&worker->counters->connections, change);
    board_post_connections(worker->board, worker->counters->connections);
}

static bool set_up(struct conn *conn, const struct address *peer)
{
    struct worker *worker = conn->worker;
    conn->socket = calloc(1, sizeof *conn->socket);
    if (!conn->socket)
        return false;
    conn->is_unix = !address_to_ip(peer, &conn->socket->peer_ip, &conn->socket->peer_port);
    conn->socket->family = conn->is_unix ? AF_UNIX : (uint8_t)peer->storage.ss_family;
    int size = UNIX_SEND_BUFFER_BYTES;
    if (conn->is_unix && setsockopt(conn->fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) != 0)
        return false;
    SSL_CTX *context = worker->tls.by_listener[conn->listener];
    if (context && !(conn->tls = io_tls_new(conn->fd, context)))
        return false;
    conn->handshaking = context != NULL;
    return timers_reserve(worker->conns->timers, worker->counters->connections) &&
           poller_watch(worker->conns->poller, conn->fd, conn, &conn->interests, POLLER_READ);
}

void conn_open(struct worker *worker, int fd, size_t listener, const struct address *peer)
{
    struct conn *conn = calloc(1, sizeof *conn);
    if (!conn) {
        close(fd);
        return;
    }
    conn->fd = fd;
    conn->worker = worker;
    conn->protocol = &http1_protocol;
    conn->listener = (uint8_t)listener;
    conn->deadline_ms = conn->look_ms = UINT64_MAX;
    list_init(&conn->queued);
    list_append(&worker->conns->all, &conn->all);
    count_connections(worker, 1);
    if (set_up(conn, peer))
        conn_expect_input(conn, true);
    else
        conn_close(conn, REASON_OVERLOADED);
}

static void destroy(struct conn *conn)
{
    if (conn->protocol->release)
        conn->protocol->release(conn);
    drop_output(conn);
    /* If this fails the close is merely an orderly one. */
    if (conn->reset)
        (void)setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                         sizeof(struct linger));
    if (conn->tls)
        SSL_free(conn->tls);
    /* It is refused only for a socket that is not watched. */
    (void)poller_watch(conn->worker->conns->poller, conn->fd, conn, &conn->interests, 0);
    close(conn->fd);
    list_remove(&conn->all);
    count_connections(conn->worker, -1);
    free(conn->socket);
    free(conn);
}

void conns_reap(struct worker *worker)
{
    for (struct list *node; (node = list_take(&worker->conns->closed));)
        destroy(container_of(node, struct conn, queued));
    worker->conns->handshake_steps = 0;
}

void conns_proceed(struct worker *worker)
{
    /* One that schedules itself again waits for the next turn. */
    struct list *scheduled = &worker->conns->scheduled, end_of_turn;
    list_append(scheduled, &end_of_turn);
    for (struct list *node; (node = list_take(scheduled)) != &end_of_turn;) {
        struct conn *conn = container_of(node, struct conn, queued);
        if (!conn->finishing && conn->protocol->proceed)
            conn->protocol->proceed(conn);
        conn_write(conn);
    }
}

bool conns_have_work(const struct worker *worker)
{
    return !list_is_empty(&worker->conns->scheduled);
}

void conns_drain(struct worker *worker)
{
    uint64_t grace_ms = clock_monotonic_ms() + DRAIN_GRACE_MS;
    list_for_each (node, &worker->conns->all) {
        struct conn *conn = container_of(node, struct conn, all);
        if (conn->finishing || conn->handshaking) {
            conn->deadline_ms = min_u64(conn->deadline_ms, grace_ms);
            set_timer(conn);
        } else if (!conn->closed && conn->protocol->drain) {
            conn->protocol->drain(conn);
        }
    }
}

void conns_close_all(struct worker *worker, enum end_reason reason)
{
    list_for_each (node, &worker->conns->all)
        conn_close(container_of(node, struct conn, all), reason);
}

bool conns_start(struct worker *worker)
{
    struct conns *conns = worker->conns = calloc(1, sizeof *conns);
    if (!conns)
        return false;
    list_init(&conns->all);
    list_init(&conns->scheduled);
    list_init(&conns->closed);
    conns->discard.failed = true;
    conns->timers = timers_new(worker->base, on_timer, worker);
    conns->poller = poller_new(worker->base, on_ready);
    return conns->timers && conns->poller;
}

void conns_stop(struct worker *worker)
{
    if (!worker->conns)
        return;
    timers_free(worker->conns->timers);
    poller_free(worker->conns->poller);
    while (worker->conns->spares) {
        struct output *spare = take_output(worker->conns);
        buffer_free(&spare->bytes);
        free(spare);
    }
    free(worker->conns);
}
