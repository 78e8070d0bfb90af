/* Who is in which topic. The roster adds up the reports of its sources, which are this node's
 * workers and the other nodes. A subject joins with its first stream, and leaves when it has had
 * none for the grace period. A Mercure subscription has no grace period, and is never held. */
#pragma once

#include "base/util/list.h"
#include "shm/presence/messages.h"

struct event_base;
struct roster;

/* Embed one of these for each worker or node. */
struct roster_source {
    struct list shares;      /* its number of streams for each member */
    struct list unconfirmed; /* during a full report, the shares that it has not yet repeated */
    bool is_local;
    bool is_in_full_report;
};

struct roster_change {
    bool has_joined;
    struct presence_member member;
    size_t count; /* the topic's members after the change */
    /* A worker of this node has reported the change as news, or the member's node has gone. */
    bool is_ours_to_report;
};

/* The hooks borrow their arguments. They may read the roster, but not change it. */
struct roster_hooks {
    void *context;
    void (*changed)(void *context, const struct roster_change *change);
    /* A local source has reported on a member. `streams` is the sum of the local sources. */
    void (*local_streams_changed)(void *context, const struct presence_member *member);
};

/* Returns NULL on failure. */
struct roster *roster_new(struct event_base *base, const struct roster_hooks *hooks);
/* Calls no hook, and leaves the sources that remain unusable. Does nothing for NULL. */
void roster_free(struct roster *roster);

void roster_set_grace(struct roster *roster, uint64_t grace_ms);
/* Nobody leaves while the roster is held. Every grace period starts again at its release. */
void roster_hold(struct roster *roster, bool is_held);

/* Removes the subscriptions that have ended now, rather than in the next turns of the loop. */
void roster_end_subscriptions(struct roster *roster);

void roster_source_init(struct roster_source *source, bool is_local);
/* Takes a report's flags and members. Returns false if it is malformed. */
bool roster_apply_report(struct roster *roster, struct roster_source *source, struct text report,
                         unsigned *flags);
/* The source's streams have all ended. */
void roster_clear_source(struct roster *roster, struct roster_source *source);

/* These two rebuild the members of an earlier run, before any source has reported: the first adds
 * a member, and the second removes one. They call no hook. A restored member has no streams, and so
 * leaves unless one comes. */
void roster_restore(struct roster *roster, const struct presence_member *member);
void roster_unrestore(struct roster *roster, const struct presence_member *member);

size_t roster_count(const struct roster *roster, struct text topic);

/* Visits the topic's members whose subjects sort after `after`, in byte order. */
void roster_visit(const struct roster *roster, struct text topic, struct text after,
                  presence_visitor *visit, void *context);
/* A scan visits the members of every topic, over several calls. The roster may change between them,
 * and a member that is there throughout is visited once. roster_scan goes on until `visit` returns
 * false, and returns true once no member is left. There is one scan at a time. It leaves out
 * Mercure subscriptions. */
void roster_start_scan(struct roster *roster);
bool roster_scan(struct roster *roster, presence_visitor *visit, void *context);
/* Visits the members that are in their grace period. */
void roster_visit_leaving(const struct roster *roster, presence_visitor *visit, void *context);
