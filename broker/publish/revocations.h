/* The revocations in force, one for each subject. */
#pragma once

#include "base/model/revocations.h"
#include "base/util/hash_table.h"
#include "shm/log/record.h"

#define REVOCATIONS_MAX 100000

/* All zeros, with a random key, is an empty table. */
struct revocations {
    struct hash_key key;
    struct hash_table table;
};

typedef void revocation_visitor(void *context, const struct revocation *revocation);

enum revocation_result {
    REVOCATION_NEW,
    REVOCATION_KNOWN, /* it adds nothing, or has run out */
    REVOCATION_NO_ROOM,
};

void revocations_free(struct revocations *revocations);

/* A second revocation of a subject extends the first, and never shortens it. */
enum revocation_result revocations_add(struct revocations *revocations,
                                       const struct revocation *revocation);
/* Forgets those that have run out, and visits the rest. `visit` may be NULL. */
void revocations_each(struct revocations *revocations, revocation_visitor *visit, void *context);

/* Both borrow the subject. */
struct record revocation_to_record(const struct revocation *revocation);
struct revocation revocation_from_record(const struct record *record);
