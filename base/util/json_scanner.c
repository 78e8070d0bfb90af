/* Scans JSON strictly as RFC 8259 defines it, and accepts only UTF-8. */
#include "base/util/json_scanner.h"

#include <ctype.h>
#include <endian.h>

static const char escape_letters[] = "\"\\/bfnrt";
static const char escape_values[] = "\"\\/\b\f\n\r\t";

struct json_scanner json_scan_start(struct text input)
{
    return (struct json_scanner){input.bytes, input.bytes + input.length, NULL};
}

static bool fail(struct json_scanner *scanner, const char *error)
{
    scanner->error = error;
    return false;
}

static struct text remainder_of(const struct json_scanner *scanner)
{
    return (struct text){scanner->at, (size_t)(scanner->end - scanner->at)};
}

/* Returns the next byte, or NUL at the end of the input. NUL is not valid anywhere in JSON. */
static char peek(const struct json_scanner *scanner)
{
    return (char)(scanner->at < scanner->end ? *scanner->at : '\0');
}

static char peek_past_space(struct json_scanner *scanner)
{
    char next;
    while ((next = peek(scanner)) == ' ' || next == '\t' || next == '\r' || next == '\n')
        scanner->at++;
    return next;
}

static bool take(struct json_scanner *scanner, char character)
{
    if (peek(scanner) != character)
        return false;
    scanner->at++;
    return true;
}

bool json_scan_is_at_end(struct json_scanner *scanner)
{
    peek_past_space(scanner);
    return scanner->at == scanner->end;
}

bool json_scan_take(struct json_scanner *scanner, char character)
{
    peek_past_space(scanner);
    return take(scanner, character);
}

bool json_scan_expect(struct json_scanner *scanner, char character, const char *error)
{
    return json_scan_take(scanner, character) || fail(scanner, error);
}

static bool skip_escape(struct json_scanner *scanner)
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

/* Returns the first byte that is not plain, or `end`. It tests eight bytes at once: a subtraction
 * sets the top bit of a byte that was too small, and the exclusive or makes a byte that is sought
 * 0. A borrow can also mark a later byte, but never an earlier one. */
static const char *skip_plain(const char *at, const char *end)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t quotes = (word ^ '"' * ones) - ones, backslashes = (word ^ '\\' * ones) - ones;
        uint64_t marks = (word | (word - 0x20 * ones) | quotes | backslashes) & 0x80 * ones;
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && is_plain((unsigned char)*at))
        at++;
    return at;
}

/* Skips a string, starting just after its opening quote. */
static bool skip_string(struct json_scanner *scanner)
{
    for (;;) {
        const char *at = scanner->at = skip_plain(scanner->at, scanner->end);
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

static bool skip_digits(struct json_scanner *scanner)
{
    const char *first = scanner->at;
    while (peek(scanner) >= '0' && peek(scanner) <= '9')
        scanner->at++;
    return scanner->at > first || fail(scanner, "a number lacks a digit");
}

static bool skip_number(struct json_scanner *scanner)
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

static bool skip_word(struct json_scanner *scanner, struct text word)
{
    if (!text_starts_with(remainder_of(scanner), word))
        return fail(scanner, "expected a value");
    scanner->at += word.length;
    return true;
}

static enum json_kind kind_of(char first)
{
    switch (first) {
    case '{':
        return JSON_KIND_OBJECT;
    case '[':
        return JSON_KIND_ARRAY;
    case '"':
        return JSON_KIND_STRING;
    case 't':
    case 'f':
        return JSON_KIND_BOOLEAN;
    case 'n':
        return JSON_KIND_NULL;
    default:
        return first == '-' || (first >= '0' && first <= '9') ? JSON_KIND_NUMBER : JSON_KIND_ABSENT;
    }
}

static bool skip_scalar(struct json_scanner *scanner, char first)
{
    switch (kind_of(first)) {
    case JSON_KIND_STRING:
        scanner->at++;
        return skip_string(scanner);
    case JSON_KIND_NUMBER:
        return skip_number(scanner);
    case JSON_KIND_BOOLEAN:
        return skip_word(scanner, first == 't' ? TEXT("true") : TEXT("false"));
    default:
        return skip_word(scanner, TEXT("null"));
    }
}

bool json_scan_name(struct json_scanner *scanner, struct json_value *out)
{
    if (!json_scan_expect(scanner, '"', "expected a name in double quotes"))
        return false;
    const char *first = scanner->at - 1;
    if (!skip_string(scanner))
        return false;
    *out = (struct json_value){JSON_KIND_STRING, {first, (size_t)(scanner->at - first)}};
    return json_scan_expect(scanner, ':', "expected a colon");
}

/* Skips one value of any kind. Instead of recursing, it keeps a stack of the closing brackets that
 * it expects. */
static bool skip_value(struct json_scanner *scanner)
{
    char closers[JSON_SCAN_MAX_DEPTH];
    size_t depth = 0;
    for (;;) {
        struct json_value name;
        if (depth > 0 && closers[depth - 1] == '}' && !json_scan_name(scanner, &name))
            return false;
        char first = peek_past_space(scanner);
        if (first == '{' || first == '[') {
            if (depth == JSON_SCAN_MAX_DEPTH)
                return fail(scanner, "it is nested too deeply");
            scanner->at++;
            closers[depth] = first == '{' ? '}' : ']';
            if (!json_scan_take(scanner, closers[depth])) {
                depth++;
                continue;
            }
        } else if (!skip_scalar(scanner, first)) {
            return false;
        }
        while (depth > 0 && json_scan_take(scanner, closers[depth - 1]))
            depth--;
        if (depth == 0)
            return true;
        if (!json_scan_expect(scanner, ',', "expected a comma or a closing bracket"))
            return false;
    }
}

bool json_scan_value(struct json_scanner *scanner, struct json_value *out)
{
    enum json_kind kind = kind_of(peek_past_space(scanner));
    const char *first = scanner->at;
    if (!skip_value(scanner))
        return false;
    *out = (struct json_value){kind, {first, (size_t)(scanner->at - first)}};
    return true;
}

static uint32_t read_code_unit(const char **at)
{
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++)
        unit = unit << 4 | (uint32_t)hex_value(*(*at)++);
    return unit;
}

/* Decodes a \u escape or a surrogate pair, starting just after the "\u". Looking ahead is safe,
 * because a scanned string ends with a quote. */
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

bool json_scan_decode_string(struct text raw, char **decode_space, struct text *out)
{
    *out = (struct text){raw.bytes + 1, raw.length - 2};
    if (!memchr(out->bytes, '\\', out->length))
        return true;

    char *to = *decode_space;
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
    *out = (struct text){*decode_space, (size_t)(to - *decode_space)};
    *decode_space = to;
    return true;
}
