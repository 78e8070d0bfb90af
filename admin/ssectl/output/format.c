/* Escapes and measures text for a terminal, and formats numbers, sizes and times. */
#include "admin/ssectl/output/format.h"

#include "base/util/rfc3339.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <wchar.h>

void format_init(void)
{
    /* Topics are UTF-8 whatever the user's locale is. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        (void)setlocale(LC_CTYPE, "");
}

size_t format_escaped(struct buffer *out, struct text text, size_t columns)
{
    size_t used = 0;
    while (text.length > 0) {
        uint32_t character = 0;
        size_t length = text_decode_utf8(text, &character);
        struct text shown = {text.bytes, length};
        char escape[16];
        size_t width;
        if (length == 0 || character_is_control(character) || character_changes_layout(character)) {
            (void)snprintf(escape, sizeof escape, length > 1 ? "\\u%04x" : "\\x%02x",
                           length > 1 ? character : (unsigned char)text.bytes[0]);
            shown = text_from(escape);
            width = shown.length;
        } else {
            int known = wcwidth((wchar_t)character);
            width = known < 0 ? 1 : (size_t)known;
        }
        if (width > columns - used)
            break;
        if (out)
            buffer_append_text(out, shown);
        used += width;
        text = text_skip(text, max_u64(length, 1));
    }
    return used;
}

size_t format_width(struct text text)
{
    return format_escaped(NULL, text, SIZE_MAX);
}

__attribute__((format(printf, 1, 2))) static struct short_text make_short_text(const char *format,
                                                                               ...)
{
    struct short_text label;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

struct short_text format_number(uint64_t number)
{
    return make_short_text("%" PRIu64, number);
}

struct short_text format_count(uint64_t count)
{
    struct short_text digits = format_number(count), label = {{0}};
    size_t length = strlen(digits.text), used = 0;
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            label.text[used++] = ',';
        label.text[used++] = digits.text[i];
    }
    return label;
}

struct short_text format_rate(double per_second)
{
    if (per_second >= 1e6)
        return make_short_text("%.1fM", per_second / 1e6);
    if (per_second >= 1e4)
        return make_short_text("%.1fk", per_second / 1e3);
    return make_short_text(per_second > 0 && per_second < 10 ? "%.1f" : "%.0f", per_second);
}

struct short_text format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024)
        return make_short_text("%" PRIu64 "B", bytes);
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    return make_short_text(value < 10 ? "%.1f%s" : "%.0f%s", value, units[unit]);
}

struct short_text format_duration(uint64_t ms)
{
    uint64_t seconds = ms / 1000, minutes = seconds / 60, hours = minutes / 60;
    if (seconds == 0)
        return make_short_text("%" PRIu64 "ms", ms);
    if (seconds < 10)
        return make_short_text("%" PRIu64 ".%" PRIu64 "s", seconds, ms % 1000 / 100);
    if (minutes == 0)
        return make_short_text("%" PRIu64 "s", seconds);
    if (hours == 0)
        return make_short_text("%" PRIu64 "m%02" PRIu64 "s", minutes, seconds % 60);
    if (hours < 24)
        return make_short_text("%" PRIu64 "h%02" PRIu64 "m", hours, minutes % 60);
    return make_short_text("%" PRIu64 "d%02" PRIu64 "h", hours / 24, hours % 24);
}

struct short_text format_time(uint64_t wall_ms)
{
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm local;
    if (!localtime_r(&seconds, &local))
        return make_short_text("-");
    return make_short_text("%02d:%02d:%02d", local.tm_hour, local.tm_min, local.tm_sec);
}

struct short_text format_date_time(uint64_t wall_ms)
{
    struct short_text out;
    rfc3339_format(wall_ms, out.text);
    return out;
}

void print_error(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer safe = {0};
    format_escaped(&safe, text_from(message), SIZE_MAX);
    (void)fflush(stdout);
    (void)fprintf(stderr, "ssectl: %.*s\n", TEXT_FORMAT(buffer_text(&safe)));
    buffer_free(&safe);
}

void print_line(struct text line)
{
    /* main checks ferror(stdout) before it exits. */
    (void)fwrite(line.bytes, 1, line.length, stdout);
    (void)putchar('\n');
}
