/* Reads and checks the blocks of run files, and keeps the recently used ones in private memory.
 *
 * A block ends with a CRC-32C of its content, combined with the run's number and the block's
 * offset, so a block that is intact but in the wrong place fails too. Files are read with pread, so
 * a failing disk is an error and not a signal. One thread at a time may use a cache. */
#pragma once

#include "base/util/buffer.h"
#include "shm/log/files.h"
#include "shm/topics/result.h"

/* Blocks up to this size are cached. Only very long keys make larger ones. */
#define BLOCK_BYTES 2048
#define BLOCK_MAX_BYTES 65535
#define BLOCK_CRC_BYTES 4

/* The length includes the CRC. */
struct block_ref {
    uint64_t offset, length;
};

/* A run's file, which is opened at the first read. */
struct run_file {
    uint64_t number;
    int fd; /* -1: not open */
};

struct log_name run_file_name(uint64_t number);
void run_file_close(struct run_file *file);

uint32_t block_crc(struct text content, uint64_t run_number, uint64_t offset);

struct block_cache;

/* Borrows `folder`. Memory is touched only as it is used. Unless `may_block`, a read that needs the
 * disk is started and gives INDEX_RETRY. Returns NULL if out of memory. */
struct block_cache *block_cache_new(int folder, size_t bytes, bool may_block);
void block_cache_free(struct block_cache *cache);

/* *content excludes the CRC, and is valid until the next call. A missing file is INDEX_DAMAGED. */
enum index_result block_cache_read(struct block_cache *cache, struct run_file *file,
                                   struct block_ref block, struct text *content);
