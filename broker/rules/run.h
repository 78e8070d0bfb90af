/* What the files of the publish rules share. Functions that return false have set the refusal. */
#pragma once

#include "broker/rules/rules.h"

/* One application of the rules. */
struct run {
    const struct sequencer *sequencer;
    const struct operation *operation;
    uint64_t now_us;
    struct decision *decision;
    struct run_topic {
        struct text name;
        struct topic_state state;
    } * topics; /* operation->topic_count of them, once they are read */
    struct tenant_usage tenant_growth;
};

static inline bool run_refuse(const struct run *run, enum error_code code, const char *message)
{
    return error_set(&run->decision->refusal, code, "%s", message);
}

/* rules.c */

bool run_refuse_unreadable(struct run *run, int errnum);
bool run_read_topic(struct run *run, struct text name, struct run_topic *out);
/* Checks run->tenant_growth. `may_overdraw` is for an event that replaces a kept one of about its
 * size. */
bool run_check_tenant_quotas(struct run *run, bool may_overdraw);
void run_charge_tenant(const struct run *run, uint64_t position);
/* Sets the record's time and position, and makes the answer depend on it. */
void run_append(const struct run *run, struct new_record *new);
/* Makes the topic's state after this record visible to later decisions. */
void run_store_topic(const struct run *run, const struct record *record,
                     const struct run_topic *topic);

/* durable/ */

void durable_apply(struct run *run);
/* The stream's timer has run out. */
void durable_expire(struct run *run, struct text name);
