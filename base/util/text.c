/* Compares, splits and parses texts, and validates UTF-8. */
#include "base/util/text.h"

static char fold(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

bool text_equals_folded(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (fold(a.bytes[i]) != fold(b.bytes[i]))
            return false;
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct text text_trim(struct text text)
{
    while (text.length > 0 && is_blank(text.bytes[0]))
        text = text_skip(text, 1);
    while (text.length > 0 && is_blank(text.bytes[text.length - 1]))
        text.length--;
    return text;
}

bool text_split(struct text *rest, char separator, struct text *part)
{
    if (!rest->bytes)
        return false;
    const char *found = memchr(rest->bytes, separator, rest->length);
    *part = (struct text){rest->bytes, found ? (size_t)(found - rest->bytes) : rest->length};
    *rest = found ? text_skip(*rest, part->length + 1) : TEXT_ABSENT;
    return true;
}

bool text_to_u64(struct text text, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.bytes[i] < '0' || text.bytes[i] > '9' ||
            __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text.bytes[i] - '0', &value))
            return false;
    }
    *out = value;
    return text.length > 0;
}

size_t text_decode_utf8(struct text text, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.bytes;
    if (text.length == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *character = bytes[0];
        return 1;
    }
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.length)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

static bool starts_with_ascii_word(struct text text)
{
    uint64_t word;
    if (text.length < sizeof word)
        return false;
    memcpy(&word, text.bytes, sizeof word);
    return (word & 0x8080808080808080) == 0;
}

bool text_is_utf8(struct text text)
{
    while (text.length > 0) {
        uint32_t character;
        size_t length = starts_with_ascii_word(text) ? 8 : text_decode_utf8(text, &character);
        if (length == 0)
            return false;
        text = text_skip(text, length);
    }
    return true;
}

bool text_is_printable(struct text text)
{
    while (text.length > 0) {
        uint32_t character;
        size_t length = text_decode_utf8(text, &character);
        if (length == 0 || character_is_control(character))
            return false;
        text = text_skip(text, length);
    }
    return true;
}
