/* A worker's read-only view of the event log. It takes no lock and never waits for the writer.
 *
 * A position is a sequence number in this node's log; 0 precedes everything. */
#pragma once

#include "base/model/event_id.h"
#include "base/util/error.h"

/* Wildcards are tracked down to this many slashes; a deeper one is judged by its ancestor. */
#define LOG_PREFIX_DEPTH 8

/* An event or a topic's end. It borrows from the log until the next log_reader_take_evicted. */
struct log_entry {
    uint64_t position;
    uint64_t time_us;   /* wall time of publishing */
    bool is_end;        /* then it has one topic, and `wire` is the broker.end event */
    struct text topics; /* joined by LF, in the publisher's order, no two alike */
    struct text wire;   /* as sse_append_event made it, id and all */
};

struct log_reader;

/* Does not keep `log_fd`. Opens segments later with openat(history_fd, name, O_RDONLY | ...). */
struct log_reader *log_reader_open(int log_fd, int history_fd, struct error *error);
void log_reader_close(struct log_reader *reader);

/* The last committed position. Everything acknowledged is at or before it. */
uint64_t log_reader_committed(const struct log_reader *reader);

enum log_step {
    LOG_ENTRY,   /* *out is the next retained entry */
    LOG_SKIPPED, /* the position passed a mark, a hole, or entries evicted unread */
    LOG_END,     /* the position is the committed one */
    LOG_RETRY,   /* out of descriptors or memory, with errno set; nothing was passed */
};

/* Follows the log in order, across all retention classes. */
enum log_step log_reader_next(struct log_reader *reader, struct log_entry *out);
uint64_t log_reader_position(const struct log_reader *reader);

/* An entry that log_reader_next has given. False if it has been evicted since, in which case
 * log_reader_loss already knows. Quick: it runs for each delivery. */
bool log_reader_get(struct log_reader *reader, uint64_t position, struct log_entry *out);

/* Gives, once each, the entries that log_reader_next gave and that have been evicted since: in
 * order within a retention class. Lets go of the segments behind them. False when there are none.
 */
bool log_reader_take_evicted(struct log_reader *reader, struct log_entry *out);

struct log_loss {
    bool certain;     /* false: entries for this selector may or may not have been among them */
    uint64_t through; /* none after this position was evicted */
};

/* True if an entry that `selector` picks, after the position `after`, has or may have been
 * evicted. Costs one comparison when nothing at all after `after` has been evicted. */
bool log_reader_loss(const struct log_reader *reader, struct text selector, uint64_t after,
                     struct log_loss *out);

/* The first hole that ends after `after`: positions whose entries, on unknown topics, were lost to
 * damage or never reached this node. Costs one comparison when there is none. */
bool log_reader_next_lost_range(const struct log_reader *reader, uint64_t after, uint64_t *first,
                                uint64_t *last);

enum log_cursor {
    CURSOR_KNOWN,   /* *position is set; it may be past log_reader_position, but is committed */
    CURSOR_AHEAD,   /* this node may be lagging behind its cluster: ask again for a while */
    CURSOR_UNKNOWN, /* junk, foreign or future; *position may be set, to one that it follows */
};

enum log_cursor log_reader_resolve(const struct log_reader *reader, struct text id,
                                   uint64_t *position);
/* The last monotonic time at which the log is known to have had all that its cluster had. */
uint64_t log_reader_complete_ms(const struct log_reader *reader);

/* The id of any position up to the committed one, 0 included. Returns its length. */
size_t log_reader_format_id(const struct log_reader *reader, uint64_t position,
                            char out[EVENT_ID_BYTES]);
