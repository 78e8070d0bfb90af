/* jansson's parser, made safe for when memory runs out. Use this instead of json_loadb.
 *
 * jansson 2.14 does not check the growth of its token buffer. If that allocation fails, it crashes,
 * or parses the text with a byte missing. */
#pragma once

#include "base/util/text.h"

#include <jansson.h>

/* As json_loadb, and `error` may be NULL too. If memory runs out, it frees what it had allocated
 * and returns NULL, and json_error_code gives json_error_out_of_memory. */
json_t *json_load_text(struct text text, size_t flags, json_error_t *error);

/* A JSON string's bytes, which may include NUL. Absent for any other value. */
static inline struct text json_string_text(const json_t *string)
{
    return (struct text){json_string_value(string), json_string_length(string)};
}
