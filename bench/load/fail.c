#include "bench/load/fail.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer quoted = {0};
    buffer_append_json(&quoted, text_from(message));
    printf("{\"error\":%.*s}\n",
           TEXT_FORMAT(quoted.failed ? TEXT("\"out of memory\"") : buffer_text(&quoted)));
    exit(1);
}

void *allocate_or_fail(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

struct text content_or_fail(const struct buffer *buffer)
{
    if (buffer->failed)
        fail("out of memory");
    return buffer_text(buffer);
}
