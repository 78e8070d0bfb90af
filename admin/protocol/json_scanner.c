/* RFC 8259, strictly, and UTF-8 alone. */
#include "admin/protocol/json_scanner.h"

#include <ctype.h>

static const char escape_letters[] = "\"\\/bfnrt";
static const char escape_values[] = "\"\\/\b\f\n\r\t";

struct scanner scan_start(struct text input)
{
    return (struct scanner){input.bytes, input.bytes + input.length, NULL};
}

static bool fail(struct scanner *scanner, const char *fault)
{
    scanner->fault = fault;
    return false;
}

static struct text remainder_of(const struct scanner *scanner)
{
    return (struct text){scanner->at, (size_t)(scanner->end - scanner->at)};
}

/* NUL at the end, which is valid nowhere. */
static char peek(const struct scanner *scanner)
{
    return (char)(scanner->at < scanner->end ? *scanner->at : '\0');
}

static char peek_past_space(struct scanner *scanner)
{
    char next;
    while ((next = peek(scanner)) == ' ' || next == '\t' || next == '\r' || next == '\n')
        scanner->at++;
    return next;
}

static bool take(struct scanner *scanner, char character)
{
    if (peek(scanner) != character)
        return false;
    scanner->at++;
    return true;
}

bool scan_is_at_end(struct scanner *scanner)
{
    peek_past_space(scanner);
    return scanner->at == scanner->end;
}

bool scan_take(struct scanner *scanner, char character)
{
    peek_past_space(scanner);
    return take(scanner, character);
}

bool scan_expect(struct scanner *scanner, char character, const char *fault)
{
    return scan_take(scanner, character) || fail(scanner, fault);
}

static bool skip_escape(struct scanner *scanner)
{
    if (take(scanner, 'u')) {
        for (int i = 0; i < 4; i++, scanner->at++)
            if (!isxdigit((unsigned char)peek(scanner)))
                return fail(scanner, "\\u needs four hexadecimal digits");
        return true;
    }
    if (!memchr(escape_letters, peek(scanner), sizeof escape_letters - 1))
        return fail(scanner, "a string has an unknown escape");
    scanner->at++;
    return true;
}

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\';
}

/* From just after the opening quote. */
static bool skip_string(struct scanner *scanner)
{
    for (;;) {
        const char *at = scanner->at;
        while (at < scanner->end && is_plain((unsigned char)*at))
            at++;
        scanner->at = at;
        if (at == scanner->end)
            return fail(scanner, "a string is not closed");
        if (take(scanner, '"'))
            return true;
        if (take(scanner, '\\')) {
            if (!skip_escape(scanner))
                return false;
            continue;
        }
        if ((unsigned char)*at < 0x20)
            return fail(scanner, "a string has a control character that is not escaped");
        uint32_t character;
        size_t length = text_decode_utf8(remainder_of(scanner), &character);
        if (length == 0)
            return fail(scanner, "a string is not UTF-8");
        scanner->at += length;
    }
}

static bool skip_digits(struct scanner *scanner)
{
    const char *first = scanner->at;
    while (peek(scanner) >= '0' && peek(scanner) <= '9')
        scanner->at++;
    return scanner->at > first || fail(scanner, "a number lacks a digit");
}

static bool skip_number(struct scanner *scanner)
{
    take(scanner, '-');
    if (!take(scanner, '0') && !skip_digits(scanner))
        return false;
    if (take(scanner, '.') && !skip_digits(scanner))
        return false;
    if (!take(scanner, 'e') && !take(scanner, 'E'))
        return true;
    if (!take(scanner, '+'))
        take(scanner, '-');
    return skip_digits(scanner);
}

static bool skip_word(struct scanner *scanner, struct text word)
{
    if (!text_starts_with(remainder_of(scanner), word))
        return fail(scanner, "expected a value");
    scanner->at += word.length;
    return true;
}

