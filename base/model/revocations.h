/* Revocations, and the table of those in force. The master and each worker keep one such table, so
 * they all give the same answer. Every time here is a wall time.
 *
 * A subject has several entries if a newer revocation expires before an older one. Each entry then
 * refuses its own tokens until its own expiry. */
#pragma once

#include "base/util/hash_table.h"
#include "base/util/list.h"

/* `revoke` refuses a new subject when this many revocations are in force. */
#define REVOCATIONS_MAX 100000
/* A further revocation of the subject is merged with its newest one. */
#define REVOCATIONS_PER_SUBJECT 16

/* Refuses the tokens that a subject was issued up to a given time. */
struct revocation {
    struct text subject;
    uint64_t issued_by_us; /* tokens issued at or before this time are refused */
    uint64_t until_ms;     /* when the revocation expires */
};

/* Release 1.0.0 stored only the second of a revocation, which stands for the last microsecond of
 * that second. */
#define REVOCATION_WHOLE_SECOND_US 999999

/* A place in the table's order, which is the order of adding. Entries may be added and removed
 * while a cursor is open. A zeroed cursor is closed. */
struct revocation_cursor {
    struct list link;
    bool is_entry;           /* false: the table's entries start with this struct too */
    const struct list *head; /* NULL while the cursor is closed */
};

/* The table points into itself, so it must not be moved. */
struct revocations {
    struct hash_key key;
    struct hash_table table;
    struct list order; /* entries and cursors */
    struct revocation_cursor sweep;
    size_t capacity;
};

/* Returns false if the kernel gives no random key. */
bool revocations_init(struct revocations *revocations, size_t capacity);
/* Also closes every cursor. Does nothing for a zeroed table. */
void revocations_free(struct revocations *revocations);

enum revocation_result {
    REVOCATION_NEW,
    REVOCATION_KNOWN,   /* the table already covers it, or it has expired */
    REVOCATION_NO_ROOM, /* the table is at its capacity, or memory ran out */
};

/* Adding never shortens an earlier revocation. If the revocation has to be merged with another,
 * *revocation becomes the merged one, which is the one to store and to pass on. */
enum revocation_result revocations_add(struct revocations *revocations,
                                       struct revocation *revocation, uint64_t now_ms);

/* `issued_us` is 0 for a token that does not say when it was issued. */
bool revocations_refuse(const struct revocations *revocations, struct text subject,
                        uint64_t issued_us, uint64_t now_ms);

/* Looks at up to `budget` entries, and removes those that have expired. The next call continues
 * where this one stopped. */
void revocations_sweep(struct revocations *revocations, uint64_t now_ms, size_t budget);

/* Puts the cursor before the oldest entry. It may be open already. */
void revocation_cursor_open(struct revocation_cursor *cursor, struct revocations *revocations);
/* Returns the next entry, which may have expired, or NULL at the end. The cursor stays open there,
 * and returns whatever is added later. The entry is valid until the table next changes. */
const struct revocation *revocation_cursor_next(struct revocation_cursor *cursor);
void revocation_cursor_close(struct revocation_cursor *cursor);
