/* The body of MESSAGE_PRESENCE, which travels both ways between the master and a worker. Reports
 * also travel between the nodes of a cluster.
 *
 * A body is one byte for its kind, and then the fields that are listed below. A list of members
 * takes the rest of the body. Decoded texts point into the input. */
#pragma once

#include "base/config/config.h"
#include "base/util/binary_codec.h"

#define PRESENCE_INFO_MAX_BYTES 4096
#define PRESENCE_SNAPSHOT_MAX_MEMBERS 100
#define PRESENCE_SNAPSHOT_MAX_BYTES (128u << 10)

enum presence_message {
    /* To the master. */
    PRESENCE_REPORT,  /* one byte of report flags, and members with their topics */
    PRESENCE_WATCH,   /* a topic: send a snapshot of it, and its changes from then on */
    PRESENCE_UNWATCH, /* a topic */
    /* To a worker. */
    PRESENCE_REPORT_AGAIN, /* no fields: send a full report, and WATCH for each watched topic */
    PRESENCE_CHANGE,       /* one byte that is 1 for a join or 0 for a leave, and a member */
    /* A topic; one byte that is 1 if changes before it were not sent; the 64-bit number of members;
     * and the first of them, without topics. */
    PRESENCE_SNAPSHOT,
    /* To the master: a 64-bit request number, a prefix and a name. It asks for the Mercure
     * subscriptions whose names have the prefix and sort after that name. The answer is a
     * MESSAGE_REPLY with one byte that is 1 on the last page, and members. */
    PRESENCE_LIST_SUBSCRIPTIONS,
};

/* A report gives the sender's present number of streams for some members, so repeating one does no
 * harm. A full report may take several messages. When it ends, the sender has no streams for the
 * members that it left out. */
enum presence_report_flag {
    REPORT_STARTS_FULL = 1,
    REPORT_ENDS_FULL = 2,
};

/* One subject in one topic. */
struct presence_member {
    struct text topic, subject;
    struct text info; /* JSON; empty if there is none */
    uint32_t streams;
};

/* Returns false to stop. */
typedef bool presence_visitor(void *context, const struct presence_member *member);

void presence_member_put(struct buffer *out, const struct presence_member *member);
/* Takes the next member. Returns false at the end of the input, or if reader->failed. */
bool presence_member_get(struct binary_reader *reader, struct presence_member *out);

/* Appends "subject":...,"info":... for use inside a JSON object. */
void presence_member_append_json(struct buffer *out, const struct presence_member *member);

/* True if the selector is an exact topic that presence.topics covers. */
bool presence_is_tracked(const struct config *config, struct text selector);
