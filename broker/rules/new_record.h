/* A record that is ready to be appended to the log. The publish rules produce these, and in a
 * cluster they travel through Redis first. */
#pragma once

#include "broker/log/group_commit.h"

struct new_record {
    struct record record;
    struct text name, data; /* of an event */
    bool is_abandoned;      /* the reason of an end */
};

/* Sets new->record.position. */
static inline void new_record_append(struct group_commit *group, struct new_record *new)
{
    if (new->record.kind == RECORD_END)
        group_commit_append_end(group, &new->record, new->is_abandoned);
    else
        group_commit_append(group, &new->record, new->name, new->data);
}
