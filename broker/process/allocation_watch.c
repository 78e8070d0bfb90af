/* sse-broker is linked with --wrap for the allocation functions, so the linker sends our calls of
 * malloc to __wrap_malloc, and __real_malloc is the usual malloc. Unlike replacing malloc, this
 * works with sanitizers and with preloaded allocators. It does not see calls inside libraries. */
#include "broker/process/allocation_watch.h"

#include "base/os/degradation.h"

#include <event2/event.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);

static void *report_if_null(void *memory, size_t size)
{
    if (!memory && size > 0)
        degradation_report(DEGRADED_OUT_OF_MEMORY, "a request for %zu bytes failed", size);
    return memory;
}

void *__wrap_malloc(size_t size)
{
    return report_if_null(__real_malloc(size), size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return report_if_null(__real_calloc(count, size), count * size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return report_if_null(__real_realloc(memory, size), size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void allocation_watch_libraries(void)
{
    event_set_mem_functions(__wrap_malloc, __wrap_realloc, free);
}
