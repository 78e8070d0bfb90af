/* Decides whether a caller of the HTTP API may make a request, from the `access` and `scope` of its
 * command. The master does this itself, so that a worker cannot give anyone more than a token
 * grants. */
#pragma once

#include "admin/protocol/request.h"
#include "base/crypto/jwt.h"

struct caller {
    const struct claims *claims;     /* NULL without a valid token */
    const struct error *token_error; /* why the token is not valid; NULL if it is, or is missing */
    const struct config_texts *public_selectors;
    bool open_publish; /* the request came through a listener with open_publish */
    struct text peer;  /* as in struct publication */
};

/* On failure, sets the request's error: unauthorized or forbidden, or bad_request if the field that
 * names the topics is malformed. The verdict depends only on the request and the caller, so it says
 * nothing about what the broker holds. */
bool access_check(const struct caller *caller, const struct command_spec *command,
                  const struct admin_request *request);

/* True for a client of the admin socket, and for a token whose sse.admin has "*". */
bool access_is_unlimited(const struct caller *caller);

/* True for a client of the admin socket, and for a token whose sse.subscribe covers the topic. */
bool access_may_read_private(const struct caller *caller, struct text topic);

/* Appends the caller's grants of one kind, each after an LF. A NULL caller, which is a client of
 * the admin socket, has the grant "*". */
void access_append_grants(struct buffer *out, const struct caller *caller, enum grant_kind kind);
