/* The token that ssectl sends over HTTP. */
#pragma once

#include "admin/ssectl/client/command_line.h"
#include "base/util/error.h"

/* Appends "Authorization: Bearer TOKEN", without a line break, or nothing if there is no token. The
 * token is in --token-file, which is read again on each call, or else --token, or else
 * $SSE_BROKER_TOKEN. No error quotes it. */
bool credentials_append_header(struct buffer *out, const struct command_line *command_line,
                               struct error *error);
