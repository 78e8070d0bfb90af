#include "shm/worker_load.h"

#include "base/util/hash_table.h"
#include "base/util/random.h"
#include "shm/region.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A tally is a hash table of | key 40 | count 24 | words, in levels that double in size. A key goes
 * to the first level where its bucket has room, and never moves: readers need no lock, and a few
 * streams touch few pages. There is room for four times the keys of a full slab. */
#define COUNT_BITS 24
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)
#define BUCKET_ENTRIES 8
#define FIRST_LEVEL_BUCKETS 512
#define LEVELS 12
#define TALLY_BUCKETS (FIRST_LEVEL_BUCKETS * ((1U << LEVELS) - 1))

/* Whole pages, of any size that Linux uses, so that a seat can be given back to the kernel. */
#define PAGE_BYTES 65536
#define SEAT_BYTES ((sizeof(struct seat) + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES)

struct seat {
    _Atomic uint64_t connections;
    _Atomic uint64_t streams;
    _Atomic uint64_t accepting_ms;
    _Atomic uint64_t levels; /* of the tally, in use */
    _Atomic uint64_t tally[TALLY_BUCKETS][BUCKET_ENTRIES];
};

/* The first page; the seats follow. */
struct board_layout {
    _Atomic uint64_t master_ms;
    struct hash_key key;
};

struct board {
    struct board_layout *layout;
    size_t seat_count;
    struct seat *own; /* NULL for the master */
    int fd;           /* -1 for a worker */
};

static size_t layout_size(size_t seats)
{
    return PAGE_BYTES + seats * SEAT_BYTES;
}

static struct seat *seat_at(const struct board *board, size_t index)
{
    return (struct seat *)((char *)board->layout + layout_size(index));
}

static struct board *map_board(int fd, size_t seats)
{
    struct board *board = malloc(sizeof *board);
    if (!board)
        return NULL;
    *board = (struct board){region_map(fd, layout_size(seats), true), seats, NULL, -1};
    if (!board->layout) {
        free(board);
        return NULL;
    }
    return board;
}

struct board *board_create(size_t seats)
{
    int fd = region_create("sse-broker-board", layout_size(seats));
    if (fd < 0)
        return NULL;
    struct board *board = map_board(fd, seats);
    if (!board || !random_fill(&board->layout->key, sizeof board->layout->key)) {
        board_destroy(board);
        close(fd);
        return NULL;
    }
    board->fd = fd;
    return board;
}

int board_descriptor(const struct board *board)
{
    return board->fd;
}

struct board *board_attach(int fd, size_t seats, size_t own_seat)
{
    struct board *board = map_board(fd, seats);
    if (board)
        board->own = seat_at(board, own_seat);
    return board;
}

void board_destroy(struct board *board)
{
    if (!board)
        return;
    region_unmap(board->layout, layout_size(board->seat_count));
    if (board->fd >= 0)
        close(board->fd);
    free(board);
}

void board_stamp_master(struct board *board, uint64_t now_ms)
{
    board->layout->master_ms = now_ms;
}

uint64_t board_master_stamp(const struct board *board)
{
    return board->layout->master_ms;
}

void board_clear_seat(struct board *board, size_t seat)
{
    struct seat *cleared = seat_at(board, seat);
    if (madvise(cleared, SEAT_BYTES, MADV_REMOVE) != 0)
        memset(cleared, 0, sizeof *cleared);
}

void board_post_connections(struct board *board, uint64_t connections)
{
    atomic_store_explicit(&board->own->connections, connections, memory_order_relaxed);
}

void board_add_streams(struct board *board, int64_t change)
{
    board->own->streams += (uint64_t)change;
}

void board_post_accepting(struct board *board, uint64_t now_ms)
{
    atomic_store_explicit(&board->own->accepting_ms, now_ms, memory_order_relaxed);
}

uint64_t board_total_streams(const struct board *board)
{
    uint64_t total = 0;
    for (size_t i = 0; i < board->seat_count; i++)
        total += seat_at(board, i)->streams;
    return total;
}

uint64_t board_least_connections(const struct board *board, uint64_t since_ms)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < board->seat_count; i++) {
        const struct seat *seat = seat_at(board, i);
        if (seat != board->own && seat->accepting_ms >= max_u64(since_ms, 1))
            least = min_u64(least, seat->connections);
    }
    return least;
}

uint64_t board_tally_key(const struct board *board, enum tally_kind kind, struct text value)
{
    struct hash_key key = board->layout->key;
    key.words[0] += kind;
    return max_u64(hash_text(&key, value) >> COUNT_BITS, 1);
}

static _Atomic uint64_t *bucket_of(struct seat *seat, size_t level, uint64_t key)
{
    size_t buckets = (size_t)FIRST_LEVEL_BUCKETS << level;
    return seat->tally[buckets - FIRST_LEVEL_BUCKETS + (key & (buckets - 1))];
}

/* The entry that holds `wanted`, among the buckets of `key`. An empty entry holds 0. */
static _Atomic uint64_t *find(struct seat *seat, uint64_t key, uint64_t wanted)
{
    for (size_t level = 0; level < min_u64(seat->levels, LEVELS); level++) {
        _Atomic uint64_t *bucket = bucket_of(seat, level, key);
        for (size_t i = 0; i < BUCKET_ENTRIES; i++)
            if (bucket[i] >> COUNT_BITS == wanted)
                return &bucket[i];
    }
    return NULL;
}

void board_tally_add(struct board *board, uint64_t key)
{
    _Atomic uint64_t *entry = find(board->own, key, key);
    if (!entry)
        entry = find(board->own, key, 0);
    if (!entry && board->own->levels < LEVELS)
        entry = bucket_of(board->own, board->own->levels++, key);
    if (entry)
        *entry = key << COUNT_BITS | ((*entry & COUNT_MASK) + 1);
}

void board_tally_remove(struct board *board, uint64_t key)
{
    _Atomic uint64_t *entry = find(board->own, key, key);
    if (entry)
        *entry = (*entry & COUNT_MASK) > 1 ? *entry - 1 : 0;
}

uint64_t board_tally_total(const struct board *board, uint64_t key)
{
    uint64_t total = 0;
    for (size_t i = 0; i < board->seat_count; i++) {
        const _Atomic uint64_t *entry = find(seat_at(board, i), key, key);
        total += entry ? *entry & COUNT_MASK : 0;
    }
    return total;
}
