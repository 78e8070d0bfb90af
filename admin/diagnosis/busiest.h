/* The rates of the busiest publishers and topic prefixes. They count the events that are stored in
 * this node's log, so in a cluster they cover every node. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"
#include "base/util/binary_codec.h"
#include "shm/log/record.h"

struct busiest;

/* Returns NULL on failure. Release it with free. */
struct busiest *busiest_new(void);
void busiest_count(struct busiest *busiest, const struct record *event);

/* Appends the member `prefixes`, with those that start with `prefix`. */
void busiest_append_prefixes(const struct busiest *busiest, struct text prefix, size_t limit,
                             struct buffer *out);
/* The command `publishers`. On failure, returns NULL and sets the request's error. */
struct sliced_job *list_publishers(struct admin *admin, struct admin_request *request);

/* See base/os/handover.h. */
void busiest_save(const struct busiest *busiest, struct buffer *out);
void busiest_restore(struct busiest *busiest, struct binary_reader *in);
