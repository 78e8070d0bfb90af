/* What workers need to know of each other and of the master, in one memfd: the master's pulse, and
 * a section for each worker with its load and its streams by subject and by address.
 *
 * A worker writes its own section alone. Readers never wait, so totals are a moment old. */
#pragma once

#include "base/util/text.h"

struct board;

/* NULL, with errno set, on failure. The descriptor is close-on-exec. */
struct board *board_create(size_t seats);
int board_descriptor(const struct board *board);
/* A worker's side. It does not keep the descriptor. */
struct board *board_attach(int fd, size_t seats, size_t own_seat);
void board_destroy(struct board *board);

/* The master stamps this several times within each `stuck_after`. Times are monotonic. */
void board_stamp_master(struct board *board, uint64_t now_ms);
uint64_t board_master_stamp(const struct board *board);

/* The master wipes a dead worker's section before the seat is taken again. */
void board_clear_seat(struct board *board, size_t seat);

void board_post_connections(struct board *board, uint64_t connections);
void board_add_streams(struct board *board, int64_t change);
/* 0 says that this worker takes no connections. */
void board_post_accepting(struct board *board, uint64_t now_ms);
uint64_t board_total_streams(const struct board *board);
/* The fewest connections held by another worker that was accepting at `since_ms` or later;
 * UINT64_MAX if there is none. */
uint64_t board_least_connections(const struct board *board, uint64_t since_ms);

enum tally_kind {
    TALLY_SUBJECT,
    TALLY_ADDRESS,
};

/* Streams by subject or by address. A key is never 0. */
uint64_t board_tally_key(const struct board *board, enum tally_kind kind, struct text value);
void board_tally_add(struct board *board, uint64_t key);
void board_tally_remove(struct board *board, uint64_t key);
/* Over all workers. */
uint64_t board_tally_total(const struct board *board, uint64_t key);
