/* ssectl watch: prints changes to streams and workers as the broker reports them. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/output/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static void put_stream(struct canvas *canvas, const json_t *change)
{
    static const char *const fields[] = {"id", "peer", "subject", "topics", "cause", "reason"};
    struct buffer value = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *field = json_object_get(change, fields[i]);
        if (!field || json_is_null(field))
            continue;
        buffer_clear(&value);
        table_format(&value, CELL_TEXT, field);
        canvas_put(canvas, STYLE_DIM, "  %s ", fields[i]);
        canvas_put_text(canvas, STYLE_PLAIN, buffer_text(&value), SIZE_MAX);
    }
    buffer_free(&value);
}

static void print_change(struct text line)
{
    json_t *change = reply_parse(line);
    const char *event = reply_string(change, "event");
    struct canvas canvas = canvas_for_output();
    canvas_put(&canvas, STYLE_DIM, "%s  ", label_time(reply_number(change, "time_ms")).text);
    if (strcmp(event, "missed") == 0) {
        canvas_put(&canvas, STYLE_BAD, "missed %" PRIu64 " lines by reading too slowly",
                   reply_number(change, "count"));
    } else if (strcmp(event, "worker_died") == 0) {
        canvas_put(&canvas, STYLE_BAD, "worker %" PRIu64 " died with %" PRIu64 " streams",
                   reply_number(change, "worker"), reply_number(change, "streams"));
    } else {
        canvas_put(&canvas, reply_verdict_style(change), "%-9s", event);
        put_stream(&canvas, change);
    }
    canvas_newline(&canvas);
    canvas_print(&canvas);
    json_decref(change);
}

/* Checks on a second connection that the broker still answers. A silent watch can mean either that
 * nothing has changed or that the broker has stopped. */
static enum status probe(const struct invocation *invocation)
{
    struct connection connection;
    struct text line;
    bool alive = connection_open(&connection, invocation);
    if (alive) {
        call_begin(&connection.output, "health");
        call_end(&connection.output);
        alive = connection_receive(&connection, &line);
    }
    enum status status = alive ? STATUS_DONE : connection_complain(&connection);
    connection_close(&connection);
    return status;
}

static enum status follow(struct connection *connection, const struct invocation *invocation)
{
    call_begin(&connection->output, "watch");
    call_add_arguments(&connection->output, invocation, NULL);
    call_end(&connection->output);
    json_t *reply;
    enum status status = call_await(connection, invocation->json, &reply);
    json_decref(reply);

    bool for_people = !invocation->json && isatty(STDOUT_FILENO);
    if (status == STATUS_DONE && for_people)
        complain("watching; Ctrl-C stops");
    while (status == STATUS_DONE) {
        struct text line;
        while (lines_take(&connection->input, &line))
            (for_people ? print_change : print_line)(line);
        if (fflush(stdout) != 0)
            break;
        struct pollfd ready = connection_pollfd(connection);
        if (poll_for(&ready, 1, connection->timeout_ms) == 0)
            status = probe(invocation);
        else if (!connection_transfer(connection))
            status = connection_complain(connection);
    }
    return status;
}

enum status run_watch(const struct invocation *invocation)
{
    struct connection connection;
    enum status status = connection_open(&connection, invocation)
                             ? follow(&connection, invocation)
                             : connection_complain(&connection);
    connection_close(&connection);
    return status;
}
