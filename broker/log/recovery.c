/* Rebuilds the writer's state from the folder, whatever has happened to it.
 *
 * The chains are merged by sequence. A sequence that no file holds was either evicted or lost; each
 * record names the one before it in its chain, and the head names each chain's last, which tells
 * the two apart. What was lost becomes a hole. Damage is left in place, for every reader passes
 * over it in the same way; only what follows the log's end is cut off. */
#include "broker/log/writer_internal.h"

#include "base/os/logging.h"
#include "base/util/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct cursor {
    struct chain *chain;
    uint64_t segment;
    struct log_scan scan;
    bool has_next;
    struct record next;
    uint64_t passed;                    /* the sequence of the last record passed, or the floor */
    uint64_t kept_segments, kept_bytes; /* where the last record that stays ends */
};

struct recovery {
    struct log_writer *writer;
    struct log_head head;
    bool head_is_exact; /* every commit reached it: the machine stayed up, or the log was closed */
    uint64_t highest_floor;
    uint64_t end; /* of the log */
    bool quiet;
    int error;
    struct buffer holes; /* struct log_hole, in any order */
    struct cursor cursors[LOG_CHAINS];
};

static void leave_segment(struct recovery *recovery, struct cursor *cursor, int error)
{
    struct log_name name = chain_file(recovery->writer, cursor->chain, cursor->segment);
    if (error != ENODATA && error != EIO)
        recovery->error = error;
    else if (error == EIO && !recovery->quiet)
        log_warning("history: dropped %s from byte %" PRIu64 " on: %s", name.text,
                    cursor->scan.offset, strerror(error));
    else if (cursor->scan.damaged_bytes > 0 && !recovery->quiet)
        log_warning("history: dropped %" PRIu64 " torn or corrupt bytes of %s",
                    cursor->scan.damaged_bytes, name.text);
    log_scan_close(&cursor->scan);
    cursor->segment++;
}

static void look_ahead(struct recovery *recovery, struct cursor *cursor)
{
    struct log_writer *writer = recovery->writer;
    struct chain *chain = cursor->chain;
    while (!cursor->has_next && cursor->segment < chain->end_segment && !recovery->error) {
        int error = 0;
        if (cursor->scan.fd < 0)
            error = log_scan_open(&cursor->scan, writer->folder,
                                  chain_file(writer, chain, cursor->segment).text);
        if (!error)
            error = log_scan_find(&cursor->scan, chain_segment(chain, cursor->segment)->length,
                                  &cursor->next);
        if (error)
            leave_segment(recovery, cursor, error);
        else if (cursor->next.sequence > cursor->passed &&
                 cursor->next.chain == chain - writer->chains)
            cursor->has_next = true;
        else
            cursor->scan.offset += cursor->next.length;
    }
}

/* Starts each chain at the segment that would hold the first sequence after `after`. */
static void rewind_cursors(struct recovery *recovery, uint64_t after)
{
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct cursor *cursor = &recovery->cursors[i];
        struct chain *chain = &recovery->writer->chains[i];
        log_scan_close(&cursor->scan);
        bool used = recovery->writer->shared->chains_used >> i & 1;
        *cursor = (struct cursor){.chain = chain, .scan.fd = -1};
        cursor->passed = max_u64(after, used ? chain->shared->floor : 0);
        while (cursor->segment + 1 < chain->end_segment &&
               chain_segment(chain, cursor->segment + 1)->first <= after)
            cursor->segment++;
        look_ahead(recovery, cursor);
    }
}

static struct cursor *earliest(struct recovery *recovery)
{
    struct cursor *best = NULL;
    uint32_t used = recovery->error ? 0 : recovery->writer->shared->chains_used;
    for (; used; used &= used - 1) {
        struct cursor *cursor = &recovery->cursors[__builtin_ctz(used)];
        if (cursor->has_next && (!best || cursor->next.sequence < best->next.sequence))
            best = cursor;
    }
    return best;
}

static void pass(struct recovery *recovery, struct cursor *cursor)
{
    cursor->passed = cursor->next.sequence;
    cursor->scan.offset += cursor->next.length;
    cursor->has_next = false;
    look_ahead(recovery, cursor);
}

