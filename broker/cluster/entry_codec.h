/* Encodes and decodes the ids and bodies of the Redis stream's entries, without doing any I/O.
 *
 * A decoder validates every field that it reads, and returns false if the body is malformed. Its
 * results point into the body. */
#pragma once

#include "base/model/revocations.h"
#include "base/model/stream_filter.h"
#include "shm/log/record.h"

/* Redis writes `<epoch>-<number>` with both in decimal. */
#define REDIS_ID_TEXT_BYTES 42

bool cluster_id_parse(struct text text, struct event_id *out);
struct text cluster_id_format(struct event_id id, char out[REDIS_ID_TEXT_BYTES]);

void cluster_encode_event(struct buffer *out, const struct record *record, struct text name,
                          struct text data);
/* Sets the topics, key, digest and duration of *record. */
bool cluster_decode_event(struct text body, struct record *record, struct text *name,
                          struct text *data);

/* `node_id` lets a node recognise its own entries, which it has already acted on. */
void cluster_encode_revocation(struct buffer *out, uint64_t node_id,
                               const struct revocation *revocation);
bool cluster_decode_revocation(struct text body, uint64_t *node_id, struct revocation *out);

void cluster_encode_close(struct buffer *out, uint64_t node_id, const struct stream_filter *filter);
bool cluster_decode_close(struct text body, uint64_t *node_id, struct stream_filter *out);
