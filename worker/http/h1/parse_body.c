/* Parses a request's body, which has a Content-Length or is chunked. Data is handed to the caller
 * in runs. The chunk framing between the runs goes through a state machine one byte at a time, so
 * no input has to be buffered. */
#include "worker/http/h1/parse.h"

#include <inttypes.h>

#define MAX_SIZE_LINE_BYTES 1024
#define MAX_TRAILER_BYTES 8192

enum phase {
    PHASE_PLAIN_DATA,
    PHASE_SIZE_START,
    PHASE_SIZE,
    PHASE_AFTER_SIZE, /* spaces, which only an extension may follow */
    PHASE_EXTENSION,
    PHASE_SIZE_LF,
    PHASE_CHUNK_DATA,
    PHASE_DATA_CR,
    PHASE_DATA_LF,
    /* From here on, the bytes count as trailers. */
    PHASE_TRAILER_START,
    PHASE_TRAILER_NAME,
    PHASE_TRAILER_VALUE,
    PHASE_TRAILER_LF,
    PHASE_LAST_LF,
    PHASE_DONE,
    PHASE_MALFORMED,
};

void h1_body_start(struct h1_body *body, const struct h1_head *head)
{
    *body = (struct h1_body){
        .left = head->content_length,
        .total = head->content_length,
        .phase = head->chunked ? PHASE_SIZE_START : PHASE_PLAIN_DATA,
    };
}

static enum phase expect(char byte, char wanted, enum phase next)
{
    return byte == wanted ? next : PHASE_MALFORMED;
}

/* Chunk extensions and the values of trailers are skipped, but must not hold a control character
 * such as a bare line feed. */
static enum phase skip_text(char byte, enum phase same, enum phase after_cr)
{
    if (byte == '\r')
        return after_cr;
    return ((uint8_t)byte < 0x20 && byte != '\t') || byte == 0x7f ? PHASE_MALFORMED : same;
}

static enum phase after_size(char byte)
{
    return byte == ' ' || byte == '\t' ? PHASE_AFTER_SIZE : expect(byte, ';', PHASE_EXTENSION);
}

static enum phase in_size(struct h1_body *body, char byte)
{
    int digit = hex_value(byte);
    if (digit >= 0 && body->left >> 60 == 0) {
        body->left = body->left << 4 | (uint64_t)digit;
        return PHASE_SIZE;
    }
    if (body->phase == PHASE_SIZE_START)
        return PHASE_MALFORMED;
    return byte == '\r' ? PHASE_SIZE_LF : after_size(byte);
}

static enum phase begin_chunk(struct h1_body *body)
{
    if (__builtin_add_overflow(body->total, body->left, &body->total))
        body->total = UINT64_MAX;
    body->overhead = 0;
    return body->left > 0 ? PHASE_CHUNK_DATA : PHASE_TRAILER_START;
}

static enum phase in_trailer_name(char byte)
{
    return request_is_token((struct text){&byte, 1}) ? PHASE_TRAILER_NAME : PHASE_MALFORMED;
}

static enum phase next_phase(struct h1_body *body, char byte)
{
    switch (body->phase) {
    case PHASE_SIZE_START:
    case PHASE_SIZE:
        return in_size(body, byte);
    case PHASE_AFTER_SIZE:
        return after_size(byte);
    case PHASE_EXTENSION:
        return skip_text(byte, PHASE_EXTENSION, PHASE_SIZE_LF);
    case PHASE_SIZE_LF:
        return byte == '\n' ? begin_chunk(body) : PHASE_MALFORMED;
    case PHASE_DATA_CR:
        return expect(byte, '\r', PHASE_DATA_LF);
    case PHASE_DATA_LF:
        return expect(byte, '\n', PHASE_SIZE_START);
    case PHASE_TRAILER_START:
        return byte == '\r' ? PHASE_LAST_LF : in_trailer_name(byte);
    case PHASE_TRAILER_NAME:
        return byte == ':' ? PHASE_TRAILER_VALUE : in_trailer_name(byte);
    case PHASE_TRAILER_VALUE:
        return skip_text(byte, PHASE_TRAILER_VALUE, PHASE_TRAILER_LF);
    case PHASE_TRAILER_LF:
        return expect(byte, '\n', PHASE_TRAILER_START);
    case PHASE_LAST_LF:
        return expect(byte, '\n', PHASE_DONE);
    default:
        return PHASE_MALFORMED;
    }
}

static struct text take(struct text *input, size_t length)
{
    struct text taken = {input->bytes, length};
    *input = (struct text){input->bytes + length, input->length - length};
    return taken;
}

/* Consumes chunk framing until it reaches data, the end of the body, or the end of the input. */
static bool take_framing(struct h1_body *body, struct text *input, struct error *error)
{
    while (input->length > 0 && body->phase != PHASE_CHUNK_DATA && body->phase != PHASE_DONE) {
        bool in_trailers = body->phase >= PHASE_TRAILER_START;
        if (++body->overhead > (in_trailers ? MAX_TRAILER_BYTES : MAX_SIZE_LINE_BYTES))
            return error_set(error, ERROR_BAD_REQUEST, "%s too long",
                             in_trailers ? "the trailers are" : "a chunk's size line is");
        body->phase = next_phase(body, *take(input, 1).bytes);
        if (body->phase == PHASE_MALFORMED)
            return error_set(error, ERROR_BAD_REQUEST, "the body's %s are malformed",
                             in_trailers ? "trailers" : "chunks");
    }
    return true;
}

enum h1_progress h1_parse_body(struct h1_body *body, struct text *input, uint64_t max_bytes,
                               struct text *piece, struct error *error)
{
    *piece = TEXT("");
    bool plain = body->phase == PHASE_PLAIN_DATA;
    if (!plain && !take_framing(body, input, error))
        return H1_REFUSED;
    if (body->total > max_bytes) {
        error_set(error, ERROR_TOO_LARGE, "the body is over %" PRIu64 " bytes (limits.event_bytes)",
                  max_bytes);
        return H1_REFUSED;
    }
    if (plain || body->phase == PHASE_CHUNK_DATA) {
        if (input->length > 0)
            *piece = take(input, body->left < input->length ? (size_t)body->left : input->length);
        body->left -= piece->length;
        if (body->left == 0)
            body->phase = plain ? PHASE_DONE : PHASE_DATA_CR;
    }
    return body->phase == PHASE_DONE ? H1_DONE : H1_MORE;
}
