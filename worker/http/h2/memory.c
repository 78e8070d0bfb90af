/* Passes nghttp2's allocations to the C library from our own code, so that failures are reported
 * like ours, and works around a bug in its handling of one of them. */
#include "worker/http/h2/memory.h"

#include "base/os/logging.h"

#include <stdlib.h>
#include <unistd.h>

static void *allocate(size_t size, void *context)
{
    (void)context;
    return malloc(size);
}

static void release(void *memory, void *context)
{
    (void)context;
    free(memory);
}

static void *allocate_zeroed(size_t count, size_t size, void *context)
{
    (void)context;
    return calloc(count, size);
}

/* If nghttp2 1.52 cannot grow its queue of DATA frames, it frees the frame but keeps a pointer to
 * it, and frees it again with the session. Exiting is safer than going on with a damaged heap: the
 * master replaces the worker, and its clients resume. */
static void *resize_or_exit(void *memory, size_t size, void *context)
{
    (void)context;
    void *resized = realloc(memory, size);
    if (!resized && size > 0) {
        logging_error("exiting, because nghttp2 cannot recover from this lack of memory");
        _exit(EXIT_FAILURE);
    }
    return resized;
}

nghttp2_mem *h2_memory(void)
{
    static nghttp2_mem functions = {NULL, allocate, release, allocate_zeroed, resize_or_exit};
    return &functions;
}
