/* Parses a request's head in two passes. The first runs as bytes arrive: it finds the end of the
 * head, and refuses at once any input that can never become a valid head. The second reads the
 * fields of a complete head. Each error is therefore noticed at the same place in the input,
 * however the input was split into reads. */
#include "worker/http/h1/parse.h"

/* Some clients end a body with a line break that its length does not count. */
#define LEADING_BYTES "\r\n\r\n"
#define MAX_LEADING_BYTES (sizeof LEADING_BYTES - 1)
/* No Origin line is longer than this, since a host name has at most 253 bytes. */
#define MAX_ORIGIN_LINE_BYTES 512

/* What the headers have said about framing so far. */
struct framing {
    bool has_host, has_length;
    bool asks_close, asks_keep_alive;
};

static bool refuse(struct error *error, const char *cause)
{
    return error_set(error, ERROR_BAD_REQUEST, "%s", cause);
}

static bool parse_request_line(struct text line, struct h1_head *head, struct error *error)
{
    struct request *request = &head->request;
    if (!text_split(&line, ' ', &request->method) || !text_split(&line, ' ', &request->target) ||
        !request_is_token(request->method) || request->target.length == 0 ||
        memchr(request->target.bytes, '\t', request->target.length))
        return refuse(error, "the request line is not METHOD TARGET HTTP/1.1");
    head->is_http10 = text_equals(line, TEXT("HTTP/1.0"));
    if (!head->is_http10 && !text_equals(line, TEXT("HTTP/1.1")))
        return refuse(error, "the request line must end in HTTP/1.0 or HTTP/1.1, and a space in "
                             "the target must be encoded");
    return true;
}

static bool take_host(struct text value, struct framing *framing, struct error *error)
{
    if (framing->has_host)
        return refuse(error, "the Host header comes twice");
    framing->has_host = true;
    for (size_t i = 0; i < value.length; i++) {
        char byte = value.bytes[i];
        if (byte == ' ' || byte == '\t' || byte == '/' || byte == '@' || byte == '\\')
            return refuse(error, "the Host header is not a host and a port");
    }
    return true;
}

static bool take_length(struct text value, struct h1_head *head, struct framing *framing,
                        struct error *error)
{
    if (framing->has_length)
        return refuse(error, "the Content-Length header comes twice");
    framing->has_length = true;
    if (!text_to_u64(value, &head->content_length))
        return refuse(error, "Content-Length is not a number of bytes");
    return true;
}

static bool take_encoding(struct text value, struct h1_head *head, struct error *error)
{
    if (head->is_http10)
        return refuse(error, "HTTP/1.0 has no Transfer-Encoding; send Content-Length");
    if (head->chunked || !text_equals_folded(value, TEXT("chunked")))
        return refuse(error, "the only Transfer-Encoding is chunked, once");
    head->chunked = true;
    return true;
}

static void take_connection(struct text value, struct framing *framing)
{
    struct text option;
    while (text_split(&value, ',', &option)) {
        option = text_trim(option);
        framing->asks_close |= text_equals_folded(option, TEXT("close"));
        framing->asks_keep_alive |= text_equals_folded(option, TEXT("keep-alive"));
    }
}

/* Most names differ in length, which is checked first to save a call. */
static inline bool is_named(struct text name, struct text wanted)
{
    return name.length == wanted.length && text_equals_folded(name, wanted);
}

static bool parse_header(struct text line, struct h1_head *head, struct framing *framing,
                         struct error *error)
{
    if (line.bytes[0] == ' ' || line.bytes[0] == '\t')
        return refuse(error, "a header is folded over several lines");
    struct text name;
    if (!text_split(&line, ':', &name) || !line.bytes || !request_is_token(name))
        return refuse(error, "a header is not NAME: VALUE");
    struct text value = text_trim(line);

    if (is_named(name, TEXT("Host")))
        return take_host(value, framing, error);
    if (is_named(name, TEXT("Content-Length")))
        return take_length(value, head, framing, error);
    if (is_named(name, TEXT("Transfer-Encoding")))
        return take_encoding(value, head, error);
    if (is_named(name, TEXT("Connection")))
        take_connection(value, framing);
    else if (is_named(name, TEXT("Expect")))
        head->expects_continue |=
            !head->is_http10 && text_equals_folded(value, TEXT("100-continue"));
    return request_add_header(&head->request, name, value, error);
}

/* The first pass has checked that each CR is followed by LF, and that the last line is empty. */
static struct text take_line(struct text *rest)
{
    const char *end = memchr(rest->bytes, '\r', rest->length);
    struct text line = {rest->bytes, (size_t)(end - rest->bytes)};
    *rest = (struct text){end + 2, rest->length - line.length - 2};
    return line;
}

