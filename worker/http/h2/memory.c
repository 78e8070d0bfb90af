/* Passes nghttp2's allocations to the C library from our own code, so that failures are reported
 * like ours, and works around a bug in its handling of one of them. */
#include "worker/http/h2/memory.h"

#include "base/os/logging.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME_BUFFER_BYTES (16 << 10)

/* Each session has a buffer for the largest frame, of which small events use only the start. malloc
 * tends to return memory that TLS records have just used, so those pages are given back. */
static void release_whole_pages(char *memory, size_t size)
{
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)memory % page;
    if (size >= skipped + page)
        (void)madvise(memory + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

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
    bool is_new_frame_buffer = !memory && size >= FRAME_BUFFER_BYTES;
    void *resized = realloc(memory, size);
    if (!resized && size > 0) {
        logging_error("exiting, because nghttp2 cannot recover from this lack of memory");
        _exit(EXIT_FAILURE);
    }
    if (is_new_frame_buffer)
        release_whole_pages(resized, size);
    return resized;
}

nghttp2_mem *h2_memory(void)
{
    static nghttp2_mem functions = {NULL, allocate, release, allocate_zeroed, resize_or_exit};
    return &functions;
}
