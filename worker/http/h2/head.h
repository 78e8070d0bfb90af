/* Collects the fields of an HTTP/2 header block, and turns them into a request. It does no I/O. In
 * each function, `limit` is limits.header_bytes. */
#pragma once

#include "base/util/buffer.h"
#include "worker/http/request.h"

/* Start with all zeros. */
struct h2_head {
    struct buffer lines;   /* "name: value" and CR LF, for all but the cookies */
    struct buffer cookies; /* the cookie headers, joined */
    size_t bytes;          /* the size that counts against the limit */
    size_t line_bytes;     /* the part of that which is HTTP/1's request line */
};

/* Starts a new block. */
void h2_head_begin(struct h2_head *head);
/* Call this for each field. Returns false if the block is too far over the limit to read on. */
bool h2_head_count_field(struct h2_head *head, struct text name, struct text value, uint64_t limit);
/* Stores a field that has been counted. Over the limit, it stores only what the refusal needs. */
void h2_head_store_field(struct h2_head *head, struct text name, struct text value, uint64_t limit);

/* True if memory ran out. */
static inline bool h2_head_has_failed(const struct h2_head *head)
{
    return head->lines.failed || head->cookies.failed;
}

/* Fills in a request, which borrows from the head. Returns false if the request must be refused. */
bool h2_head_read(const struct h2_head *head, uint64_t limit, struct request *request,
                  bool *expects_continue, struct error *error);

void h2_head_free(struct h2_head *head);