static bool parse_whole_head(struct text rest, struct h1_head *head, struct error *error)
{
    if (!parse_request_line(take_line(&rest), head, error))
        return false;
    request_set_target(&head->request, head->request.target);
    head->request.header_lines = rest;
    struct framing framing = {0};
    for (struct text line = take_line(&rest); line.length > 0; line = take_line(&rest))
        if (!parse_header(line, head, &framing, error))
            return false;

    if (!framing.has_host && !head->is_http10)
        return refuse(error, "HTTP/1.1 needs a Host header");
    if (framing.has_length && head->chunked)
        return refuse(error, "send Content-Length or Transfer-Encoding, not both");
    head->keep_alive = !framing.asks_close && (!head->is_http10 || framing.asks_keep_alive);
    return true;
}

static size_t count_leading_bytes(struct text input)
{
    size_t count = 0;
    while (count < MAX_LEADING_BYTES && count + 2 <= input.length && input.bytes[count] == '\r' &&
           input.bytes[count + 1] == '\n')
        count += 2;
    return count;
}

static bool is_control_byte(uint8_t byte)
{
    return (byte < 0x20 && byte != '\t') || byte == 0x7f;
}

/* Tests eight bytes at once. Subtracting 0x20 from a byte sets its top bit if it was below 0x20,
 * and adding 1 does so if it was 0x7f. Tabs and bytes outside ASCII are false alarms. */
static bool may_have_control_byte(const char bytes[8])
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return ((word - 0x20 * ones) | (word + ones) | word) & 0x80 * ones;
}

static size_t find_control_byte(struct text input, size_t at)
{
    while (input.length - at >= 8 && !may_have_control_byte(input.bytes + at))
        at += 8;
    while (at < input.length && !is_control_byte((uint8_t)input.bytes[at]))
        at++;
    return at;
}

static const char *describe_control_byte(struct text input, size_t at)
{
    if (at == 0 && input.bytes[0] == 0x16)
        return "this is a TLS handshake, and this port speaks plain HTTP";
    if (input.bytes[at] == '\r' || input.bytes[at] == '\n')
        return "a line of the request's head does not end in CR LF";
    return "the request's head holds a control character";
}

/* The first pass. It moves *at over valid lines, either past the blank line that ends the head or
 * to the first byte that cannot be checked yet. */
static enum h1_progress scan(struct text input, size_t start, size_t *at, struct h1_head *scratch,
                             struct error *error)
{
    bool in_first_line = !memchr(input.bytes + start, '\n', *at - start);
    for (;; *at += 2) {
        *at = find_control_byte(input, *at);
        if (*at == input.length || (input.bytes[*at] == '\r' && *at + 1 == input.length))
            return H1_MORE;
        if (input.bytes[*at] != '\r' || input.bytes[*at + 1] != '\n') {
            refuse(error, describe_control_byte(input, *at));
            return H1_REFUSED;
        }
        if (in_first_line) {
            struct text line = {input.bytes + start, *at - start};
            if (!parse_request_line(line, scratch, error))
                return H1_REFUSED;
            in_first_line = false;
        } else if (input.bytes[*at - 1] == '\n') {
            *at += 2;
            return H1_DONE;
        }
    }
}

enum h1_progress h1_parse_head(struct text input, size_t max_bytes, uint32_t *scanned,
                               struct h1_head *out, struct error *error)
{
    *out = (struct h1_head){0};
    if (input.length == 0)
        return H1_MORE;
    if (input.length > max_bytes)
        input.length = max_bytes;
    size_t start = count_leading_bytes(input);
    /* A reload may have lowered the limit below what was scanned. */
    size_t at = *scanned < input.length ? *scanned : input.length;
    if (at < start)
        at = start;

    enum h1_progress progress = scan(input, start, &at, out, error);
    if (progress == H1_DONE) {
        out->length = at;
        struct text head = {input.bytes + start, at - start};
        return parse_whole_head(head, out, error) ? H1_DONE : H1_REFUSED;
    }
    if (progress == H1_MORE && input.length == max_bytes) {
        request_refuse_size(error, !memchr(input.bytes + start, '\n', max_bytes - start),
                            max_bytes);
        return H1_REFUSED;
    }
    *scanned = (uint32_t)at;
    return progress;
}

bool h1_is_before_request(struct text input)
{
    return text_starts_with(TEXT(LEADING_BYTES), input);
}

bool h1_find_origin(struct h1_origin_search *search, struct text *input, struct text *origin)
{
    *origin = TEXT_ABSENT;
    if (search->consumed == 0)
        *input = text_skip(*input, count_leading_bytes(*input));
    while (input->length > 0) {
        const char *end = memchr(input->bytes, '\n', input->length);
        if (!end && search->at_line_start && input->length < MAX_ORIGIN_LINE_BYTES)
            break;
        struct text line = {input->bytes, end ? (size_t)(end + 1 - input->bytes) : input->length};
        *input = text_skip(*input, line.length);
        search->consumed += line.length;
        if (end && search->at_line_start) {
            *origin = request_header(&(struct request){.header_lines = line}, TEXT("Origin"));
            if (origin->bytes || line.length <= 2)
                return true;
        }
        search->at_line_start = end != NULL;
    }
    return false;
}
