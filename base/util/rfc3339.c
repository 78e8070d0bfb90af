/* strptime is not used, because it accepts missing digits and has no fractions of a second. */
#include "base/util/rfc3339.h"

#include <stdio.h>
#include <time.h>

static bool take_one_of(struct text *rest, const char *characters)
{
    if (rest->length == 0 || rest->bytes[0] == '\0' || !strchr(characters, rest->bytes[0]))
        return false;
    *rest = text_skip(*rest, 1);
    return true;
}

static bool take_number(struct text *rest, size_t digits, int most, int *out)
{
    uint64_t number;
    if (rest->length < digits || !text_to_u64((struct text){rest->bytes, digits}, &number))
        return false;
    *rest = text_skip(*rest, digits);
    *out = (int)number;
    return *out <= most;
}

static bool take_fraction(struct text *rest, int64_t *us)
{
    *us = 0;
    if (!take_one_of(rest, "."))
        return true;
    size_t length = rest->length;
    for (int digit, scale = 100000; take_number(rest, 1, 9, &digit); scale /= 10)
        *us += (int64_t)digit * scale;
    return rest->length < length;
}

static bool take_offset(struct text *rest, int64_t *seconds)
{
    int sign = text_starts_with(*rest, TEXT("-")) ? -1 : 1, hours = 0, minutes = 0;
    bool is_valid =
        take_one_of(rest, "Zz") || (take_one_of(rest, "+-") && take_number(rest, 2, 23, &hours) &&
                                    take_one_of(rest, ":") && take_number(rest, 2, 59, &minutes));
    *seconds = (int64_t)sign * (hours * 60 + minutes) * 60;
    return is_valid;
}

bool rfc3339_parse(struct text text, uint64_t *wall_us)
{
    int year, month, day, hour, minute, second;
    int64_t fraction_us, offset;
    if (!take_number(&text, 4, 9999, &year) || !take_one_of(&text, "-") ||
        !take_number(&text, 2, 12, &month) || !take_one_of(&text, "-") ||
        !take_number(&text, 2, 31, &day) || !take_one_of(&text, "Tt ") ||
        !take_number(&text, 2, 23, &hour) || !take_one_of(&text, ":") ||
        !take_number(&text, 2, 59, &minute) || !take_one_of(&text, ":") ||
        !take_number(&text, 2, 60, &second) || !take_fraction(&text, &fraction_us) ||
        !take_offset(&text, &offset) || text.length > 0)
        return false;
    /* timegm moves a day that does not exist, such as February 30, into another month. */
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    int64_t seconds = timegm(&date) + (int64_t)(hour * 60 + minute) * 60 + second - offset;
    *wall_us = seconds < 0 ? 0 : (uint64_t)(seconds * 1000000 + fraction_us);
    return date.tm_mon == month - 1;
}

void rfc3339_format(uint64_t wall_ms, char out[RFC3339_BYTES])
{
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm parts;
    size_t length = gmtime_r(&seconds, &parts) ? strftime(out, RFC3339_BYTES, "%FT%T", &parts) : 0;
    (void)snprintf(out + length, RFC3339_BYTES - length, ".%03uZ", (unsigned)(wall_ms % 1000));
}
