/* Reading the broker's replies. A path is field names joined by dots, as in "streams.live". What
 * is missing reads as nothing, so that a broker of another version does no harm. */
#pragma once

#include "admin/ssectl/output/canvas.h"

#include <jansson.h>

/* NULL if the line is not a JSON object. */
json_t *reply_parse(struct text line);

json_t *reply_get(const json_t *reply, const char *path);
uint64_t reply_number(const json_t *reply, const char *path);
const char *reply_string(const json_t *reply, const char *path); /* "" if it is missing */
bool reply_is(const json_t *reply, const char *path);            /* true if it is true */

enum style reply_verdict_style(const json_t *stream);
