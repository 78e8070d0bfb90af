/* ssectl close, revoke, reload and upgrade. Each sends one request and prints one line. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"

static enum status print_closed(struct canvas *canvas, const json_t *reply)
{
    uint64_t count = reply_number(reply, "closed");
    canvas_line(canvas, STYLE_PLAIN, "closed %s stream%s", format_count(count).text, plural(count));
    return STATUS_DONE;
}

enum status run_close(const struct command_line *command_line)
{
    if (!argument_value(command_line, "id") && !argument_value(command_line, "topic") &&
        !argument_value(command_line, "subject"))
        return usage_error(command_line, "say what to close: an ID, --topic or --subject");
    return request_run(command_line, print_closed);
}

static enum status print_revoked(struct canvas *canvas, const json_t *reply)
{
    canvas_put(canvas, STYLE_PLAIN, "revoked; ");
    return print_closed(canvas, reply);
}

enum status run_revoke(const struct command_line *command_line)
{
    return request_run(command_line, print_revoked);
}

static enum status print_reloaded(struct canvas *canvas, const json_t *reply)
{
    (void)reply;
    canvas_line(canvas, STYLE_PLAIN, "reloaded");
    return STATUS_DONE;
}

enum status run_reload(const struct command_line *command_line)
{
    return request_run(command_line, print_reloaded);
}

static enum status print_upgraded(struct canvas *canvas, const json_t *reply)
{
    if (reply_is_true(reply, "streams_kept"))
        canvas_line(canvas, STYLE_PLAIN, "upgraded to %s", reply_string(reply, "version"));
    else
        canvas_line(canvas, STYLE_PLAIN,
                    "restarting: %s cannot take over the open streams, so clients will resume",
                    reply_string(reply, "version"));
    return STATUS_DONE;
}

enum status run_upgrade(const struct command_line *command_line)
{
    return request_run(command_line, print_upgraded);
}
