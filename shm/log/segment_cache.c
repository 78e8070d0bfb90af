/* Loads, checks and caches blocks of segments. */
#include "shm/log/segment_cache.h"

#include "base/os/file.h"
#include "base/util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define OPEN_FILES 8
#define BLOCK_SLOTS 256
/* The block that was loaded last may exceed this. */
#define CACHE_BYTES ((size_t)4 << 20)
#define READ_AHEAD_BYTES (256 << 10)
/* An I/O error may pass, so it counts as damage only once it has lasted this long. */
#define ERROR_RETRY_FOR_MS 1000

struct open_file {
    struct segment_file file;
    int fd; /* -1: free */
    uint64_t last_use;
};

struct block {
    struct segment_file file;
    uint64_t offset, end;
    char *bytes; /* the intact records, with nothing between them; NULL for a free slot */
    size_t length;
    uint64_t last;     /* the position of its last record */
    size_t last_found; /* where the previous search ended */
    bool is_damaged, was_used;
};

struct segment_cache {
    int folder;
    bool may_block;
    uint64_t file_uses;
    size_t bytes, next_to_drop;
    uint64_t first_error_ms, last_error_ms; /* of the present run of I/O errors; monotonic */
    struct open_file files[OPEN_FILES];
    struct block blocks[BLOCK_SLOTS];
};

struct segment_cache *segment_cache_new(int folder, bool may_block)
{
    struct segment_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->folder = folder;
    cache->may_block = may_block;
    for (size_t i = 0; i < OPEN_FILES; i++)
        cache->files[i].fd = -1;
    return cache;
}

static void close_file(struct open_file *open)
{
    if (open->fd >= 0)
        close(open->fd);
    *open = (struct open_file){.fd = -1};
}

static void drop_block(struct segment_cache *cache, struct block *block)
{
    if (!block->bytes)
        return;
    cache->bytes -= block->end - block->offset;
    free(block->bytes);
    *block = (struct block){0};
}

void segment_cache_trim(struct segment_cache *cache)
{
    for (size_t i = 0; i < OPEN_FILES; i++)
        close_file(&cache->files[i]);
    for (size_t i = 0; i < BLOCK_SLOTS && cache->bytes > 0; i++) {
        if (!cache->blocks[i].was_used)
            drop_block(cache, &cache->blocks[i]);
        cache->blocks[i].was_used = false;
    }
}

void segment_cache_free(struct segment_cache *cache)
{
    if (!cache)
        return;
    segment_cache_trim(cache);
    for (size_t i = 0; i < BLOCK_SLOTS; i++)
        drop_block(cache, &cache->blocks[i]);
    free(cache);
}

/* Returns -1, with errno set, on failure. */
static int get_descriptor(struct segment_cache *cache, struct segment_file file)
{
    struct open_file *chosen = &cache->files[0];
    for (size_t i = 0; i < OPEN_FILES; i++) {
        struct open_file *open = &cache->files[i];
        if (open->fd >= 0 && segment_file_equals(open->file, file)) {
            open->last_use = ++cache->file_uses;
            return open->fd;
        }
        if (open->last_use < chosen->last_use)
            chosen = open;
    }
    close_file(chosen);
    struct log_name name = segment_file_name(file, LOG_SEGMENT_SUFFIX);
    int fd = openat(cache->folder, name.text, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        *chosen = (struct open_file){file, fd, ++cache->file_uses};
    return fd;
}

/* Reads from the page cache only. Returns EAGAIN, after asking the kernel to read ahead, if some of
 * the range is not cached. */
static int read_cached(int fd, char *to, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t result = file_pread_cached(fd, to + done, length - done, offset + done);
        int errnum = result < 0 ? errno : EIO;
        if (errnum == EAGAIN)
            (void)posix_fadvise(fd, (off_t)(offset + done),
                                (off_t)(length - done) + READ_AHEAD_BYTES, POSIX_FADV_WILLNEED);
        if (result <= 0)
            return errnum;
        done += (size_t)result;
    }
    return 0;
}

static bool should_retry_error(struct segment_cache *cache, const struct log_place *place)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms > cache->last_error_ms + ERROR_RETRY_FOR_MS)
        cache->first_error_ms = now_ms;
    cache->last_error_ms = now_ms;
    return !place->is_damaged && now_ms < cache->first_error_ms + ERROR_RETRY_FOR_MS;
}

