/* The record of one refused request. It has a fixed size and no pointers, so it can be kept in
 * shared memory. Its strings end in NUL, and are cut to fit. */
#pragma once

#include "base/os/address.h"
#include "base/util/error.h"

/* The refusals that are not answered with an error. The columns are the symbol, the code and the
 * status. A shed subscriber gets 200, because an EventSource never retries after an error. */
#define REFUSALS_WITHOUT_ERROR(X)    \
    X(OVERLOADED, "overloaded", 200) \
    X(SHUTDOWN, "shutdown", 200)     \
    X(TLS_HANDSHAKE, "tls_handshake", 0)

/* These continue enum error_code. */
/* clang-format off */
enum refusal_code {
    REFUSAL_LAST_ERROR = ERROR_CODE_COUNT - 1,
#define X(symbol, name, status) REFUSAL_##symbol,
    REFUSALS_WITHOUT_ERROR(X)
#undef X
    REFUSAL_CODE_COUNT
};
/* clang-format on */

struct refusal_kind {
    uint16_t status;
    uint16_t code; /* an enum error_code or an enum refusal_code */
};

/* Who asked for what. An empty string means that it is not known. */
struct request_summary {
    struct ip client;
    uint16_t port;
    uint8_t has_client;       /* 0 on a Unix socket, unless a proxy gave the address */
    uint8_t subject_verified; /* 0 if `subject` is from a token whose signature was not verified */
    char method[8];
    char path[96]; /* without the query */
    char subject[256];
    char topics[352]; /* joined by LF */
};

struct refusal {
    uint64_t monotonic_us, wall_ms;
    struct refusal_kind kind;
    struct request_summary request;
    char message[sizeof((struct error){0}.message)];
};

const char *refusal_code_name(unsigned code);
/* The code with the status that it usually has. Codes with the same name give the same code. */
struct refusal_kind refusal_kind_of(unsigned code);
/* Returns ERROR_NONE if no code has this name. */
unsigned refusal_code_find(struct text name);

/* Copies as many whole characters as fit into an array of char. */
#define REFUSAL_SET(array, text) refusal_set_string((array), sizeof(array), (text))
void refusal_set_string(char *out, size_t size, struct text text);

void request_summary_add_topic(struct request_summary *request, struct text topic);
/* Writes the client's address, with its port if that is known, or "unix". */
void request_summary_format_peer(const struct request_summary *request,
                                 char out[ADDRESS_TEXT_BYTES]);

/* Replaces whatever may be a token in a string by "***". A wrongly built URL, such as
 * /events?topic=a?token=SECRET, puts the token into a topic or a path, and from there into the
 * message. */
void refusal_hide_tokens(char *string);
