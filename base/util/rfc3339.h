/* Parses and writes a time such as 2026-01-31T09:00:00Z or 2026-01-31T10:00:00.25+01:00. */
#pragma once

#include "base/util/text.h"

/* Gives microseconds since 1970, or 0 for an earlier time. Returns false if the text is not such a
 * time, or names a day that does not exist. */
bool rfc3339_parse(struct text text, uint64_t *wall_us);

#define RFC3339_BYTES 32

/* Writes a time in UTC, with milliseconds, such as 2026-01-31T23:59:07.250Z. */
void rfc3339_format(uint64_t wall_ms, char out[RFC3339_BYTES]);
