/* Writes a stream as the JSON that the listings and `watch` show. */
#pragma once

#include "admin/streams/stream_info.h"

struct admin;

/* Appends the members of the stream's JSON object, without the braces. */
void stream_json_append_members(struct buffer *out, const struct admin *admin,
                                const struct stream_info *info, uint64_t now_ms);
