/* Applies the limits that the connections of a socket share. A periodic check finds the clients
 * that hold memory and make no progress. They get liveness.stall_timeout, but only
 * liveness.stuck_after while the socket is over its budget, because other clients are then being
 * slowed or refused. */
#include "admin/socket/connection_set.h"

#include "admin/context.h"
#include "admin/socket/client_limits.h"
#include "admin/socket/connection_internal.h"
#include "base/os/degradation.h"
#include "base/os/loop.h"

#include <sys/socket.h>
#include <unistd.h>

/* Beyond these budgets, each connection is held to SMALL_BYTES. */
#define INPUT_BUDGET_BYTES (256u << 20)
#define OUTPUT_BUDGET_BYTES (32u << 20)
/* A single reply can be large. Beyond this total, clients are disconnected without waiting. */
#define MAX_OUTPUT_BYTES (192u << 20)
/* An estimate of the memory of a pending reply, apart from its `ref` and its origin's texts. */
#define PENDING_REPLY_BYTES 256
#define LINES_PER_TURN 4096
#define LEAST_LINES_PER_TURN 8
#define LONGEST_CHECK_INTERVAL_MS 1000

#define CONNECTION(link) container_of(link, struct admin_connection, node)

static void report_limit(const struct admin_connections *connections, const char *what)
{
    degradation_report(DEGRADED_LOCAL_CLIENTS_LIMITED, "on the %s socket, %s",
                       connections->is_publish_socket ? "publish" : "admin", what);
}

static size_t pending_reply_bytes(const struct admin_connection *connection)
{
    return connection->replies.bytes + connection->replies.count * PENDING_REPLY_BYTES;
}

void admin_connection_count_memory(struct admin_connection *connection)
{
    struct admin_connections *connections = connection->connections;
    size_t input = connection->input.bytes.capacity;
    size_t output = connection->output.lines.capacity + pending_reply_bytes(connection);
    bool has_grown = output > connection->counted_output_bytes;
    connections->input_bytes += input - connection->counted_input_bytes;
    connections->output_bytes += output - connection->counted_output_bytes;
    connection->counted_input_bytes = input;
    connection->counted_output_bytes = output;
    if (has_grown && connections->output_bytes > MAX_OUTPUT_BYTES)
        event_active(connections->check_timer, EV_TIMEOUT, 0);
}

bool admin_connections_are_over_input_budget(const struct admin_connections *connections)
{
    return connections->input_bytes > INPUT_BUDGET_BYTES;
}

bool admin_connection_has_room_for_replies(const struct admin_connection *connection)
{
    if (connection->connections->output_bytes > OUTPUT_BUDGET_BYTES)
        return output_buffer_backlog(&connection->output) + pending_reply_bytes(connection) <
               SMALL_BYTES;
    return !reply_queue_is_full(&connection->replies) &&
           !output_buffer_is_full(&connection->output);
}

/* Timeouts. */

static bool has_expired(uint64_t since_ms, uint64_t now_ms, uint64_t timeout_ms)
{
    return since_ms != 0 && now_ms - since_ms >= timeout_ms;
}

static void check_input(struct admin_connection *connection, uint64_t now_ms, uint64_t timeout_ms)
{
    if (has_expired(connection->long_line_since_ms, now_ms, timeout_ms)) {
        report_limit(connection->connections, "a client did not finish a long request");
        connection->discard_cause = DISCARD_TIMED_OUT;
        connection->long_line_since_ms = 0;
        line_reader_discard_line(&connection->input);
    }
    line_reader_shrink(&connection->input);
    if (connection->output.lines.length == 0 && !connection->output.lines.failed)
        buffer_free(&connection->output.lines);
    admin_connection_count_memory(connection);
}

static void disconnect_for_not_reading(struct admin_connection *connection)
{
    report_limit(connection->connections, "a client did not read its replies");
    admin_connection_free(connection);
}

/* Returns the client with much unread output that has gone the longest without reading, or NULL. */
static struct admin_connection *find_slowest_reader(const struct admin_connections *connections)
{
    struct admin_connection *slowest = NULL;
    list_for_each (node, &connections->all) {
        struct admin_connection *connection = CONNECTION(node);
        if (connection->unread_since_ms && connection->counted_output_bytes > SMALL_BYTES &&
            (!slowest || connection->unread_since_ms < slowest->unread_since_ms))
            slowest = connection;
    }
    return slowest;
}

static void schedule_check(struct admin_connections *connections)
{
    const struct config *config = connections->admin->config;
    uint64_t shortest_ms =
        min_u64(config->liveness.stuck_after_ms, config->liveness.stall_timeout_ms);
    if (!loop_set_timer(connections->check_timer,
                        min_u64(shortest_ms / 4 + 1, LONGEST_CHECK_INTERVAL_MS)))
        logging_error("admin socket: cannot set a timer: out of memory");
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct admin_connections *connections = context;
    const struct config *config = connections->admin->config;
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t long_ms = config->liveness.stall_timeout_ms;
    uint64_t short_ms = min_u64(config->liveness.stuck_after_ms, long_ms);
    bool is_input_short = admin_connections_are_over_input_budget(connections);
    bool is_output_short = connections->output_bytes > OUTPUT_BUDGET_BYTES;
    list_for_each (node, &connections->all) {
        struct admin_connection *connection = CONNECTION(node);
        check_input(connection, now_ms, is_input_short ? short_ms : long_ms);
        /* A watcher that pauses normally only misses lines. */
        if ((is_output_short || !connection->watcher) &&
            !admin_connection_has_room_for_replies(connection) &&
            has_expired(connection->unread_since_ms, now_ms, is_output_short ? short_ms : long_ms))
            disconnect_for_not_reading(connection);
    }
    for (struct admin_connection *slowest; connections->output_bytes > MAX_OUTPUT_BYTES &&
                                           (slowest = find_slowest_reader(connections));)
        disconnect_for_not_reading(slowest);
    if (connections->count > 0)
        schedule_check(connections);
}

