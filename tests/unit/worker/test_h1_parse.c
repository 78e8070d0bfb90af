/* What the HTTP/1 parser accepts and refuses, and that splitting the input changes nothing. */
#include "tests/fuzz/requests/http1_transcript.h"
#include "tests/unit/support/unit.h"

#include <stdlib.h>

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define X16 "xxxxxxxxxxxxxxxx"
#define X64 X16 X16 X16 X16
#define COOKIES "Cookie: a\r\nCookie: a\r\nCookie: a\r\n"

struct example {
    const char *input;
    const char *expected;
};

/* `expected` is the whole transcript. */
static const struct example accepted[] = {
    {GET "\r\n", "GET / <> "},
    {"\r\n" GET "\r\n", "GET / <> "},
    {"GET /?a=\xc3\xa9 HTTP/1.0\r\n\r\n", "GET /?a=\xc3\xa9 1.0 close <> "},
    {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "GET / 1.0 <> "},
    {GET "Connection: TE, CLOSE\r\n\r\n", "GET / close <> "},
    {GET "lAST-eVENT-id: \t a:b \t\r\n\r\n", "GET / id=a:b <> "},
    {GET "Last-Event-ID:\r\n\r\n", "GET / id= <> "},
    {POST "Content-Length: 2\r\n\r\nhi" GET "\r\n", "POST / <hi> GET / <> "},
    {POST "Content-Length: 64\r\n\r\n" X64, "POST / <" X64 "> "},
    {POST "Expect: 100-Continue\r\nContent-Length: 1\r\n\r\n", "POST / continue <..."},
    {"POST / HTTP/1.0\r\nExpect: 100-continue\r\n\r\n", "POST / 1.0 close <> "},
    {CHUNKED "2\r\nab\r\n0A\r\n0123\r\n6789\r\n0\r\n\r\n", "POST / <ab0123\r\n6789> "},
    {CHUNKED "1 ;a=\"b\"\r\nx\r\n0;c\r\nSum: 1\r\n\r\n" GET "\r\n", "POST / <x> GET / <> "},
    {GET, "..."},
};

/* `expected` is a part of the transcript. */
static const struct example refused[] = {
    {"hello\r\n", "!400 the request line"},
    {"GET /\r\n", "!400 the request line"},
    {"GET  / HTTP/1.1\r\n", "!400 the request line"},
    {"GET /a b HTTP/1.1\r\n", "!400 the request line"},
    {"GET /a\tb HTTP/1.1\r\n", "!400 the request line"},
    {"GET / HTTP/2.0\r\n", "!400 the request line"},
    {"G(T / HTTP/1.1\r\n", "!400 the request line"},
    {"\r\n\r\n\r\n", "!400 the request line"},
    {"\x16\x03\x01", "!400 this is a TLS handshake"},
    {"GET / HTTP/1.1\n", "!400 a line of the request's head does not end in CR LF"},
    {GET "A: b\rc", "!400 a line of the request's head does not end in CR LF"},
    {GET "A: \x7f", "!400 the request's head holds a control"},
    {"GET / HTTP/1.1\r\n\r\n", "!400 HTTP/1.1 needs a Host"},
    {"GET / HTTP/1.1\r\nHost: a b\r\n\r\n", "!400 the Host header is not"},
    {GET "Host: h\r\n\r\n", "!400 the Host header comes twice"},
    {GET "A: b\r\n c\r\n\r\n", "!400 a header is folded"},
    {GET "A : b\r\n\r\n", "!400 a header is not"},
    {GET ": b\r\n\r\n", "!400 a header is not"},
    {GET "A\r\n\r\n", "!400 a header is not"},
    {GET "Origin: a\r\norigin: a\r\n\r\n", "!400 the Origin header comes twice"},
    {GET COOKIES COOKIES COOKIES "\r\n", "!431 the Cookie header"},
    {GET "A: " X64 X64 X64 X64, "!431"},
    {POST "Content-Length: +1\r\n\r\n", "!400 Content-Length"},
    {POST "Content-Length: 1, 1\r\n\r\n", "!400 Content-Length"},
    {POST "Content-Length:\r\n\r\n", "!400 Content-Length"},
    {POST "Content-Length: 18446744073709551617\r\n\r\n", "!400 Content-Length"},
    {POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "!400 the Content-Length header"},
    {POST "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n", "not both"},
    {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "!400 the only Transfer-Encoding"},
    {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "!400 HTTP/1.0 has no"},
    {POST "Content-Length: 65\r\n\r\n", "<!413"},
    {CHUNKED "40\r\n" X64 "\r\n1\r\n", "x!413"},
    {CHUNKED "1\r\nx\r\nffffffffffffffff\r\n", "x!413"},
    {CHUNKED "10000000000000001\r\n", "!400 the body's chunks"},
    {CHUNKED "\r\n", "!400 the body's chunks"},
    {CHUNKED "0x1\r\n", "!400 the body's chunks"},
    {CHUNKED "1 \r\n", "!400 the body's chunks"},
    {CHUNKED "1;a\nx", "!400 the body's chunks"},
    {CHUNKED "1\r\nxy", "!400 the body's chunks"},
    {CHUNKED "0\r\nGET / HTTP/1.1\r\n", "!400 the body's trailers"},
};

