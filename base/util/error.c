#include "base/util/error.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    int status;
} codes[] = {
#define X(symbol, name, status) {name, status},
    PROBLEM_CODES(X)
#undef X
};

const char *problem_code_name(enum problem_code code)
{
    return codes[code].name;
}

int problem_code_status(enum problem_code code)
{
    return codes[code].status;
}

bool problem_set(struct problem *problem, enum problem_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    problem->code = code;
    if (vsnprintf(problem->message, sizeof problem->message, format, arguments) < 0)
        problem->message[0] = '\0';
    va_end(arguments);
    return false;
}
