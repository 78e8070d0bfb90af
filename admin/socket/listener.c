/* Out of descriptors, it stops accepting for a moment rather than spin. */
#include "admin/socket/listener.h"

#include "admin/context.h"
#include "admin/socket/connection.h"
#include "base/os/loop.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_CLIENTS 1024
#define ACCEPTS_PER_TURN 32
#define PAUSE_MS 100

struct server {
    struct event *acceptable, *pause;
    struct clients clients;
    bool is_failing;
};

static void turn_away(int fd)
{
    struct text line = TEXT("{\"ok\":false,\"error\":{\"code\":\"unavailable\",\"message\":"
                            "\"this socket has too many clients; close some, or share one\"}}\n");
    send(fd, line.bytes, line.length, MSG_NOSIGNAL);
    close(fd);
}

static void pause_accepting(struct server *server)
{
    if (!server->is_failing)
        logging_warning("admin socket: cannot accept a client: %s", strerror(errno));
    server->is_failing = true;
    if (loop_set_timer(server->pause, PAUSE_MS))
        event_del(server->acceptable);
}

static void on_acceptable(evutil_socket_t listener, short what, void *context)
{
    (void)what;
    struct server *server = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
                pause_accepting(server);
            return;
        }
        server->is_failing = false;
        if (server->clients.count < MAX_CLIENTS)
            clients_add(&server->clients, fd);
        else
            turn_away(fd);
    }
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    server_accept(context, true);
}

struct server *server_new(struct admin *admin, int fd, bool is_publish_socket)
{
    struct server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    clients_init(&server->clients, admin, is_publish_socket);
    server->acceptable = event_new(admin->base, fd, EV_READ | EV_PERSIST, on_acceptable, server);
    server->pause = evtimer_new(admin->base, on_pause_over, server);
    if (!server->acceptable || !server->pause) {
        server_free(server);
        return NULL;
    }
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    clients_close(&server->clients);
    if (server->acceptable)
        event_free(server->acceptable);
    if (server->pause)
        event_free(server->pause);
    free(server);
}

void server_accept(struct server *server, bool is_accepting)
{
    if (!server)
        return;
    event_del(server->pause);
    if (!is_accepting)
        event_del(server->acceptable);
    else if (event_add(server->acceptable, NULL) != 0)
        logging_error("admin socket: cannot wait for clients: %s", strerror(errno));
}

void server_resume(struct server *server)
{
    if (server)
        clients_resume(&server->clients);
}