/* Records past the last known commit stay if they make whole publications. After an exact head,
 * none of them was acknowledged, so the log may end at the first one missing. */
static void find_end(struct recovery *recovery)
{
    uint64_t position = recovery->end;
    recovery->quiet = true;
    rewind_cursors(recovery, position);
    for (struct cursor *cursor; (cursor = earliest(recovery)); pass(recovery, cursor)) {
        if (recovery->head_is_exact && cursor->next.sequence != position + 1)
            break;
        position = cursor->next.sequence;
        if (!cursor->next.continues)
            recovery->end = position;
    }
    recovery->quiet = false;
}

static void add_hole(struct recovery *recovery, uint64_t first, uint64_t last)
{
    struct log_hole hole = {first, last};
    if (first <= last)
        buffer_append(&recovery->holes, &hole, sizeof hole);
}

/* No file holds the sequences from `first` to `last`. */
static void judge_missing(struct recovery *recovery, uint64_t first, uint64_t last)
{
    if (first > last)
        return;
    add_hole(recovery, max_u64(first, recovery->highest_floor + 1), last);
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        const struct cursor *cursor = &recovery->cursors[i];
        uint64_t had = cursor->has_next ? cursor->next.previous : recovery->head.chains[i].last;
        uint64_t accounted = max_u64(cursor->passed, recovery->head.floors[i]);
        add_hole(recovery, max_u64(first, accounted + 1), min_u64(had, last));
    }
}

/* The head knows the last epoch even if all of its records are lost. */
static void name_last_epoch(struct recovery *recovery, uint64_t through)
{
    const struct log_epoch *epoch = &recovery->head.epoch;
    if (epoch->position > 0 && epoch->position <= through)
        log_shared_name(recovery->writer->shared, epoch->position, epoch->id);
}

static void replay(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    uint64_t position = 0;
    rewind_cursors(recovery, 0);
    for (struct cursor *cursor; (cursor = earliest(recovery)); pass(recovery, cursor)) {
        const struct record *record = &cursor->next;
        if (record->sequence > recovery->end)
            break;
        if (record->sequence <= position)
            continue;
        judge_missing(recovery, position + 1, record->sequence - 1);
        position = record->sequence;
        if (record->kind == RECORD_HOLE)
            add_hole(recovery, position, position);
        if (writer->observer.added && !writer->observer.added(writer->observer.context, record))
            recovery->error = ENOMEM;
        name_last_epoch(recovery, position);
        log_account(writer, record);
        cursor->chain->state.last = max_u64(cursor->chain->state.last, position);
        cursor->kept_segments = cursor->segment + 1;
        cursor->kept_bytes = cursor->scan.offset + record->length;
    }
    judge_missing(recovery, position + 1, recovery->end);
    name_last_epoch(recovery, recovery->end);
}

/* Leaves all that follows each chain's last record as a rolled-back write, for log_mend. */
static void cut_tails(struct recovery *recovery)
{
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        const struct cursor *cursor = &recovery->cursors[i];
        struct chain *chain = cursor->chain;
        chain->appended = chain->state.last;
        if (chain->end_segment == 0)
            continue;
        if (cursor->has_next)
            log_warning("history: dropped an unfinished write, from position %" PRIu64 " on",
                        cursor->next.sequence);
        chain->shared->end_segment = cursor->kept_segments;
        if (cursor->kept_segments > 0)
            chain_segment(chain, cursor->kept_segments - 1)->length = cursor->kept_bytes;
        for (uint64_t j = 0; j < cursor->kept_segments; j++) {
            struct log_segment *segment = chain_segment(chain, j);
            segment->capacity = max_u64(segment->length, LOG_FILE_HEADER_BYTES);
            chain->file_bytes += segment->length;
        }
        chain->torn = chain->dirty = true;
    }
}