static const char *transcribe(struct text input, struct buffer *out)
{
    h1_transcript(input, SIZE_MAX, 0, out);
    buffer_append(out, "", 1);
    return out->bytes;
}

static void assert_contains(const char *transcript, const char *part)
{
    if (!strstr(transcript, part))
        fail_msg("\"%s\" lacks \"%s\"", transcript, part);
}

static void valid_requests_are_read_exactly(void **state)
{
    (void)state;
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(accepted); i++)
        assert_string_equal(transcribe(text_from(accepted[i].input), &out), accepted[i].expected);
    buffer_free(&out);
}

static void invalid_requests_are_refused_with_their_cause(void **state)
{
    (void)state;
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_contains(transcribe(text_from(refused[i].input), &out), refused[i].expected);
    buffer_free(&out);
}

static void a_head_may_fill_its_limit_exactly(void **state)
{
    (void)state;
    const struct text input = TEXT(GET "\r\n");
    struct h1_head head;
    struct error error;
    uint32_t scanned = 0;
    assert_int_equal(h1_parse_head(input, input.length, &scanned, &head, &error), H1_DONE);
    scanned = 0;
    assert_int_equal(h1_parse_head(input, input.length - 1, &scanned, &head, &error), H1_REFUSED);
}

static void a_control_character_is_refused_wherever_it_stands(void **state)
{
    (void)state;
    struct buffer input = {0}, out = {0};
    for (int byte = 0; byte < 256; byte++) {
        for (size_t offset = 0; offset < 16; offset++) {
            buffer_clear(&input);
            buffer_append_text(&input, TEXT(GET "A: " X16 X16 "\r\n\r\n"));
            input.bytes[strlen(GET "A: ") + offset] = (char)byte;
            bool is_refused = transcribe(buffer_text(&input), &out)[0] == '!';
            assert_int_equal(is_refused, (byte < 0x20 && byte != '\t') || byte == 0x7f);
        }
    }
    buffer_free(&input);
    buffer_free(&out);
}

static void chunk_framing_cannot_go_on_for_ever(void **state)
{
    (void)state;
    struct buffer input = {0}, out = {0};
    buffer_printf(&input, CHUNKED "%02000d", 0);
    assert_contains(transcribe(buffer_text(&input), &out), "size line is too long");
    buffer_clear(&input);
    buffer_append_text(&input, TEXT(CHUNKED "0\r\n"));
    for (int i = 0; i < 2000; i++)
        buffer_append_text(&input, TEXT("A: b\r\n"));
    assert_contains(transcribe(buffer_text(&input), &out), "trailers are too long");
    buffer_free(&input);
    buffer_free(&out);
}

/* Makes a few valid requests and perhaps an invalid one, and then changes a few bytes. */
static void make_input(uint64_t *seed, struct buffer *input)
{
    static const char noise[] = "\r\n\r\n \t:;0a\0";
    buffer_clear(input);
    for (uint32_t count = 1 + random_below(seed, 3); count > 0; count--)
        buffer_append_text(input, text_from(PICK(seed, accepted).input));
    if (random_below(seed, 2))
        buffer_append_text(input, text_from(PICK(seed, refused).input));
    for (uint32_t count = random_below(seed, 3); count > 0; count--) {
        uint32_t at = random_below(seed, (uint32_t)input->length);
        input->bytes[at] = noise[random_below(seed, sizeof noise - 1)];
    }
}

static void the_result_is_the_same_however_the_input_is_split(void **state)
{
    (void)state;
    static const size_t largest_reads[] = {1, 3, 40};
    struct buffer input = {0}, whole = {0}, split = {0};
    uint64_t seed = first_seed();
    for (uint32_t round = 0; round < 10000; round++) {
        make_input(&seed, &input);
        h1_transcript(buffer_text(&input), SIZE_MAX, 0, &whole);
        for (size_t i = 0; i < COUNT_OF(largest_reads); i++) {
            h1_transcript(buffer_text(&input), largest_reads[i], round, &split);
            if (!text_equals(buffer_text(&whole), buffer_text(&split)))
                fail_msg("round %u: \"%.*s\" but \"%.*s\"", round, TEXT_FORMAT(buffer_text(&whole)),
                         TEXT_FORMAT(buffer_text(&split)));
        }
    }
    buffer_free(&input);
    buffer_free(&whole);
    buffer_free(&split);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_requests_are_read_exactly),
        cmocka_unit_test(invalid_requests_are_refused_with_their_cause),
        cmocka_unit_test(a_head_may_fill_its_limit_exactly),
        cmocka_unit_test(a_control_character_is_refused_wherever_it_stands),
        cmocka_unit_test(chunk_framing_cannot_go_on_for_ever),
        cmocka_unit_test(the_result_is_the_same_however_the_input_is_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
