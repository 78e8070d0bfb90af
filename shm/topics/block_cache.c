/* A set-associative cache of checked blocks. Each set replaces its least recently used block. */
#include "shm/topics/block_cache.h"

#include "base/os/file.h"
#include "base/util/binary_codec.h"
#include "base/util/clock.h"
#include "base/util/crc32c.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WAYS 4
/* A read that may not wait never sees a disk error, only EAGAIN. So a block that has not arrived
 * after this long is read with a call that waits. */
#define PATIENCE_MS 1000

struct tag {
    uint64_t run_number; /* 0: free */
    struct block_ref block;
    uint64_t used_at;
};

struct block_cache {
    int folder;
    bool may_block;
    size_t set_count;
    uint64_t reads;
    struct tag *tags;
    char *blocks;
    struct buffer large_block;
    struct tag awaited; /* a block that was not in the page cache; used_at is a monotonic time */
};

struct log_name run_file_name(uint64_t number)
{
    struct log_name name;
    (void)snprintf(name.text, sizeof name.text, "index-%" PRIu64 ".run", number);
    return name;
}

void run_file_close(struct run_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

static uint32_t hash_place(uint64_t run_number, uint64_t offset)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((run_number * odd + offset) * odd >> 32);
}

uint32_t block_crc(struct text content, uint64_t run_number, uint64_t offset)
{
    return crc32c(content.bytes, content.length) ^ hash_place(run_number, offset);
}

struct block_cache *block_cache_new(int folder, size_t bytes, bool may_block)
{
    struct block_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->folder = folder;
    cache->may_block = may_block;
    cache->set_count = max_u64(1, bytes / BLOCK_BYTES / WAYS);
    cache->tags = calloc(cache->set_count * WAYS, sizeof *cache->tags);
    cache->blocks = malloc(cache->set_count * WAYS * BLOCK_BYTES);
    if (cache->tags && cache->blocks)
        return cache;
    block_cache_free(cache);
    return NULL;
}

void block_cache_free(struct block_cache *cache)
{
    if (!cache)
        return;
    free(cache->tags);
    free(cache->blocks);
    buffer_free(&cache->large_block);
    free(cache);
}

static bool is_tag_of(const struct tag *tag, const struct run_file *file, struct block_ref block)
{
    return tag->block.offset == block.offset && tag->run_number == file->number &&
           tag->block.length == block.length;
}

/* Returns true while it is worth asking for this block again without waiting. */
static bool await_block(struct block_cache *cache, const struct run_file *file,
                        struct block_ref block)
{
    uint64_t now_ms = clock_monotonic_ms();
    bool is_overdue = now_ms - cache->awaited.used_at >= PATIENCE_MS;
    if (is_overdue && is_tag_of(&cache->awaited, file, block)) {
        cache->awaited = (struct tag){0};
        return false;
    }
    if (now_ms - cache->awaited.used_at >= 2 * (uint64_t)PATIENCE_MS)
        cache->awaited = (struct tag){file->number, block, now_ms};
    (void)posix_fadvise(file->fd, (off_t)block.offset, (off_t)block.length, POSIX_FADV_WILLNEED);
    return true;
}

static enum index_result failure(void)
{
    return log_error_is_shortage(errno) || errno == EINTR ? INDEX_RETRY : INDEX_DAMAGED;
}

static enum index_result read_bytes(struct block_cache *cache, struct run_file *file,
                                    struct block_ref block, char *out)
{
    if (file->fd < 0)
        file->fd = openat(cache->folder, run_file_name(file->number).text,
                          O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0)
        return failure();
    if (!cache->may_block) {
        ssize_t length = file_pread_cached(file->fd, out, block.length, block.offset);
        if (length == (ssize_t)block.length)
            return INDEX_OK;
        /* Any other error, such as a file system without RWF_NOWAIT, is left to pread. */
        if ((length > 0 || (length < 0 && errno == EAGAIN)) && await_block(cache, file, block))
            return INDEX_RETRY;
    }
    ssize_t length = pread(file->fd, out, block.length, (off_t)block.offset);
    if (length < 0)
        return failure();
    return length == (ssize_t)block.length ? INDEX_OK : INDEX_DAMAGED;
}

static enum index_result load(struct block_cache *cache, struct run_file *file,
                              struct block_ref block, char *out, struct text *content)
{
    enum index_result result = read_bytes(cache, file, block, out);
    if (result != INDEX_OK)
        return result;
    *content = (struct text){out, block.length - BLOCK_CRC_BYTES};
    struct binary_reader crc = {.rest = {out + content->length, BLOCK_CRC_BYTES}};
    bool is_intact = binary_get_u32(&crc) == block_crc(*content, file->number, block.offset);
    return is_intact ? INDEX_OK : INDEX_DAMAGED;
}

enum index_result block_cache_read(struct block_cache *cache, struct run_file *file,
                                   struct block_ref block, struct text *content)
{
    if (block.length <= BLOCK_CRC_BYTES || block.length > BLOCK_MAX_BYTES ||
        block.offset > INT64_MAX / 2)
        return INDEX_DAMAGED;
    if (block.length > BLOCK_BYTES) {
        buffer_clear(&cache->large_block);
        char *bytes = buffer_reserve(&cache->large_block, block.length);
        return bytes ? load(cache, file, block, bytes, content) : INDEX_RETRY;
    }

    size_t first =
        ((uint64_t)hash_place(file->number, block.offset) * cache->set_count >> 32) * WAYS;
    size_t oldest = first;
    for (size_t slot = first; slot < first + WAYS; slot++) {
        struct tag *tag = &cache->tags[slot];
        if (is_tag_of(tag, file, block)) {
            tag->used_at = ++cache->reads;
            *content =
                (struct text){cache->blocks + slot * BLOCK_BYTES, block.length - BLOCK_CRC_BYTES};
            return INDEX_OK;
        }
        if (tag->used_at < cache->tags[oldest].used_at)
            oldest = slot;
    }
    cache->tags[oldest] = (struct tag){0};
    enum index_result result =
        load(cache, file, block, cache->blocks + oldest * BLOCK_BYTES, content);
    if (result == INDEX_OK)
        cache->tags[oldest] = (struct tag){file->number, block, ++cache->reads};
    return result;
}
