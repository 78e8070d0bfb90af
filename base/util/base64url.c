/* Encodes and decodes base64url. Bits pass through an accumulator, `queue`: encoding adds eight at
 * a time and removes six, and decoding does the reverse. */
#include "base/util/base64url.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

void base64url_append(struct buffer *out, struct text bytes)
{
    char *start = buffer_reserve(out, bytes.length / 3 * 4 + 4);
    if (!start)
        return;
    char *next = start;
    uint32_t queue = 0;
    unsigned bits = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        queue = queue << 8 | (uint8_t)bytes.bytes[i];
        for (bits += 8; bits >= 6; bits -= 6)
            *next++ = alphabet[queue >> (bits - 6) & 63];
    }
    if (bits > 0)
        *next++ = alphabet[queue << (6 - bits) & 63];
    out->length += (size_t)(next - start);
}

static int digit_value(char digit, bool takes_standard_digits)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    if (digit == '-' || (takes_standard_digits && digit == '+'))
        return 62;
    return digit == '_' || (takes_standard_digits && digit == '/') ? 63 : -1;
}

static bool decode(struct buffer *out, struct text encoded, bool takes_standard_digits)
{
    char *start = buffer_reserve(out, encoded.length / 4 * 3 + 3);
    if (!start)
        return false;
    char *next = start;
    uint32_t queue = 0;
    unsigned bits = 0;
    for (size_t i = 0; i < encoded.length; i++) {
        int value = digit_value(encoded.bytes[i], takes_standard_digits);
        if (value < 0)
            return false;
        queue = queue << 6 | (uint32_t)value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            *next++ = (char)(queue >> bits);
        }
    }
    if (bits == 6 || (queue & ((1u << bits) - 1)) != 0)
        return false;
    out->length += (size_t)(next - start);
    return true;
}

bool base64url_decode(struct buffer *out, struct text encoded)
{
    return decode(out, encoded, false);
}

bool base64url_decode_lenient(struct buffer *out, struct text encoded)
{
    while (encoded.length > 0 && encoded.bytes[encoded.length - 1] == '=')
        encoded.length--;
    return decode(out, encoded, true);
}
