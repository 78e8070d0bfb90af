/* The conditions by which a request selects streams: `id`, `state`, `reason`, `topic` and
 * `subject`. The listings, `watch` and `close` share them. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/stream_info.h"
#include "base/util/binary_codec.h"

/* The longest subject that a stream table can hold. */
#define STORED_SUBJECT_MAX_BYTES UINT16_MAX

/* A stream matches if it meets every condition that is given. */
struct filter {
    bool by_id;
    uint64_t serial;
    struct stream_handle handle; /* for a malformed id, a handle that matches no slot */
    enum stream_state state;     /* STATE_FREE matches any state */
    enum end_reason reason;      /* REASON_NONE matches any reason */
    struct text topic, subject;  /* as in struct stream_filter */
    struct buffer storage;       /* holds the bytes of `topic` and `subject` */
};

/* Reads a filter from the request, copying the texts that it needs. A caller of the HTTP API
 * reaches only the streams that lie within its admin grants. Call filter_free even after a
 * failure. */
bool filter_read(struct filter *filter, struct admin_request *request);
void filter_free(struct filter *filter);
bool filter_matches(const struct filter *filter, const struct stream_info *info);

/* These carry a filter through an upgrade. Call filter_free even after a failure. */
void filter_save(const struct filter *filter, struct buffer *out);
bool filter_restore(struct filter *filter, struct binary_reader *in);
