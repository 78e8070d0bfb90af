/* Runs a command that needs no code of its own in ssectl: sends one request, and prints each field
 * of the reply on a line. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/output/table.h"

#define VALUE_COLUMN 13

static enum status print_fields(struct canvas *canvas, const json_t *reply)
{
    struct buffer cell = {0};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)reply, name, value) {
        /* The warnings have already gone to standard error. */
        if (strcmp(name, "ok") == 0 || strcmp(name, "warnings") == 0)
            continue;
        buffer_clear(&cell);
        table_format(&cell, CELL_TEXT, value);
        canvas_put(canvas, STYLE_DIM, "%s ", name);
        canvas_pad(canvas, STYLE_PLAIN, VALUE_COLUMN);
        canvas_put_text(canvas, STYLE_PLAIN, buffer_text(&cell), SIZE_MAX);
        canvas_newline(canvas);
    }
    buffer_free(&cell);
    return STATUS_DONE;
}

enum status run_simple(const struct command_line *command_line)
{
    return request_run(command_line, print_fields);
}
