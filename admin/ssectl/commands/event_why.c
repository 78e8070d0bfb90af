/* ssectl event and ssectl why, which each ask about one event. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/output/explain.h"

static enum status print_event(struct canvas *canvas, const json_t *reply)
{
    static const struct column facts[] = {
        {.title = "Event", .field = "id"},
        {.title = "Retained", .field = "retained"},
        {.title = "Time", .field = "time_ms", .format = CELL_TIME},
        {.title = "Topics", .field = "topics"},
        {.title = "Bytes", .field = "bytes", .format = CELL_BYTES},
        {.title = "Subject", .field = "publisher.subject"},
        {.title = "Peer", .field = "publisher.peer"},
        {0},
    };
    explain_facts(canvas, facts, reply);
    return STATUS_DONE;
}

enum status run_event(const struct command_line *command_line)
{
    return request_run(command_line, print_event);
}

static enum status print_answer(struct canvas *canvas, const json_t *reply)
{
    canvas_wrap(canvas, STYLE_PLAIN, 0, "%s", reply_string(reply, "answer"));
    return STATUS_DONE;
}

enum status run_why(const struct command_line *command_line)
{
    return request_run(command_line, print_answer);
}
