/* Appends one member of a reply, with the comma before it. The texts may hold any bytes. */
#pragma once

#include "base/util/buffer.h"

/* An absent text is written as null. */
void json_member_append_text(struct buffer *out, const char *name, struct text value);
/* An empty string is written as null. */
void json_member_append_string(struct buffer *out, const char *name, const char *value);
/* Writes texts that are joined by LF as an array. */
void json_member_append_lines(struct buffer *out, const char *name, struct text lines);
