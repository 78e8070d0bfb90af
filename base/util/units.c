/* Parses and formats a decimal number followed by a unit of time or size. */
#include "base/util/units.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_DECIMALS 6
#define MAX_DURATION_MS (UINT64_C(365000) * 86400000)

struct unit {
    const char *name;
    uint64_t scale;
};

/* Formatting uses the first unit that divides the value. A unit's case does not matter, except that
 * a lone "M" is refused: it could mean months, and as a size it is 10^6 bytes to Kubernetes but
 * 2^20 to nginx and Docker. */
static const struct unit durations[] = {
    {"d", 86400000}, {"h", 3600000}, {"m", 60000},  {"s", 1000},
    {"ms", 1},       {"min", 60000}, {"sec", 1000},
};

static const struct unit sizes[] = {
    {"TiB", 1ULL << 40}, {"TB", 1000000000000}, {"GiB", 1 << 30},
    {"GB", 1000000000},  {"MiB", 1 << 20},      {"MB", 1000000},
    {"KiB", 1 << 10},    {"kB", 1000},          {"B", 1},
    {"Ti", 1ULL << 40},  {"Gi", 1 << 30},       {"Mi", 1 << 20},
    {"Ki", 1 << 10},
};

static bool scale_number(struct text number, uint64_t scale, uint64_t *out)
{
    struct text whole_part;
    uint64_t whole, fraction = 0;
    if (!text_split(&number, '.', &whole_part) || !text_to_u64(whole_part, &whole))
        return false;
    if (number.bytes && (number.length > MAX_DECIMALS || !text_to_u64(number, &fraction)))
        return false;
    fraction *= scale;
    for (size_t i = 0; i < number.length; i++)
        fraction /= 10;
    return !__builtin_mul_overflow(whole, scale, out) &&
           !__builtin_add_overflow(*out, fraction, out);
}

static bool is_in_number(char byte)
{
    return byte == '.' || (byte >= '0' && byte <= '9');
}

/* Takes a number and its unit from the front of *rest. Returns the unit's scale, or 0. */
static uint64_t take_term(struct text *rest, const struct unit *units, size_t count, uint64_t *out)
{
    size_t digits = 0;
    while (digits < rest->length && is_in_number(rest->bytes[digits]))
        digits++;
    size_t end = digits;
    while (end < rest->length && !is_in_number(rest->bytes[end]))
        end++;
    struct text number = {rest->bytes, digits};
    struct text name = text_trim(text_skip((struct text){rest->bytes, end}, digits));
    *rest = text_skip(*rest, end);
    for (size_t i = 0; i < count && !text_equals(name, TEXT("M")); i++)
        if (text_equals_folded(name, text_from(units[i].name)))
            return scale_number(number, units[i].scale, out) ? units[i].scale : 0;
    return 0;
}

bool units_parse_duration(struct text text, uint64_t *ms)
{
    uint64_t total = 0, previous_scale = UINT64_MAX;
    do {
        uint64_t term = 0;
        uint64_t scale = take_term(&text, durations, COUNT_OF(durations), &term);
        if (scale == 0 || scale >= previous_scale || term > MAX_DURATION_MS - total)
            return false;
        total += term;
        previous_scale = scale;
    } while (text.length > 0);
    *ms = total;
    return true;
}

bool units_parse_size(struct text text, uint64_t *bytes)
{
    return take_term(&text, sizes, COUNT_OF(sizes), bytes) != 0 && text.length == 0;
}

static void format(uint64_t value, const struct unit *unit, char out[UNITS_TEXT_BYTES])
{
    while (unit->scale > 1 && (value == 0 || value % unit->scale != 0))
        unit++;
    (void)snprintf(out, UNITS_TEXT_BYTES, "%" PRIu64 "%s", value / unit->scale, unit->name);
}

void units_format_duration(uint64_t ms, char out[UNITS_TEXT_BYTES])
{
    format(ms, durations, out);
}

void units_format_size(uint64_t bytes, char out[UNITS_TEXT_BYTES])
{
    format(bytes, sizes, out);
}
