/* A stream as operators see it, and the filters that pick streams. */
#pragma once

#include "admin/streams/stream_info.h"

/* The members of its JSON object, without the braces. */
void stream_json_append_members(struct buffer *out, const struct stream_info *info,
                                uint64_t now_ms);
