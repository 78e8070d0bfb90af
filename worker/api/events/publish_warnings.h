/* Finds the likely mistakes in a publish that is valid. They do not stop it, but its reply lists
 * them as `warnings`. */
#pragma once

#include "base/model/publication.h"
#include "base/util/buffer.h"
#include "worker/http/request.h"

/* Appends the warnings as JSON strings, separated by commas. Their number and size are bounded, and
 * they never repeat a parameter's value, which could be a token. */
void publish_warnings_append(const struct request *request, const struct publication *publication,
                             struct buffer *out);
