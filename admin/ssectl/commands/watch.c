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
    canvas_put(&canvas, STYLE_DIM, "%s  ", format_time(reply_number(change, "time_ms")).text);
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
static enum status probe(const struct command_line *command_line)
{
    struct admin_socket admin;
    struct text line;
    bool alive = admin_socket_open(&admin, command_line);
    if (alive) {
        request_begin(&admin.output, "health");
        request_end(&admin.output);
        alive = admin_socket_receive(&admin, &line);
    }
    enum status status = alive ? STATUS_DONE : admin_socket_print_error(&admin);
    admin_socket_close(&admin);
    return status;
}

static enum status follow(struct admin_socket *admin, const struct command_line *command_line)
{
    request_begin(&admin->output, "watch");
    request_add_arguments(&admin->output, command_line, 0);
    request_end(&admin->output);
    json_t *reply;
    enum status status = request_await_reply(admin, command_line->json, &reply);
    json_decref(reply);

    bool to_terminal = !command_line->json && isatty(STDOUT_FILENO);
    if (status == STATUS_DONE && to_terminal)
        print_error("watching; Ctrl-C stops");
    while (status == STATUS_DONE) {
        struct text line;
        while (line_reader_take(&admin->input, &line))
            (to_terminal ? print_change : print_line)(line);
        if (fflush(stdout) != 0)
            break;
        struct pollfd ready = admin_socket_pollfd(admin);
        if (poll_retrying(&ready, 1, admin->timeout_ms) == 0)
            status = probe(command_line);
        else if (!admin_socket_transfer(admin))
            status = admin_socket_print_error(admin);
    }
    return status;
}

enum status run_watch(const struct command_line *command_line)
{
    struct admin_socket admin;
    enum status status = admin_socket_open(&admin, command_line) ? follow(&admin, command_line)
                                                                 : admin_socket_print_error(&admin);
    admin_socket_close(&admin);
    return status;
}
