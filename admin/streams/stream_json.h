/* A stream as operators see it, and the filters that pick streams. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/worker_totals.h"

/* Borrows as its snapshot does. */
struct stream_info {
    struct stream_snapshot stream;
    pid_t pid;
    uint64_t serial;
    struct verdict verdict;
};

/* The stream that `handle` names, live or ended, without a verdict unless it leaked. False if its
 * slot has been reused. `findings` and `text` may be NULL. */
bool stream_info_read(struct stream_info *info, const struct stream_table *stream_table,
                      const struct findings *findings, struct stream_handle handle,
                      struct buffer *text);

/* Turns a stream that was live when its worker died into an ended one. */
void stream_info_mark_worker_died(struct stream_info *info, uint64_t died_ms);
/* The time of its last transition. */
uint64_t stream_info_changed_ms(const struct stream_info *info);

/* The members of its JSON object, without the braces. */
void stream_json_append_members(struct buffer *out, const struct stream_info *info,
                                uint64_t now_ms);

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
bool filter_read(struct filter *filter, struct admin_request *request);
void filter_free(struct filter *filter);
bool filter_matches(const struct filter *filter, const struct stream_info *info);
