/* A request to change a durable stream, and its answer. A worker parses the request from HTTP, and
 * passes it to the master inside a publication. The rules in broker/rules/durable/ answer it. */
#pragma once

#include "base/model/durable/state.h"
#include "base/util/error.h"

#define DURABLE_PRODUCER_MAX_BYTES 256

enum durable_verb {
    DURABLE_CREATE,
    DURABLE_APPEND, /* or only close, if there is no body */
    DURABLE_DELETE,
    DURABLE_RENEW, /* restarts the TTL, because the stream is being read */
};

struct durable_producer {
    struct text id; /* absent if there is no producer */
    uint64_t epoch, sequence;
};

#define DURABLE_PRODUCER_ENCODED_BYTES (2 * sizeof(uint64_t) + DURABLE_PRODUCER_MAX_BYTES)

/* For a record's `producer`. Decoding returns false if the bytes are absent or malformed. */
struct text durable_producer_encode(const struct durable_producer *producer,
                                    char out[DURABLE_PRODUCER_ENCODED_BYTES]);
bool durable_producer_decode(struct text encoded, struct durable_producer *out);

/* Names one producer of one stream. */
struct durable_producer_key {
    char bytes[1 + sizeof(uint64_t) + DURABLE_NAME_MAX_BYTES + 1 + DURABLE_PRODUCER_MAX_BYTES];
};

/* The key starts with a line feed, and so differs from every topic. */
struct text durable_producer_key(struct text name, uint64_t generation, struct text id,
                                 struct durable_producer_key *out);

/* It borrows its texts, each of which is absent if the request lacks that header. The stream's name
 * and the body are the publication's topic and data. */
struct durable_request {
    enum durable_verb verb;
    struct text content_type;
    bool closes;

    /* For DURABLE_APPEND. */
    struct text sequence;
    struct durable_producer producer;

    /* For DURABLE_CREATE. */
    bool has_ttl, has_fork_offset;
    uint64_t ttl_s;
    struct text deadline;
    struct text source;
    struct durable_offset fork_offset;
    uint64_t sub_offset;
};

void durable_request_encode(const struct durable_request *request, struct buffer *out);
/* False if the encoding is malformed, or a text is over its limit. */
bool durable_request_decode(struct text encoded, struct durable_request *out);

enum durable_answer_flag {
    ANSWER_IS_NEW = 1, /* the stream was created, or the body was stored */
    ANSWER_HAS_TAIL = 2,
    ANSWER_IS_CLOSED = 4,
    ANSWER_HAS_EPOCH = 8,
    ANSWER_HAS_SEQUENCE = 16,     /* `sequence` is the producer's last */
    ANSWER_EXPECTS_SEQUENCE = 32, /* `sequence` is the one that the producer should have sent */
};

/* What a response says besides its status. Some refusals have these details too. */
struct durable_answer {
    uint64_t flags;
    struct durable_offset tail;
    uint64_t epoch, sequence;
    size_t type_length; /* 0 except for DURABLE_CREATE */
    char content_type[DURABLE_TYPE_MAX_BYTES];
};

#define DURABLE_ANSWER_MAX_BYTES (64 + DURABLE_TYPE_MAX_BYTES + sizeof(struct error))

/* `error` is NULL on success, and after decoding has the code ERROR_NONE. */
void durable_answer_encode(const struct durable_answer *answer, const struct error *error,
                           struct buffer *out);
bool durable_answer_decode(struct text encoded, struct durable_answer *out, struct error *error);