static enum scan_kind kind_of(char first)
{
    switch (first) {
    case '{':
        return SCAN_OBJECT;
    case '[':
        return SCAN_ARRAY;
    case '"':
        return SCAN_STRING;
    case 't':
    case 'f':
        return SCAN_BOOLEAN;
    case 'n':
        return SCAN_NULL;
    default:
        return first == '-' || (first >= '0' && first <= '9') ? SCAN_NUMBER : SCAN_ABSENT;
    }
}

static bool skip_scalar(struct scanner *scanner, char first)
{
    switch (kind_of(first)) {
    case SCAN_STRING:
        scanner->at++;
        return skip_string(scanner);
    case SCAN_NUMBER:
        return skip_number(scanner);
    case SCAN_BOOLEAN:
        return skip_word(scanner, first == 't' ? TEXT("true") : TEXT("false"));
    default:
        return skip_word(scanner, TEXT("null"));
    }
}

bool scan_name(struct scanner *scanner, struct scan_value *out)
{
    if (!scan_expect(scanner, '"', "expected a name in double quotes"))
        return false;
    const char *first = scanner->at - 1;
    if (!skip_string(scanner))
        return false;
    *out = (struct scan_value){SCAN_STRING, {first, (size_t)(scanner->at - first)}};
    return scan_expect(scanner, ':', "expected a colon");
}

static bool skip_value(struct scanner *scanner)
{
    char closers[SCAN_MAX_DEPTH];
    size_t depth = 0;
    for (;;) {
        struct scan_value name;
        if (depth > 0 && closers[depth - 1] == '}' && !scan_name(scanner, &name))
            return false;
        char first = peek_past_space(scanner);
        if (first == '{' || first == '[') {
            if (depth == SCAN_MAX_DEPTH)
                return fail(scanner, "it is nested too deeply");
            scanner->at++;
            closers[depth] = first == '{' ? '}' : ']';
            if (!scan_take(scanner, closers[depth])) {
                depth++;
                continue;
            }
        } else if (!skip_scalar(scanner, first)) {
            return false;
        }
        while (depth > 0 && scan_take(scanner, closers[depth - 1]))
            depth--;
        if (depth == 0)
            return true;
        if (!scan_expect(scanner, ',', "expected a comma or a closing bracket"))
            return false;
    }
}

bool scan_value(struct scanner *scanner, struct scan_value *out)
{
    enum scan_kind kind = kind_of(peek_past_space(scanner));
    const char *first = scanner->at;
    if (!skip_value(scanner))
        return false;
    *out = (struct scan_value){kind, {first, (size_t)(scanner->at - first)}};
    return true;
}

static uint32_t read_code_unit(const char **at)
{
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++)
        unit = unit << 4 | (uint32_t)hex_value(*(*at)++);
    return unit;
}

/* From just after "\u". The closing quote stops the look ahead. */
static bool read_character(const char **at, uint32_t *character)
{
    uint32_t high = read_code_unit(at);
    *character = high;
    if (high < 0xd800 || high > 0xdfff)
        return true;
    if (high > 0xdbff || (*at)[0] != '\\' || (*at)[1] != 'u')
        return false;
    *at += 2;
    uint32_t low = read_code_unit(at);
    *character = 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
    return low >= 0xdc00 && low <= 0xdfff;
}

static char *put_utf8(char *out, uint32_t character)
{
    static const uint8_t marks[] = {0x00, 0xc0, 0xe0, 0xf0};
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(marks[following] | character >> 6 * following);
    while (following-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * following & 0x3f));
    return out;
}

bool scan_decode_string(struct text raw, char **room, struct text *out)
{
    *out = (struct text){raw.bytes + 1, raw.length - 2};
    if (!memchr(out->bytes, '\\', out->length))
        return true;

    char *to = *room;
    for (const char *at = out->bytes, *end = at + out->length; at < end;) {
        if (*at != '\\') {
            *to++ = *at++;
            continue;
        }
        char letter = at[1];
        at += 2;
        uint32_t character;
        if (letter != 'u')
            *to++ = escape_values[strchr(escape_letters, letter) - escape_letters];
        else if (read_character(&at, &character))
            to = put_utf8(to, character);
        else
            return false;
    }
    *out = (struct text){*room, (size_t)(to - *room)};
    *room = to;
    return true;
}
