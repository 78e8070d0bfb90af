/* The messages that carry a request of the HTTP API from a worker to the master, and its reply
 * back. See messages.h for the conventions. */
#pragma once

#include "shm/ipc/messages.h"

/* With the largest token, this still fits in one message. */
#define API_MAX_BODY_BYTES (CONFIG_MAX_EVENT_BYTES + (2u << 20))
#define API_MAX_BATCH_LINES 10000

/* What a worker has received. The master verifies the token again, and parses the body. */
struct api_request {
    struct text command; /* its name; absent for a batch */
    struct text token, idempotency_key;
    struct text peer; /* as in struct publication */
    /* In place of a token: an answer of auth.authorize_url. The master cannot verify it, but it
     * grants only reading, and a worker can read the history anyway. */
    struct text answer;
    uint64_t answer_issued_us;
    bool open_publish;      /* the listener has open_publish */
    bool origin_may_change; /* see command_spec_allows_http */
    struct text body;       /* a JSON object, or for a batch one on each line */
};

/* The body is encoded last and without a length, so the caller may append more to it. */
void api_request_encode(const struct api_request *request, struct buffer *out);

struct message_command {
    uint64_t request;
    uint64_t deadline_ms; /* monotonic; the worker stops waiting then */
    struct api_request api;
};

/* A reply is sent in pieces, since it may be longer than a message. */
struct message_reply {
    uint64_t request;
    bool is_last;
    enum error_code code; /* in the last piece, what decides the HTTP status */
    /* An absent piece means that there is no reply: the code is then unavailable if nothing was
     * carried out, and otherwise outcome_unknown. */
    struct text piece;
};

/* `encoded` is from api_request_encode. */
void message_send_command(struct channel *channel, uint64_t request, uint64_t deadline_ms,
                          struct text encoded);
void message_send_reply(struct channel *channel, const struct message_reply *message);

bool message_decode_command(struct text body, struct message_command *out);
bool message_decode_reply(struct text body, struct message_reply *out);