/* The number of clients. */

static bool has_room_for_client(const struct admin_connections *connections,
                                struct client_limits limits)
{
    return connections->count - connections->operator_only_count <
           (connections->is_publish_socket ? limits.publish : limits.admin);
}

bool admin_connection_may_publish(struct admin_connection *connection)
{
    struct admin_connections *connections = connection->connections;
    if (connection->is_operator_only &&
        has_room_for_client(connections, client_limits_compute(connections->admin->config))) {
        connection->is_operator_only = false;
        connections->operator_only_count--;
    }
    return !connection->is_operator_only;
}

static void send_refusal(int fd)
{
    struct text line = TEXT("{\"ok\":false,\"error\":{\"code\":\"unavailable\",\"message\":"
                            "\"this socket has too many clients; close some, or share one\"}}\n");
    send(fd, line.bytes, line.length, MSG_NOSIGNAL);
}

static bool is_idle(const struct admin_connection *connection)
{
    return !connection->watcher && connection->replies.count == 0 &&
           output_buffer_backlog(&connection->output) == 0;
}

/* Disconnects the operator-only client that has been idle the longest. False if all are busy. */
static bool make_room_for_operator(struct admin_connections *connections)
{
    struct admin_connection *oldest = NULL;
    list_for_each (node, &connections->all) {
        struct admin_connection *connection = CONNECTION(node);
        if (connection->is_operator_only && is_idle(connection) &&
            (!oldest || connection->last_read_ms < oldest->last_read_ms))
            oldest = connection;
    }
    if (oldest) {
        send_refusal(oldest->fd);
        admin_connection_free(oldest);
    }
    return oldest != NULL;
}

struct admin_connection *admin_connections_add(struct admin_connections *connections, int fd)
{
    struct client_limits limits = client_limits_compute(connections->admin->config);
    bool is_full = !has_room_for_client(connections, limits);
    if (is_full)
        report_limit(connections, "there are too many clients");
    if (is_full &&
        (connections->is_publish_socket || (connections->operator_only_count >= limits.operators &&
                                            !make_room_for_operator(connections)))) {
        send_refusal(fd);
        close(fd);
        return NULL;
    }
    struct admin_connection *connection = admin_connection_new(connections, fd);
    if (!connection)
        return NULL;
    connection->is_operator_only = is_full;
    connections->operator_only_count += is_full;
    if (!evtimer_pending(connections->check_timer, NULL))
        schedule_check(connections);
    return connection;
}

/* The work of one turn. */

size_t admin_connections_lines_per_turn(const struct admin_connections *connections)
{
    return max_u64(LINES_PER_TURN / (connections->yielding_count + 1), LEAST_LINES_PER_TURN);
}

void admin_connection_yield(struct admin_connection *connection)
{
    /* Unlike event_active, a zero timer lets the loop poll its sockets first. */
    connection->is_yielding = loop_set_timer(connection->connections->next_turn, 0);
    connection->connections->yielding_count += connection->is_yielding;
}

static void on_next_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct admin_connections *connections = context;
    list_for_each (node, &connections->all) {
        if (CONNECTION(node)->is_yielding)
            event_active(CONNECTION(node)->wake, 0, 0);
        CONNECTION(node)->is_yielding = false;
    }
    connections->yielding_count = 0;
}

void admin_connections_resume(struct admin_connections *connections)
{
    list_for_each (node, &connections->all) {
        if (CONNECTION(node)->is_congested)
            event_active(CONNECTION(node)->wake, 0, 0);
        CONNECTION(node)->is_congested = false;
    }
    /* The first connection to wake may congest the master again, so rotate the list for
     * fairness. */
    struct list *first = list_take(&connections->all);
    if (first)
        list_append(&connections->all, first);
}

bool admin_connections_init(struct admin_connections *connections, struct admin *admin,
                            bool is_publish_socket)
{
    *connections = (struct admin_connections){
        .admin = admin,
        .is_publish_socket = is_publish_socket,
        .check_timer = evtimer_new(admin->base, on_check, connections),
        .next_turn = evtimer_new(admin->base, on_next_turn, connections),
    };
    list_init(&connections->all);
    return connections->check_timer && connections->next_turn;
}

void admin_connections_close(struct admin_connections *connections)
{
    for (struct list *node; (node = list_take(&connections->all));) {
        output_buffer_flush(&CONNECTION(node)->output, CONNECTION(node)->fd);
        admin_connection_free(CONNECTION(node));
    }
    buffer_free(&connections->scratch);
    if (connections->check_timer)
        event_free(connections->check_timer);
    if (connections->next_turn)
        event_free(connections->next_turn);
}
