/* Prints --help, which is generated from the table of commands. */
#include "admin/ssectl/cli/cli.h"

#include "admin/ssectl/output/canvas.h"

#define HELP_WIDTH 80
#define OPTION_COLUMN 28

static void put_parameters(struct canvas *canvas, const char *title,
                           const struct parameter *const *parameters)
{
    if (!*parameters)
        return;
    canvas_newline(canvas);
    canvas_line(canvas, STYLE_PLAIN, "%s:", title);
    for (; *parameters; parameters++) {
        const struct parameter *parameter = *parameters;
        canvas_put(canvas, STYLE_PLAIN, "  --%s %s", parameter->name,
                   parameter->placeholder ? parameter->placeholder : "");
        canvas_wrap(canvas, STYLE_PLAIN, OPTION_COLUMN, "%s%s%s%s", parameter->help,
                    parameter->repeats ? " May be repeated." : "",
                    parameter->choices ? " One of: " : "",
                    parameter->choices ? parameter->choices : "");
    }
}

static void put_command(struct canvas *canvas, const struct command *command)
{
    canvas_line(canvas, STYLE_PLAIN, "Usage: ssectl %s [OPTION...]%s%s", command->name,
                command->operands ? " " : "", command->operands ? command->operands : "");
    canvas_newline(canvas);
    canvas_wrap(canvas, STYLE_PLAIN, 0, "%s. %s%s%s", command->summary, command->description,
                command->notes ? " " : "", command->notes ? command->notes : "");
    put_parameters(canvas, "Options", command->parameters);
    put_parameters(canvas, "Options for every command", global_parameters);
    canvas_newline(canvas);
    canvas_line(canvas, STYLE_PLAIN, "Example:");
    canvas_line(canvas, STYLE_PLAIN, "  %s", command->example);
}

static void put_overview(struct canvas *canvas)
{
    canvas_line(canvas, STYLE_PLAIN,
                "Usage: ssectl [--socket PATH | --url URL] [--json] COMMAND [ARGUMENT...]");
    canvas_newline(canvas);
    canvas_line(canvas, STYLE_PLAIN, "Commands:");
    for (const struct command *command = cli_commands(); command->name; command++)
        canvas_line(canvas, STYLE_PLAIN, "  %-12s%s", command->name, command->summary);
    put_parameters(canvas, "Options", global_parameters);
    canvas_newline(canvas);
    canvas_line(canvas, STYLE_PLAIN,
                "Exit status: 0 done, 1 refused or unhealthy, 2 bad usage, 3 broker unreachable.");
}

void help_print(const struct command *command)
{
    struct canvas canvas = {.width = HELP_WIDTH};
    if (command)
        put_command(&canvas, command);
    else
        put_overview(&canvas);
    canvas_print(&canvas);
}
