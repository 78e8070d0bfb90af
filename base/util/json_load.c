/* While jansson parses, its allocations are listed. The first one that fails jumps out of the
 * parser, and the listed ones are freed. */
#include "base/util/json_load.h"

#include "base/util/buffer.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

static _Thread_local struct {
    bool is_active;
    jmp_buf out_of_memory;
    struct buffer blocks; /* an array of pointers, in no order */
} parse;

static void *allocate(size_t size)
{
    void *block = malloc(size);
    if (!parse.is_active)
        return block;
    if (block)
        buffer_append(&parse.blocks, &block, sizeof block);
    if (!block || parse.blocks.failed) {
        free(block);
        longjmp(parse.out_of_memory, 1);
    }
    return block;
}

static void release(void *block)
{
    void **blocks = (void **)parse.blocks.bytes;
    size_t count = parse.blocks.length / sizeof *blocks;
    /* The parser mostly frees what it has just allocated. */
    for (size_t i = count; i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[count - 1];
            parse.blocks.length -= sizeof *blocks;
            break;
        }
    }
    free(block);
}

static void install_allocator(void)
{
    json_set_alloc_funcs(allocate, release);
}

static void end_parse(void)
{
    parse.is_active = false;
    buffer_free(&parse.blocks);
}

json_t *json_load_text(struct text text, size_t flags, json_error_t *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_allocator);
    if (setjmp(parse.out_of_memory) == 0) {
        parse.is_active = true;
        json_t *value = json_loadb(text.bytes, text.length, flags, error);
        end_parse();
        return value;
    }
    void **blocks = (void **)parse.blocks.bytes;
    for (size_t i = 0; i < parse.blocks.length / sizeof *blocks; i++)
        free(blocks[i]);
    end_parse();
    if (error) {
        *error = (json_error_t){.line = -1, .column = -1, .text = "out of memory"};
        /* This is where json_error_code reads. */
        error->text[JSON_ERROR_TEXT_LENGTH - 1] = json_error_out_of_memory;
    }
    return NULL;
}
