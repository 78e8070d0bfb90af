/* The table of ssectl's commands, and the parser and the help that are driven by it. */
#pragma once

#include "admin/ssectl/client/command_line.h"

/* In each of these three lists, the last entry has a NULL name. */

/* Every command of ssectl: the broker's, and then its own. */
const struct command *cli_commands(void);
extern const struct command own_commands[];
/* What a command of the broker needs beyond its row in base/commands/table.c, if anything: `run`,
 * `notes`, `operands` and further `parameters`. */
extern const struct command command_additions[];

/* The options that every command accepts. The last entry is NULL. */
extern const struct parameter *const global_parameters[];

/* Returns false on bad usage, after printing why. In both cases the caller frees
 * `out->arguments`. */
bool parse_arguments(struct command_line *out, int argc, char **argv);

/* Prints the help for a command, or the overview if `command` is NULL. */
void help_print(const struct command *command);
