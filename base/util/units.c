/* Parses a decimal number followed by a unit of time or size. */
#include "base/util/units.h"

#define MAX_DECIMALS 6
#define MAX_DURATION_MS (UINT64_C(365000) * 86400000)

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit durations[] = {
    {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000},
};

static const struct unit sizes[] = {
    {"B", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}, {"TiB", 1ULL << 40},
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

static bool parse(struct text text, const struct unit *units, size_t count, uint64_t *out)
{
    size_t digits = 0;
    while (digits < text.length &&
           (text.bytes[digits] == '.' || (text.bytes[digits] >= '0' && text.bytes[digits] <= '9')))
        digits++;
    struct text name = text_trim(text_skip(text, digits));
    for (size_t i = 0; i < count; i++)
        if (text_equals(name, text_from(units[i].name)))
            return scale_number((struct text){text.bytes, digits}, units[i].scale, out);
    return false;
}

bool units_parse_duration(struct text text, uint64_t *ms)
{
    return parse(text, durations, COUNT_OF(durations), ms) && *ms <= MAX_DURATION_MS;
}

bool units_parse_size(struct text text, uint64_t *bytes)
{
    return parse(text, sizes, COUNT_OF(sizes), bytes);
}
