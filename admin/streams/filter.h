/* The conditions by which a request selects streams: `id`, `state`, `reason`, `topic` and
 * `subject`. The listings, `watch` and `close` share them. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/stream_info.h"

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
