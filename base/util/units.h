/* Durations and sizes as people write them: "500ms", "1.5s", "5m", "24h", "7d"; "512B", "64KiB". */
#pragma once

#include "base/util/text.h"

/* These return false if the number or the unit is missing or invalid, or if the value overflows. A
 * duration is at most 365000d, so that it can be added to any time, even in microseconds. */
bool units_parse_duration(struct text text, uint64_t *ms);
bool units_parse_size(struct text text, uint64_t *bytes);
