/* Accepts admin connections. When accept fails, as it does when file descriptors run out, the
 * listener pauses briefly so that the loop does not spin. */
#include "admin/socket/listener.h"

#include "admin/context.h"
#include "admin/socket/connection_set.h"
#include "base/os/degradation.h"
#include "base/os/loop.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 100

struct admin_listener {
    struct event *accept_event, *pause_timer;
    struct admin_connections connections;
};

static void pause_accepting(struct admin_listener *listener)
{
    degradation_report(DEGRADED_OUT_OF_DESCRIPTORS, "admin socket: %s", strerror(errno));
    if (loop_set_timer(listener->pause_timer, PAUSE_MS))
        event_del(listener->accept_event);
}

static void on_readable(evutil_socket_t listen_fd, short what, void *context)
{
    (void)what;
    struct admin_listener *listener = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
                pause_accepting(listener);
            return;
        }
        admin_connections_add(&listener->connections, fd);
    }
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    admin_listener_set_accepting(context, true);
}

struct admin_listener *admin_listener_new(struct admin *admin, int fd, bool is_publish_socket)
{
    struct admin_listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return NULL;
    bool has_connections = admin_connections_init(&listener->connections, admin, is_publish_socket);
    listener->accept_event =
        event_new(admin->base, fd, EV_READ | EV_PERSIST, on_readable, listener);
    listener->pause_timer = evtimer_new(admin->base, on_pause_over, listener);
    if (!has_connections || !listener->accept_event || !listener->pause_timer) {
        admin_listener_free(listener);
        return NULL;
    }
    return listener;
}

void admin_listener_free(struct admin_listener *listener)
{
    if (!listener)
        return;
    admin_connections_close(&listener->connections);
    if (listener->accept_event)
        event_free(listener->accept_event);
    if (listener->pause_timer)
        event_free(listener->pause_timer);
    free(listener);
}

void admin_listener_set_accepting(struct admin_listener *listener, bool is_accepting)
{
    if (!listener)
        return;
    event_del(listener->pause_timer);
    if (!is_accepting)
        event_del(listener->accept_event);
    else if (event_add(listener->accept_event, NULL) != 0)
        logging_error("admin socket: cannot wait for clients: %s", strerror(errno));
}

void admin_listener_resume(struct admin_listener *listener)
{
    if (listener)
        admin_connections_resume(&listener->connections);
}

struct admin_connections *admin_listener_connections(struct admin_listener *listener)
{
    return listener ? &listener->connections : NULL;
}
