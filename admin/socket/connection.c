/* Whatever happens to a client ends in `work`, which takes the lines that can be taken, writes, and
 * decides what to wait for. Completions only wake it, so none ever runs inside another. */
#include "admin/socket/connection.h"

#include "admin/commands/table.h"
#include "admin/commands/watch_poll.h"
#include "admin/context.h"
#include "admin/socket/line_reader.h"
#include "base/os/loop.h"

#include <event2/event.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* A byte of data may be written as \u0000. The rest is room for the other fields. */
#define ESCAPED_BYTES_PER_BYTE 6
#define LINE_SLACK_BYTES (64u << 10)
/* Past this, in all of a socket's clients together, only short lines are taken. */
#define MAX_INPUT_BYTES (256u << 20)
#define KEPT_SCRATCH_BYTES (256u << 10)
#define HANG_UP_CHECK_MS 500

struct client {
    struct list node;
    struct clients *clients;
    int fd;
    struct event *readable, *writable, *wake;
    struct inlet inlet;
    struct outlet outlet;
    struct replies replies;
    size_t counted_bytes; /* its part of input_bytes */
    bool is_crowded_out;  /* its line is being cut for want of memory, not for its length */

    bool is_alone;     /* the reply that is owed is to a command that nothing may overlap */
    bool is_held_back; /* the next line waits for earlier replies */
    bool is_congested; /* the next line waits for the host */
    struct job *job;
    struct reply *job_reply;
    struct watcher *watcher;
};

static void client_free(struct client *client)
{
    replies_abandon(&client->replies);
    if (client->job) {
        job_free(client->job);
        reply_succeed(client->job_reply, TEXT(""));
    }
    watcher_free(client->watcher);
    struct event *events[] = {client->readable, client->writable, client->wake};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    close(client->fd);
    buffer_free(&client->inlet.bytes);
    buffer_free(&client->outlet.lines);
    list_remove(&client->node);
    client->clients->count--;
    client->clients->input_bytes -= client->counted_bytes;
    free(client);
}

static size_t max_line_bytes(const struct config *config)
{
    return (config->limits.event_bytes + config->limits.selectors * TOPIC_MAX_BYTES) *
               ESCAPED_BYTES_PER_BYTE +
           LINE_SLACK_BYTES;
}

static void on_job_finished(void *owner, struct job *job)
{
    struct client *client = owner;
    if (job->answer.failed)
        reply_fail(client->job_reply,
                   &(struct error){ERROR_UNAVAILABLE, "the broker is out of memory"});
    else
        reply_succeed(client->job_reply, buffer_text(&job->answer));
    job_free(job);
    client->job = NULL;
}

static bool begin_watching(struct client *client, struct call *call, struct reply *reply)
{
    struct watcher *watcher =
        watcher_new(client->clients->admin->watch, call, &client->outlet, client->wake);
    if (!watcher)
        return false;
    watcher_free(client->watcher);
    client->watcher = watcher;
    reply_succeed(reply, TEXT(""));
    return true;
}

static bool run(struct client *client, const struct command *command, struct call *call,
                struct reply *reply)
{
    struct admin *admin = client->clients->admin;
    if (command->is_watch)
        return begin_watching(client, call, reply);
    if (command->act)
        return command->act(admin, call, reply);
    client->job = command->ask(admin, call);
    client->job_reply = reply;
    if (client->job)
        job_start(client->job, on_job_finished, client);
    return client->job != NULL;
}

static void refuse_cut_line(struct client *client, struct text line)
{
    struct text ref = call_ref_in_head((struct text){line.bytes, INLET_END_BYTES});
    if (!ref.bytes)
        ref = call_ref_in_tail(text_skip(line, line.length - INLET_END_BYTES));
    const struct config *config = client->clients->admin->config;
    struct error error;
    if (client->is_crowded_out)
        error_set(&error, ERROR_UNAVAILABLE,
                  "too many long requests are arriving at once; try again");
    else
        error_set(&error, ERROR_TOO_LARGE,
                  "the request is longer than %zu bytes; limits.event_bytes allows %zu of data",
                  max_line_bytes(config), (size_t)config->limits.event_bytes);
    struct reply *reply = reply_begin(&client->replies, ref);
    if (reply)
        reply_fail(reply, &error);
}

