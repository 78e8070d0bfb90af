/* The messages between the master and the outgoing process. See messages.h for the conventions. */
#pragma once

#include "shm/ipc/channel.h"

#define OUTGOING_ARGUMENT "--outgoing"
#define OUTGOING_HEARTBEAT_MS 1000

enum outgoing_message_type {
    /* To the outgoing process. */
    OUTGOING_SETTINGS = 1, /* first, and after each reload */
    OUTGOING_REQUEST,
    /* To the master. */
    OUTGOING_RESPONSE,      /* one for each REQUEST, in any order */
    OUTGOING_HEARTBEAT,     /* no body */
    OUTGOING_WANTS_RESTART, /* no body; a heartbeat that asks to be replaced when idle */
};

struct message_settings {
    uint8_t log_level;
    bool log_json;
    uint64_t timeout_ms;
    struct text authorities; /* PEM; absent for the system's */
};

struct message_request {
    uint64_t call;
    uint32_t max_response_bytes; /* 0 discards the body */
    struct text url, headers, body;
};

struct message_response {
    uint64_t call;
    uint32_t status;  /* 0 for a failure */
    struct text body; /* or the cause of the failure */
};

void message_send_settings(struct channel *channel, const struct message_settings *message);
void message_send_request(struct channel *channel, const struct message_request *message);
void message_send_response(struct channel *channel, const struct message_response *message);

bool message_decode_settings(struct text body, struct message_settings *out);
bool message_decode_request(struct text body, struct message_request *out);
bool message_decode_response(struct text body, struct message_response *out);
