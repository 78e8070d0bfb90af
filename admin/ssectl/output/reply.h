/* Reads fields from the broker's replies. A path is field names joined by dots, as in
 * "streams.live". A missing field reads as NULL, 0, "" or false, so ssectl also works with a broker
 * of another version. */
#pragma once

#include "admin/ssectl/output/canvas.h"

#include <jansson.h>

/* Returns NULL if the line is not a JSON object. */
json_t *reply_parse(struct text line);

json_t *reply_get(const json_t *reply, const char *path);
uint64_t reply_number(const json_t *reply, const char *path);
const char *reply_string(const json_t *reply, const char *path);
bool reply_is_true(const json_t *reply, const char *path);

enum style reply_verdict_style(const json_t *stream);