static int compare_holes(const void *left, const void *right)
{
    const struct log_hole *a = left;
    const struct log_hole *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Returns how many positions they cover. */
static uint64_t publish_holes(struct recovery *recovery)
{
    struct log_hole *holes = (void *)recovery->holes.bytes;
    size_t count = recovery->holes.length / sizeof *holes;
    uint64_t positions = 0;
    if (count > 0)
        qsort(holes, count, sizeof *holes, compare_holes);
    for (size_t i = 0; i < count;) {
        struct log_hole hole = holes[i++];
        for (; i < count && holes[i].first <= hole.last + 1; i++)
            hole.last = max_u64(hole.last, holes[i].last);
        log_shared_add_hole(recovery->writer->shared, hole);
        positions += hole.last - hole.first + 1;
    }
    return positions;
}

/* Returns whether the folder has been used before. */
static bool read_state(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    struct log_head *head = &recovery->head;
    bool has_checkpoint = log_checkpoint_read(writer, &recovery->holes);
    bool has_head = log_head_read(writer->folder, head);
    if (has_head)
        writer->shared->origin = head->origin;
    recovery->head_is_exact =
        has_head && (head->closed || memcmp(head->boot_id, writer->boot_id, BOOT_ID_BYTES) == 0);
    recovery->end = max_u64(head->committed, writer->shared->committed);
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain *chain = &writer->chains[i];
        if (head->chains[i].last > 0)
            writer->shared->chains_used |= UINT32_C(1) << i;
        if (writer->shared->chains_used >> i & 1)
            head->floors[i] = max_u64(head->floors[i], chain->shared->floor);
        chain->state = head->chains[i];
        chain->state.last = max_u64(chain->state.last, head->floors[i]);
        recovery->highest_floor = max_u64(recovery->highest_floor, head->floors[i]);
    }
    return has_head || has_checkpoint || writer->shared->chains_used != 0;
}

/* Acknowledged events may have followed the last one found. One position stands for them all, with
 * an id that none of them had. */
static void doubt_the_tail(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    log_warning("history: the log was not closed, and its last events may not have reached the "
                "disk; subscribers that resume get a gap");
    uint64_t position = ++recovery->end;
    add_hole(recovery, position, position);
    log_shared_name(writer->shared, position, (struct event_id){writer->epoch, position});
}

/* Brings the log to where it would be had it been running, and the disk in line with it. A full
 * disk does not stop the start: the first write tries again, and reports it. */
static void settle(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    writer->shared->committed = writer->appended = recovery->end;
    log_writer_configure(writer, writer->config);
    (void)log_mend(writer);
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain *chain = &writer->chains[i];
        if (!(writer->shared->chains_used >> i & 1))
            continue;
        if (chain->shared->end_segment > 0) {
            struct log_segment *last = chain_segment(chain, chain->shared->end_segment - 1);
            last->capacity = max_u64(last->capacity, chain_segment_bytes(chain));
        }
        log_evict_through(writer, chain, recovery->head.floors[i]);
    }
    log_writer_trim(writer, clock_wall_us(), SIZE_MAX);
    (void)log_head_sync(writer, false);
}

static bool recover(struct recovery *recovery)
{
    bool used = read_state(recovery);
    size_t known_holes = recovery->holes.length;
    find_end(recovery);
    replay(recovery);
    bool found_holes = recovery->holes.length > known_holes;
    /* A node of a cluster reads its tail from Redis again. */
    if (used && !recovery->head_is_exact && !recovery->head.always_synced &&
        !recovery->writer->shared->clustered)
        doubt_the_tail(recovery);
    if (recovery->holes.failed)
        recovery->error = ENOMEM;
    if (recovery->error)
        return false;

    uint64_t lost = publish_holes(recovery);
    if (found_holes)
        log_warning("history: up to %" PRIu64 " records are missing or were dropped; subscribers "
                    "that cross them get a gap",
                    lost);
    cut_tails(recovery);
    settle(recovery);
    return true;
}

bool log_writer_recover(struct log_writer *writer, const struct log_observer *observer,
                        struct problem *problem)
{
    struct recovery recovery = {.writer = writer};
    for (size_t i = 0; i < LOG_CHAINS; i++)
        recovery.cursors[i].scan.fd = -1;
    if (observer)
        writer->observer = *observer;
    bool good = recover(&recovery);
    for (size_t i = 0; i < LOG_CHAINS; i++)
        log_scan_close(&recovery.cursors[i].scan);
    buffer_free(&recovery.holes);
    return good || problem_set(problem, PROBLEM_UNAVAILABLE, "history.dir: cannot read %s: %s",
                               writer->config->history.dir, strerror(recovery.error));
}
