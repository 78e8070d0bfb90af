/* A stream as operators see it, and the filters that pick streams. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/worker_totals.h"

/* Borrows as its snapshot does. */
struct view {
    struct stream_snapshot stream;
    pid_t pid;
    uint64_t serial;
    struct verdict verdict;
};

/* The stream that `handle` names, live or ended, without a verdict unless it leaked. False if its
 * slot has been reused. `findings` and `text` may be NULL. */
bool view_by_handle(struct view *view, const struct stream_table *stream_table,
                    const struct findings *findings, struct stream_handle handle,
                    struct buffer *text);

/* Turns a stream that was live when its worker died into an ended one. */
void view_end_as_orphan(struct view *view, uint64_t died_ms);
/* The time of its last transition. */
uint64_t view_changed_ms(const struct view *view);

/* The members of its JSON object, without the braces. */
void view_append_members(struct buffer *out, const struct view *view, uint64_t now_ms);

/* A slot holds no longer one. */
#define SUBJECT_MAX_BYTES UINT16_MAX

#define FILTER_FIELDS (FIELD_BIT(ID) | FIELD_BIT(STATE) | FIELD_BIT(TOPIC) | FIELD_BIT(SUBJECT))

/* A stream must meet every condition given. */
struct filter {
    bool by_id;
    uint64_t serial;
    struct stream_handle handle; /* an id that we never gave names no slot */
    enum stream_state state;     /* STATE_FREE: any */
    enum end_reason reason;      /* REASON_NONE: any */
    struct text topic, subject;  /* or absent */
    char *storage;               /* of these two */
};

/* The filter copies what it needs; free it even after a failure. */
bool filter_read(struct filter *filter, struct call *call);
void filter_free(struct filter *filter);
bool filter_matches(const struct filter *filter, const struct view *view);
