/* A checked publication on its way to becoming records, on a single node or through Redis. */
#pragma once

#include "base/model/publication.h"
#include "broker/log/group_commit.h"

struct draft {
    const struct publication *publication;
    struct text topics; /* joined by LF, no two alike */
    uint64_t digest;    /* of all but the key; set only if there is a key */
};

/* The draft borrows from the publication and from `scratch`. False without memory. */
bool draft_make(const struct publication *publication, const struct hash_key *key,
                struct buffer *scratch, struct draft *out);

/* The refusals that depend on what was published before. */
void draft_refuse_key(struct error *error);
void draft_refuse_topic(struct text topic, struct error *error);

/* Appends the broker.end of the topic in record->topics. */
void draft_append_end(struct store *store, struct record *record, bool abandoned);
