/* A worker's read-only view of the event log. It takes no lock and never waits for the writer.
 *
 * A position is the number of a record in this node's log. Position 0 comes before every record. */
#pragma once

#include "base/model/event_id.h"
#include "base/util/error.h"
#include "shm/log/record.h"

/* An entry is an event, a topic's end or a deletion. Its pointers are valid until the next call of
 * log_reader_follow, log_reader_read or log_reader_refresh. */
struct log_entry {
    uint64_t position;
    uint64_t time_us; /* wall time of publishing */
    bool is_end;      /* an end has one topic, and its `wire` is the broker.end event */
    bool is_deletion; /* a deletion's `topics` are selectors, and it has no `wire` */
    /* Eviction has passed it, in a class that keeps events. The topic index says if it was kept. */
    bool past_eviction;
    struct text topics;          /* joined by LF, in the publisher's order, without duplicates */
    struct text wire;            /* the complete SSE encoding, including the id */
    const struct record *record; /* for its other fields */
};

struct log_reader;

/* The caller may close `log_fd` afterwards. `history_fd` must stay open: segments are opened
 * through it later, with openat and O_RDONLY. */
struct log_reader *log_reader_open(int log_fd, int history_fd, struct error *error);
/* The same, for a thread that may wait for the disk. */
struct log_reader *log_reader_open_blocking(int log_fd, int history_fd, struct error *error);
/* Moves to the shared state of the master that has taken over in an upgrade. The reader keeps its
 * position. Returns false, with errno set, on failure. */
bool log_reader_reattach(struct log_reader *reader, int log_fd);
void log_reader_close(struct log_reader *reader);

/* The last committed position. Everything acknowledged is at or before it. */
uint64_t log_reader_committed(const struct log_reader *reader);

enum log_step {
    LOG_ENTRY,   /* *out is set */
    LOG_SKIPPED, /* there is no entry: it was evicted or erased, or the record is of another kind */
    LOG_END,     /* the position is not committed yet */
    /* The data is not in the page cache yet (errno is EAGAIN), or descriptors or memory ran out.
     * Ask again in a few milliseconds. */
    LOG_RETRY,
    LOG_DAMAGED, /* the record is unreadable or lost, so its subscribers need a gap */
};

/* Reads the entry at a position. It never waits for the disk, and every byte that it returns has
 * passed a checksum. It costs some tens of nanoseconds for an entry that log_reader_follow has just
 * returned or that is next to one just read, and otherwise a read of a few KiB. It does not know
 * which entries are hidden: ask the topic index. */
enum log_step log_reader_read(struct log_reader *reader, uint64_t position, struct log_entry *out);

/* For the writer: the same for a record that it is committing. A RECORD_SETTINGS is no entry, but
 * *out is set for it too. */
enum log_step log_reader_read_written(struct log_reader *reader, uint64_t position,
                                      struct log_entry *out);

/* Follows the log's end, across all retention classes. A new reader starts at the committed
 * position. Each call advances by one position or, for LOG_SKIPPED and LOG_DAMAGED, by one or more.
 * LOG_RETRY and LOG_END do not advance. Recent records come from shared memory, not from a file. */
enum log_step log_reader_follow(struct log_reader *reader, struct log_entry *out);
/* The last position that log_reader_follow has passed. */
uint64_t log_reader_followed(const struct log_reader *reader);

/* Closes all files, and frees memory that was not used lately. Call this about once a second. */
void log_reader_refresh(struct log_reader *reader);

/* Returns a position whose segment the master should check, once, or 0. It is set when a read finds
 * damage, or has been waiting for the disk for long. */
uint64_t log_reader_take_suspect(struct log_reader *reader);

/* Eviction has passed a segment list's records up to this position. */
uint64_t log_reader_evicted_through(const struct log_reader *reader, unsigned list_index);
/* True if the list's class has `keep` set to "latest" or "all". */
bool log_reader_list_keeps(const struct log_reader *reader, unsigned list_index);
bool log_reader_is_clustered(const struct log_reader *reader);

/* Like log_reader_next_lost_range, but leaves out the ranges that were lost longer ago than the
 * longest max_age. Those no longer count against a replay that has no cursor. */
bool log_reader_next_recent_lost_range(const struct log_reader *reader, uint64_t after,
                                       uint64_t *first, uint64_t *last);

/* Finds the first lost range that ends after `after`. A lost range holds positions whose entries
 * were damaged or never reached this node, so their topics are unknown. It returns at once if there
 * is none. */
bool log_reader_next_lost_range(const struct log_reader *reader, uint64_t after, uint64_t *first,
                                uint64_t *last);

enum log_cursor {
    CURSOR_KNOWN, /* *position is set; it is committed, but may not have been read yet */
    CURSOR_AHEAD, /* this node may lag behind its cluster, so retry for a while */
    /* The id is malformed, from another log, or not yet issued. *position may be set to a position
     * that is known to come before it. */
    CURSOR_UNKNOWN,
};

/* Finds the position that a client's last event id refers to. */
enum log_cursor log_reader_resolve(const struct log_reader *reader, struct text id,
                                   uint64_t *position);
/* The last monotonic time at which this log is known to have had everything that its cluster
 * had. */
uint64_t log_reader_complete_ms(const struct log_reader *reader);
/* True while `health` shows lacks_kept_events. */
bool log_reader_lacks_kept_events(const struct log_reader *reader);

/* Writes the id of a position, from 0 up to the committed one, and returns its length. */
size_t log_reader_format_id(const struct log_reader *reader, uint64_t position,
                            char out[EVENT_ID_BYTES]);
