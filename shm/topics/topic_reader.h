/* Reads the topic index: each topic's row, and the positions of the records that a selector picks.
 *
 * Any process or thread may open a reader of its own. A reader takes no lock and never waits for
 * the master. It uses at most INDEX_MAX_RUNS descriptors (usually under ten) and a cache of fixed
 * size. Each call does a bounded amount of work, and keeps no state for the next call: to resume a
 * walk, pass the last position or name again.
 *
 * The master updates the index before it moves the log's `committed` or `evicted_through`. So the
 * index knows every record and eviction that a reader of the log has seen, and may be ahead.
 *
 * Events, ends and deletions are listed under their topics, under each wildcard above those down
 * to TOPIC_PREFIX_DEPTH, and under "*". A listed position may be hidden or gone from the log: read
 * the record, then ask topic_reader_visibility. */
#pragma once

#include "base/util/error.h"
#include "shm/topics/result.h"
#include "shm/topics/row.h"

struct topic_reader;

/* Does not keep `index_fd`, which is the index's shared memory. Borrows `history_fd`, under which
 * it opens files read-only. Unless `may_block`, a read that needs the disk gives INDEX_RETRY. */
struct topic_reader *topic_reader_open(int index_fd, int history_fd, bool may_block,
                                       struct error *error);
/* Reads through an index reader, which it borrows. Returns NULL if out of memory. */
struct index_reader;
struct topic_reader *topic_reader_over(struct index_reader *index);
struct index_reader *topic_reader_index(const struct topic_reader *reader);
/* Moves a reader that may not block to the index of the master that has taken over in an upgrade.
 */
bool topic_reader_reattach(struct topic_reader *reader, int index_fd, int history_fd,
                           struct error *error);
void topic_reader_close(struct topic_reader *reader);

/* Closes files that the master has removed. Other calls do so too; call this about once a second
 * so that an idle process does not hold disk space. */
void topic_reader_refresh(struct topic_reader *reader);

/* The row of a topic or a wildcard, with every deletion applied. All zeros if it is unknown or
 * forgotten. A wildcard deeper than TOPIC_PREFIX_DEPTH gets its ancestor's row. */
enum index_result topic_reader_row(struct topic_reader *reader, struct text selector,
                                   struct topic_row *out);

/* Whether an entry may be read under one of its topics; see topic_row_visibility. Needs no lookup
 * if the entry is not past eviction and is newer than everything hidden. */
enum index_result topic_reader_visibility(struct topic_reader *reader, struct text topic,
                                          uint64_t position, bool past_eviction,
                                          enum topic_visibility *out);

/* One step of a walk over positions. */
struct position_page {
    uint64_t *positions; /* in: room for `capacity` */
    size_t capacity;     /* in: at least 1 */
    size_t count;        /* out: may be 0 although the walk is not done */
    uint64_t resume;     /* out: the next step's `after`, or its `through` when walking backwards */
    bool done;           /* out: the range holds no further position */
};

/* The positions listed under `selector` in the range (after, through], oldest or newest first.
 * A wildcard deeper than TOPIC_PREFIX_DEPTH gets its ancestor's positions, so the caller must
 * match each record's topics. A range of recent positions costs one lookup in shared memory. */
enum index_result topic_reader_forwards(struct topic_reader *reader, struct text selector,
                                        uint64_t after, uint64_t through,
                                        struct position_page *page);
enum index_result topic_reader_backwards(struct topic_reader *reader, struct text selector,
                                         uint64_t after, uint64_t through,
                                         struct position_page *page);

/* As topic_reader_forwards, for the events to which a publisher gave this id. The caller must
 * compare each record's id. */
enum index_result topic_reader_with_id(struct topic_reader *reader, struct text id, uint64_t after,
                                       uint64_t through, struct position_page *page);

/* A walk gives every entry after the returned position, even one that is hidden or gone. Read this
 * after the walk. */
uint64_t topic_reader_dropped_through(const struct topic_reader *reader);

/* The position of the last deletion of anything, or 0. */
uint64_t topic_reader_last_deletion(const struct topic_reader *reader);

/* A number that grows whenever an entry is evicted for a tenant; see struct topic_row. */
uint64_t topic_reader_tenant_evictions(const struct topic_reader *reader);

/* True, once, if a call has given INDEX_DAMAGED. */
bool topic_reader_take_damage(struct topic_reader *reader);

/* What a selector has lost after a cursor. Each position is the last such loss, or 0 if there is
 * none after the cursor. The log's lost ranges are not included. */
struct topic_loss {
    uint64_t evicted;   /* a certain gap */
    uint64_t uncertain; /* entries up to here may have been evicted: an uncertain gap */
    uint64_t trimmed;   /* a gap for a cursor, but not for `replay` */
    uint64_t erased;    /* a gap for a cursor without deleted=event, but not for `replay` */
    uint64_t erased_by; /* the last deletion that hid any entry; not compared with the cursor */
    uint64_t forgotten; /* an uncertain gap for a cursor, but not for `replay` */
    /* The topic was created here with `first`: ignore the log's lost ranges before it. Set only
     * by topic_reader_loss with `exact`. */
    uint64_t first;
};

/* Unless `exact`, this needs no lookup when nothing on any topic was lost after `after`. */
enum index_result topic_reader_loss(struct topic_reader *reader, struct text selector,
                                    uint64_t after, bool exact, struct topic_loss *out);

/* The last deletion of `selector` itself or of a wildcard that covers it, if that is after `after`;
 * otherwise 0. A wider deletion is not listed among the selector's positions, and this also finds
 * one whose record has been evicted. Needs no lookup if nothing was deleted after `after`. */
enum index_result topic_reader_deletion(struct topic_reader *reader, struct text selector,
                                        uint64_t after, uint64_t *position);

/* `topic` is valid during the call. The visitor may use the reader. False stops the scan. */
typedef bool topic_row_visitor(void *context, struct text topic, const struct topic_row *row);

/* One step of a scan, in byte order, over the known topics that start with `prefix`, those with
 * nothing retained and deleted ones included. *after holds the last name that was passed, is empty
 * at first, and is updated. Examines at most `limit` keys. A step costs about as much as 100 keys,
 * so use a limit of some hundreds. Sets *done when no topic is left. */
struct buffer;
enum index_result topic_reader_scan(struct topic_reader *reader, struct text prefix,
                                    struct buffer *after, size_t limit, topic_row_visitor *visit,
                                    void *context, bool *done);
