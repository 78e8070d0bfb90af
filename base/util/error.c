/* Formats errors, and maps each error code to its name and HTTP status. */
#include "base/util/error.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    int status;
} codes[] = {
#define X(symbol, name, status) {name, status},
    ERROR_CODES(X)
#undef X
};

const char *error_code_name(enum error_code code)
{
    return codes[code].name;
}

int error_code_status(enum error_code code)
{
    return codes[code].status;
}

bool error_set(struct error *error, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    if (vsnprintf(error->message, sizeof error->message, format, arguments) < 0)
        error->message[0] = '\0';
    va_end(arguments);
    return false;
}

void error_append_json(struct buffer *out, const struct error *error)
{
    buffer_printf(out, "{\"code\":\"%s\",\"message\":", error_code_name(error->code));
    buffer_append_json(out, text_from(error->message));
    buffer_append_text(out, TEXT("}"));
}
