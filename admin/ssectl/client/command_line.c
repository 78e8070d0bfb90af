/* Looks up the arguments of a parsed command line, and reports bad usage. */
#include "admin/ssectl/client/command_line.h"

#include "admin/ssectl/output/format.h"
#include "base/util/units.h"

#include <stdarg.h>
#include <stdio.h>

enum status usage_error(const struct command_line *command_line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_error("%s", message);
    (void)fprintf(stderr, "Try 'ssectl %s%s--help'.\n",
                  command_line->command ? command_line->command->name : "",
                  command_line->command ? " " : "");
    return STATUS_USAGE;
}

const char *argument_next(const struct command_line *command_line, const char *name,
                          size_t *position)
{
    while (*position < command_line->argument_count) {
        const struct argument *argument = &command_line->arguments[(*position)++];
        if (strcmp(argument->parameter->name, name) == 0)
            return argument->value;
    }
    return NULL;
}

const char *argument_value(const struct command_line *command_line, const char *name)
{
    size_t position = 0;
    return argument_next(command_line, name, &position);
}

uint64_t argument_number(const struct command_line *command_line, const char *name,
                         uint64_t otherwise)
{
    struct text value = text_from(argument_value(command_line, name));
    uint64_t number;
    return text_to_u64(value, &number) || units_parse_duration(value, &number) ? number : otherwise;
}
