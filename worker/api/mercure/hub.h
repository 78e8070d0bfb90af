/* The Mercure hub, in the protocol's versions 0.x and 1.0. docs/reference/mercure.md has its rules.
 *
 *   subscribe.c      GET: opens a stream, with selectors.c, cursor.c, members.c and encoder.c
 *   publish.c        POST: publishes the update that update_form.c reads
 *   subscriptions.c  the API that lists active subscriptions
 *   metadata.c       the OAuth metadata that a 401 points to
 *   access.c         finds and checks a request's token, which token.c reads
 *
 * This file has what a worker keeps for all of them. */
#pragma once

#include "shm/presence/subscriptions.h"
#include "worker/context.h"

#define MERCURE_METADATA_PATH "/.well-known/oauth-protected-resource" MERCURE_PATH
#define MERCURE_CACHED_TOKENS 64
/* An error message quotes at most this much of a topic or a selector. */
#define MERCURE_MAX_QUOTED_BYTES 200

struct mercure_hub {
    uint64_t generation;        /* of the token verifier, when the rest was made */
    struct buffer base;         /* mercure.url as a canonical URL */
    struct buffer metadata_url; /* fit for a quoted string */
    struct mercure_token *tokens[MERCURE_CACHED_TOKENS]; /* by their hashes; NULL if empty */
};

/* The worker's hub, brought up to date with its configuration and keys. It is valid until the next
 * turn of the loop. Returns NULL, with an unavailable error, on failure. */
struct mercure_hub *mercure_hub_of(struct worker *worker, struct error *error);
/* Does nothing for NULL. */
void mercure_hub_free(struct mercure_hub *hub);

/* The `match` of the handlers for the hub's own path. */
bool mercure_match_path(const struct config *config, struct text path);

/* Appends a text for use between double quotes in a header. */
void mercure_append_quotable(struct buffer *out, struct text text);

/* NULL if a topic, selector, id or type may have this content, and otherwise what is wrong. */
const char *mercure_text_error(struct text text, enum mercure_version version);
