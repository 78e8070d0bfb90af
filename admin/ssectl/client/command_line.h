/* A parsed ssectl command line, and the types that describe commands and their parameters.
 *
 * cli/derive_commands.c lists the commands, and cli/parse_arguments.c matches argv against that
 * list. The commands and the admin requests read the result through the functions here. */
#pragma once

#include "base/util/text.h"

enum status {
    STATUS_DONE = 0,
    STATUS_REFUSED = 1, /* the broker refused the request, or is unhealthy */
    STATUS_USAGE = 2,
    STATUS_UNREACHABLE = 3,
};

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_FLAG,
    PARAMETER_NUMBER, /* a whole number, at least 1 */
    PARAMETER_DURATION,
    PARAMETER_FILE,
};

struct parameter {
    const char *name;        /* the option's name, without its dashes */
    const char *placeholder; /* stands for the value in the help; NULL for a PARAMETER_FLAG */
    const char *help;
    const char *field;   /* the admin request's field for the value; NULL if only ssectl reads it */
    const char *choices; /* the allowed values, each followed by a space; NULL allows any */
    enum parameter_type type;
    bool repeats;
};

#define COMMAND_MAX_PARAMETERS 16

struct command_line;

struct command {
    const char *name;
    const char *operands; /* the operands as the usage line shows them */
    const char *summary;
    const char *description;
    const char *notes; /* follow the description; may be NULL */
    const char *example;
    enum status (*run)(const struct command_line *command_line);

    /* The list ends with NULL. The first `operand_count` parameters may also be given as operands,
     * in order and without their option names. With `many_operands`, the last of those takes all
     * remaining operands. */
    const struct parameter *parameters[COMMAND_MAX_PARAMETERS];
    size_t operand_count;
    bool many_operands;
    bool first_is_required; /* the first parameter is required */
};

struct argument {
    const struct parameter *parameter;
    const char *value; /* "" for a flag */
    bool is_operand;
};

struct command_line {
    const struct command *command; /* NULL if none was named */
    struct argument *arguments;
    size_t argument_count;
    bool json;
    uint64_t timeout_ms;
};

/* Returns the value given for the parameter with this name, or NULL if it was not given. */
const char *argument_value(const struct command_line *command_line, const char *name);
/* Returns the next value of a repeated parameter, or NULL after the last. Start `*position` at
 * 0. */
const char *argument_next(const struct command_line *command_line, const char *name,
                          size_t *position);
/* Returns a parameter's value as a number, or a duration in milliseconds. Returns `otherwise` if
 * the parameter was not given. */
uint64_t argument_number(const struct command_line *command_line, const char *name,
                         uint64_t otherwise);

/* Prints what is wrong with the command line and how to get help. Returns STATUS_USAGE. */
enum status usage_error(const struct command_line *command_line, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
