/* Every value starts with a line: a type byte, some text and CR LF. For a string ('$') the text is
 * its length, and its bytes and another CR LF follow. For an array ('*') it is the number of
 * elements. A length of -1 means null. */
#include "broker/cluster/redis/protocol.h"

#define LINE_BREAK_BYTES 2
#define MAX_LENGTH UINT32_MAX
#define KEPT_CAPACITY (256u << 10)

void redis_arguments_add_joined(struct redis_arguments *arguments, struct text prefix,
                                struct text text)
{
    char digits[DECIMAL_BYTES];
    struct text length = text_decimal(prefix.length + text.length, digits);
    struct buffer *out = &arguments->bytes;
    buffer_append_text(out, TEXT("$"));
    buffer_append_text(out, length);
    buffer_append_text(out, TEXT("\r\n"));
    buffer_append_text(out, prefix);
    buffer_append_text(out, text);
    buffer_append_text(out, TEXT("\r\n"));
    arguments->count++;
}

void redis_arguments_add(struct redis_arguments *arguments, struct text text)
{
    redis_arguments_add_joined(arguments, TEXT(""), text);
}

void redis_arguments_add_number(struct redis_arguments *arguments, uint64_t number)
{
    char digits[DECIMAL_BYTES];
    redis_arguments_add(arguments, text_decimal(number, digits));
}

void redis_arguments_clear(struct redis_arguments *arguments)
{
    if (arguments->bytes.capacity > KEPT_CAPACITY)
        buffer_free(&arguments->bytes);
    buffer_clear(&arguments->bytes);
    arguments->count = 0;
}

/* Takes one byte of a line. Returns false if it does not belong there. */
static bool scan_line(struct redis_scanner *scanner, char byte)
{
    if (scanner->type == 0) {
        scanner->type = byte;
        return byte == '$' || byte == '*' || byte == ':' || byte == '+' || byte == '-';
    }
    if (byte == '\n') {
        *scanner = (struct redis_scanner){
            .values_left = scanner->values_left +
                           (scanner->type == '*' && !scanner->is_null ? scanner->number : 0),
            .bytes_left =
                scanner->type == '$' && !scanner->is_null ? scanner->number + LINE_BREAK_BYTES : 0,
        };
        return true;
    }
    if ((scanner->type != '$' && scanner->type != '*') || byte == '\r')
        return true;
    if (byte == '-') {
        scanner->is_null = true;
        return true;
    }
    if (byte < '0' || byte > '9')
        return false;
    scanner->number = scanner->number * 10 + (uint64_t)(byte - '0');
    return scanner->number <= MAX_LENGTH;
}

static inline bool take_length(struct text *rest, char type, uint64_t *length)
{
    if (rest->length == 0 || rest->bytes[0] != type)
        return false;
    size_t end = 1;
    for (*length = 0; end < rest->length && *length <= MAX_LENGTH; end++) {
        if (rest->bytes[end] < '0' || rest->bytes[end] > '9')
            break;
        *length = *length * 10 + (uint64_t)(rest->bytes[end] - '0');
    }
    /* This runs several times for each entry, so it avoids a call of memcmp. */
    if (rest->length - end < LINE_BREAK_BYTES || rest->bytes[end] != '\r' ||
        rest->bytes[end + 1] != '\n')
        return false;
    *rest = text_skip(*rest, end + LINE_BREAK_BYTES);
    return true;
}

bool redis_take_array(struct text *rest, uint64_t *count)
{
    return take_length(rest, '*', count);
}

bool redis_take_string(struct text *rest, struct text *out)
{
    uint64_t length;
    if (!take_length(rest, '$', &length) || rest->length < length + LINE_BREAK_BYTES)
        return false;
    *out = (struct text){rest->bytes, length};
    *rest = text_skip(*rest, length + LINE_BREAK_BYTES);
    return true;
}

/* Takes a whole string, or an array's first line. Returns false, and takes nothing, if the input
 * starts with anything else. That is left to scan_line. */
static bool scan_whole_value(struct redis_scanner *scanner, struct text *input)
{
    struct text rest = *input;
    uint64_t length;
    if (take_length(&rest, '$', &length) && length + LINE_BREAK_BYTES <= rest.length) {
        *input = text_skip(rest, length + LINE_BREAK_BYTES);
        return true;
    }
    rest = *input;
    if (!take_length(&rest, '*', &length) || length > MAX_LENGTH)
        return false;
    scanner->values_left += length;
    *input = rest;
    return true;
}

enum redis_scan redis_scanner_feed(struct redis_scanner *scanner, struct text *input)
{
    while (input->length > 0) {
        if (scanner->bytes_left > 0) {
            size_t taken = min_u64(scanner->bytes_left, input->length);
            scanner->bytes_left -= taken;
            *input = text_skip(*input, taken);
        } else if (scanner->type != 0 || !scan_whole_value(scanner, input)) {
            if (!scan_line(scanner, input->bytes[0]))
                return REDIS_SCAN_MALFORMED;
            *input = text_skip(*input, 1);
        }
        if (scanner->type != 0 || scanner->bytes_left > 0)
            continue;
        if (scanner->values_left == 0)
            return REDIS_SCAN_COMPLETE;
        scanner->values_left--;
    }
    return REDIS_SCAN_MORE;
}
