/* Durations and sizes as people write them: "500ms", "1.5s", "1h30m", "7d"; "64KiB", "64Ki",
 * "256MB". */
#pragma once

#include "base/util/text.h"

/* These return false if the number or the unit is missing or invalid, or if the value overflows. A
 * duration is at most 365000d, so that it can be added to any time, even in microseconds. */
bool units_parse_duration(struct text text, uint64_t *ms);
bool units_parse_size(struct text text, uint64_t *bytes);

#define UNITS_TEXT_BYTES 24

/* These use the largest unit that gives a whole number, so the text parses to the same value. */
void units_format_duration(uint64_t ms, char out[UNITS_TEXT_BYTES]);
void units_format_size(uint64_t bytes, char out[UNITS_TEXT_BYTES]);
