/* How many streams one worker, or one node, has for each member, and which of those numbers it has
 * yet to report. A number that changes many times before it is reported is sent once, so a receiver
 * that is slow costs no queue.
 *
 * An entry stays valid while it has streams. One without is freed when it has been reported. */
#pragma once

#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "shm/presence/messages.h"

struct tally_entry;

struct tally {
    struct hash_key hash_key;
    struct hash_table entries;
    struct list reported, unreported;
    struct list end_of_full; /* while a full report is under way, its end in `unreported` */
    uint64_t round;          /* one more than the number of full reports */
    bool starts_full;
};

/* Returns false if the kernel gives no random key. Call tally_free in either case. */
bool tally_init(struct tally *tally);
void tally_free(struct tally *tally);

/* These take the member's `info`. They return NULL if memory runs out, and then change nothing. */
struct tally_entry *tally_add_stream(struct tally *tally, const struct presence_member *member);
struct tally_entry *tally_set(struct tally *tally, const struct presence_member *member);

void tally_remove_stream(struct tally *tally, struct tally_entry *entry);
/* Frees the member's entry, if there is one, without reporting it. */
void tally_forget(struct tally *tally, const struct presence_member *member);

/* Starts a full report. */
void tally_report_all(struct tally *tally);

static inline bool tally_has_report(const struct tally *tally)
{
    return !list_is_empty(&tally->unreported);
}

/* Appends a report's flags and its members, up to about 64 KiB. */
void tally_take_report(struct tally *tally, struct buffer *out);
