/* The revocations that are in force, one for each subject. */
#pragma once

#include "base/model/revocations.h"
#include "base/util/hash_table.h"
#include "shm/log/record.h"

#define REVOCATIONS_MAX 100000

/* A zeroed struct with a random key is an empty table. */
struct revocations {
    struct hash_key key;
    struct hash_table table;
};

typedef void revocation_visitor(void *context, const struct revocation *revocation);

enum revocation_result {
    REVOCATION_NEW,
    REVOCATION_KNOWN, /* the table already covers it, or it has expired */
    REVOCATION_NO_ROOM,
};

void revocations_free(struct revocations *revocations);

/* A second revocation of a subject extends the first, and never shortens it. */
enum revocation_result revocations_add(struct revocations *revocations,
                                       const struct revocation *revocation);
/* Removes the expired revocations and visits the rest. `visit` may be NULL. */
void revocations_each(struct revocations *revocations, revocation_visitor *visit, void *context);

/* Convert to and from a record of the state file. The result borrows the subject. */
struct record revocation_to_record(const struct revocation *revocation);
struct revocation revocation_from_record(const struct record *record);
