/* Reads a durable stream: its state from the topic index, and its records from the log. Workers
 * serve reads with this, and the master copies forks with it. Each call does a bounded amount of
 * work. */
#pragma once

#include "base/model/durable/state.h"
#include "shm/log/reader.h"
#include "shm/topics/memtable.h"
#include "shm/topics/topic_reader.h"

/* A stream as of one of its records. The state borrows from `storage`, so do not copy a view. */
struct durable_view {
    struct durable_state state;
    uint64_t created, position, last_event; /* its first record, that record, its newest data */
    struct index_value storage;
};

/* The key under which the topic index holds a stream's view. */
struct text durable_view_key(struct text name, struct key_bytes *out);
/* `settings` is the encoded state of the record that the row has just taken in. */
void durable_view_encode(const struct topic_row *row, struct text settings,
                         struct index_value *out);
/* Decodes a value that is not empty. The state borrows from it, and `storage` is left alone. */
bool durable_view_decode(struct text value, struct durable_view *out);
/* Ignores a wildcard's deletion that is still under way. `position` is 0 if there is no view. */
enum index_result durable_view_load(struct index_reader *index, struct text name,
                                    struct durable_view *out);

enum durable_result {
    DURABLE_OK,
    DURABLE_RETRY,     /* the index or the log cannot answer yet */
    DURABLE_MISSING,   /* there is no such stream */
    DURABLE_PAST_TAIL, /* the stream has not reached the offset */
    DURABLE_GONE,      /* the offset is not of this stream, or the record after it was lost */
};

#define DURABLE_PAGE_POSITIONS 128

/* To start, set the first three members and call durable_reader_open. */
struct durable_reader {
    struct log_reader *log;
    struct topic_reader *topics;
    struct text name;

    struct topic_row row;
    struct durable_view view;
    /* Where the reader is. Its next record is the stream's first one after `position`. */
    struct durable_offset offset;
    uint64_t position;
    struct split_characters split; /* of the record that durable_reader_next has just given */

    uint64_t positions[DURABLE_PAGE_POSITIONS];
    size_t count, taken;
};

/* Loads the stream's committed view, and puts the reader at its start. */
enum durable_result durable_reader_open(struct durable_reader *reader);
/* Moves to an offset. All zeros is the start of any stream. */
enum durable_result durable_reader_seek(struct durable_reader *reader,
                                        struct durable_offset offset);
/* Reads the next record, which is valid until the log is read again. Do not call it at the tail. */
enum durable_result durable_reader_next(struct durable_reader *reader, struct text *record);

static inline bool durable_reader_is_at_tail(const struct durable_reader *reader)
{
    return reader->offset.number >= reader->view.state.tail.number;
}
