/* ssectl's table of commands, and a command line that has been matched against it. The parser, the
 * help, the admin requests, the manuals and the completion all derive from the table. */
#pragma once

#include "base/util/text.h"

enum status {
    STATUS_DONE = 0,
    STATUS_REFUSED = 1, /* or unhealthy */
    STATUS_USAGE = 2,
    STATUS_UNREACHABLE = 3,
};

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_FLAG,
    PARAMETER_NUMBER, /* from 1 */
    PARAMETER_DURATION,
    PARAMETER_FILE,
};

struct parameter {
    const char *name;        /* the flag, without its dashes */
    const char *placeholder; /* for its value, in the help; NULL for a PARAMETER_FLAG */
    const char *help;
    const char *field;   /* of the admin request; NULL if only ssectl reads it */
    const char *choices; /* each followed by a space; NULL if any value will do */
    enum parameter_type type;
    bool repeats;
};

#define COMMAND_MAX_PARAMETERS 12

struct invocation;

struct command {
    const char *name;
    const char *operands; /* for the usage line */
    const char *summary;
    const char *description;
    const char *example;
    enum status (*run)(const struct invocation *invocation);

    /* Ends with NULL. The first `operand_count` may be given without their flags, in order; with
     * `many_operands`, the last of those takes all that remain. */
    const struct parameter *parameters[COMMAND_MAX_PARAMETERS];
    size_t operand_count;
    bool many_operands;
    bool needs_first; /* the first parameter is required */
};

/* These end with a NULL name, and with NULL. */
extern const struct command commands[];
extern const struct parameter *const global_parameters[];

struct argument {
    const struct parameter *parameter;
    const char *value; /* "" for a flag */
    bool is_operand;
};

struct invocation {
    const struct command *command; /* NULL if none was named */
    struct argument *arguments;
    size_t argument_count;
    bool json;
    uint64_t timeout_ms;
};

/* False, after saying why, on bad usage. Either way the caller frees `out->arguments`. */
bool invocation_parse(struct invocation *out, int argc, char **argv);

/* The value of the parameter with this name, or NULL. */
const char *invocation_value(const struct invocation *invocation, const char *name);
/* Each value of a parameter that repeats, then NULL. Start `*position` at 0. */
const char *invocation_next(const struct invocation *invocation, const char *name,
                            size_t *position);
/* A number, or a duration in milliseconds. */
uint64_t invocation_number(const struct invocation *invocation, const char *name,
                           uint64_t otherwise);

/* Says what is wrong with the command line, and where the help is. Returns STATUS_USAGE. */
enum status invocation_refuse(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the help for a command, or the overview if it is NULL. */
void help_print(const struct command *command);
