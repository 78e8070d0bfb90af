/* The messages with which a worker gets what it needs to authorise a request, since it can make no
 * connection itself. See messages.h for the conventions. */
#pragma once

#include "shm/ipc/messages.h"

/* An issuer's fetched keys. The master sends them to a new worker, and when they change. */
struct message_key_set {
    struct text issuer;
    struct text jwks;
};

/* With `issuer`, it asks the master to fetch that issuer's keys. The ANSWER then has no content,
 * and follows the KEY_SET if there is one. Otherwise it is a question for auth.authorize_url. */
struct message_ask {
    uint64_t request;
    struct text issuer;
    struct text cookie, authorization; /* the client's headers; each may be absent */
    struct text body;                  /* the JSON to post */
};

struct message_answer {
    uint64_t request;
    enum error_code code;
    struct text text;   /* the body of the 200, or the error message */
    uint64_t issued_us; /* wall time */
};

void message_send_key_set(struct channel *channel, const struct message_key_set *message);
void message_send_ask(struct channel *channel, const struct message_ask *message);
void message_send_answer(struct channel *channel, const struct message_answer *message);

bool message_decode_key_set(struct text body, struct message_key_set *out);
bool message_decode_ask(struct text body, struct message_ask *out);
bool message_decode_answer(struct text body, struct message_answer *out);