/* False if the line must wait; it is then parsed again later. */
static bool serve(struct client *client, struct text line)
{
    struct scanner blank = scan_start(line);
    if (scan_is_at_end(&blank))
        return true;

    struct clients *clients = client->clients;
    const struct master_api *host = &clients->admin->host;
    struct error error;
    struct call call;
    const struct command *command = call_parse(&call, line, &clients->scratch, &error)
                                        ? command_find(&call, clients->is_publish_socket)
                                        : NULL;
    if (command) {
        client->is_held_back = !command->is_publishing && client->replies.count > 0;
        client->is_congested = command->is_publishing && host->is_congested(host->context);
        if (client->is_held_back || client->is_congested)
            return false;
        client->is_alone = !command->is_publishing;
    }
    struct reply *reply = reply_begin(&client->replies, call.fields[FIELD_REF].raw);
    if (reply && (!command || !run(client, command, &call, reply)))
        reply_fail(reply, &error);
    return true;
}

static bool may_serve(struct client *client)
{
    if (client->replies.count == 0)
        client->is_alone = client->is_held_back = false;
    return !client->is_alone && !client->is_held_back && !client->is_congested &&
           !replies_are_full(&client->replies) && !outlet_is_full(&client->outlet);
}

/* True if it stopped for want of a line. */
static bool serve_lines(struct client *client)
{
    for (struct line line; inlet_peek(&client->inlet, &line); inlet_take(&client->inlet, line)) {
        if (!may_serve(client))
            return false;
        if (line.is_cut)
            refuse_cut_line(client, line.text);
        else if (!serve(client, line.text))
            return false;
    }
    return true;
}

/* After a half-close the socket is readable for ever, so a full close has to be looked for. */
static bool is_still_watching(struct client *client)
{
    struct pollfd probe = {.fd = client->fd};
    return client->watcher && !client->outlet.is_broken && poll(&probe, 1, 0) <= 0 &&
           loop_set_timer(client->wake, HANG_UP_CHECK_MS);
}

static bool want(struct event *event, bool is_wanted)
{
    return (is_wanted ? event_add(event, NULL) : event_del(event)) == 0;
}

static void work(struct client *client)
{
    struct clients *clients = client->clients;
    bool is_hungry = serve_lines(client);
    if (clients->scratch.capacity > KEPT_SCRATCH_BYTES)
        buffer_free(&clients->scratch);
    clients->input_bytes += client->inlet.bytes.capacity - client->counted_bytes;
    client->counted_bytes = client->inlet.bytes.capacity;

    outlet_flush(&client->outlet, client->fd);
    bool has_output = outlet_backlog(&client->outlet) > 0;
    bool is_answered =
        is_hungry && client->inlet.has_ended && client->replies.count == 0 && !has_output;
    /* If the flush has made room for more lines, a writable socket brings us back next turn. */
    bool can_go_on = !is_hungry && may_serve(client);
    if ((is_answered && !is_still_watching(client)) ||
        !want(client->readable, is_hungry && !client->inlet.has_ended) ||
        !want(client->writable, has_output || can_go_on))
        client_free(client);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    work(context);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct client *client = context;
    if (!client->inlet.is_cut)
        client->is_crowded_out = client->clients->input_bytes > MAX_INPUT_BYTES;
    inlet_read(&client->inlet, fd,
               client->is_crowded_out ? INLET_READ_BYTES
                                      : max_line_bytes(client->clients->admin->config));
    work(client);
}

void clients_add(struct clients *clients, int fd)
{
    struct client *client = calloc(1, sizeof *client);
    if (!client) {
        close(fd);
        return;
    }
    struct event_base *base = clients->admin->base;
    client->clients = clients;
    client->fd = fd;
    client->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, client);
    client->writable = event_new(base, fd, EV_WRITE | EV_PERSIST, on_wake, client);
    client->wake = evtimer_new(base, on_wake, client);
    replies_init(&client->replies, &client->outlet, client->wake);
    list_append(&clients->all, &client->node);
    clients->count++;
    if (!client->readable || !client->writable || !client->wake || !want(client->readable, true))
        client_free(client);
}

void clients_resume(struct clients *clients)
{
    list_for_each (node, &clients->all) {
        struct client *client = container_of(node, struct client, node);
        if (client->is_congested)
            event_active(client->wake, 0, 0);
        client->is_congested = false;
    }
    /* Whoever wakes first may use up the room, so they take turns at being first. */
    struct list *first = list_take(&clients->all);
    if (first)
        list_append(&clients->all, first);
}

void clients_init(struct clients *clients, struct admin *admin, bool is_publish_socket)
{
    *clients = (struct clients){.admin = admin, .is_publish_socket = is_publish_socket};
    list_init(&clients->all);
}

void clients_close(struct clients *clients)
{
    for (struct list *node; (node = list_take(&clients->all));) {
        struct client *client = container_of(node, struct client, node);
        outlet_flush(&client->outlet, client->fd);
        client_free(client);
    }
    buffer_free(&clients->scratch);
}