/* Fills `to`, with zeros where the file cannot be read. Returns an errno value only if a later try
 * may succeed. */
static int read_block(struct segment_cache *cache, const struct log_place *place, char *to)
{
    size_t length = place->end - place->offset;
    int fd = get_descriptor(cache, place->file);
    if (fd < 0 && log_error_is_shortage(errno))
        return errno;
    struct log_read read = {.errnum = fd < 0 && errno != ENOENT ? errno : 0};
    if (fd >= 0) {
        int errnum = cache->may_block || place->is_damaged
                         ? EOPNOTSUPP
                         : read_cached(fd, to, length, place->offset);
        if (errnum == 0 || errnum == EAGAIN)
            return errnum;
        /* Some file systems, such as tmpfs, have only blocking reads. */
        read = log_file_read_at(fd, to, length, place->offset);
    }
    if (read.errnum && should_retry_error(cache, place))
        return EAGAIN;
    memset(to + read.length, 0, length - read.length);
    return 0;
}

/* Moves the intact records together. */
static void check_block(struct block *block, uint32_t secret)
{
    struct text rest = {block->bytes, block->end - block->offset};
    struct record record;
    size_t skipped;
    while (record_find(rest, 0, secret, &skipped, &record) == RECORD_FOUND) {
        if (record.position > block->last && record.list_index == block->file.list_index) {
            if (rest.bytes + skipped != block->bytes + block->length)
                memmove(block->bytes + block->length, rest.bytes + skipped, record.length);
            block->length += record.length;
            block->last = record.position;
        }
        rest = text_skip(rest, skipped + record.length);
    }
    block->is_damaged = block->length < block->end - block->offset;
}

static int load_block(struct segment_cache *cache, const struct log_place *place,
                      struct block *block)
{
    size_t length = place->end - place->offset;
    drop_block(cache, block);
    while (cache->bytes > 0 && cache->bytes + length > CACHE_BYTES)
        drop_block(cache, &cache->blocks[cache->next_to_drop++ % BLOCK_SLOTS]);
    char *bytes = malloc(length);
    int errnum = bytes ? read_block(cache, place, bytes) : ENOMEM;
    if (errnum) {
        free(bytes);
        return errnum;
    }
    *block = (struct block){
        .file = place->file, .offset = place->offset, .end = place->end, .bytes = bytes};
    cache->bytes += length;
    check_block(block, place->secret);
    return 0;
}

static bool search_block(struct block *block, uint64_t position, struct record *out)
{
    if (position > block->last)
        return false;
    size_t at = block->last_found;
    if (record_position_at(block->bytes + at) > position)
        at = 0;
    while (record_position_at(block->bytes + at) < position)
        at += record_length_at(block->bytes + at);
    block->last_found = at;
    record_view(block->bytes + at, out);
    return out->position == position;
}

static struct block *slot_for(struct segment_cache *cache, const struct log_place *place)
{
    uint64_t mixed = (place->file.first * 31 + place->offset) * UINT64_C(0x9e3779b97f4a7c15);
    return &cache->blocks[(mixed >> 32) % BLOCK_SLOTS];
}

enum block_result segment_cache_find(struct segment_cache *cache, const struct log_place *place,
                                     uint64_t position, struct record *out)
{
    if (place->end <= place->offset)
        return BLOCK_ABSENT;
    struct block *block = slot_for(cache, place);
    /* The last block of a segment may have grown since it was loaded. */
    bool is_loaded = block->bytes && segment_file_equals(block->file, place->file) &&
                     block->offset == place->offset &&
                     (block->end >= place->end || position <= block->last);
    int errnum = is_loaded ? 0 : load_block(cache, place, block);
    if (errnum) {
        errno = errnum;
        return BLOCK_RETRY;
    }
    /* A damaged block is dropped by the next trim, because the error may pass. */
    block->was_used = !block->is_damaged;
    if (search_block(block, position, out))
        return BLOCK_FOUND;
    return block->is_damaged ? BLOCK_DAMAGED : BLOCK_ABSENT;
}
