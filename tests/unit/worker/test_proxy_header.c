/* Tests the parser of PROXY headers, with each example cut in two at every position. */
#include "tests/unit/support/unit.h"
#include "worker/net/proxy_header.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V4_ADDRESSES "\xc0\0\2\1\xc6\x33\x64\1\x12\x67\1\xbb"
#define V6_IP "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1"
#define LONGEST_IP "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"

static size_t feed_in_two(struct proxy_header *header, struct text bytes, size_t cut)
{
    *header = (struct proxy_header){0};
    size_t taken = proxy_header_feed(header, (struct text){bytes.bytes, cut});
    return taken + proxy_header_feed(header, text_skip(bytes, cut));
}

static void a_header_gives_its_client_and_leaves_the_bytes_after_it(void **unused)
{
    (void)unused;
    const struct {
        struct text bytes;
        const char *client;
    } examples[] = {
        {TEXT("PROXY TCP4 192.0.2.1 198.51.100.1 4711 443\r\nGET"), "192.0.2.1:4711"},
        {TEXT("PROXY TCP6 2001:db8::1 ::1 65535 0\r\nGET"), "[2001:db8::1]:65535"},
        {TEXT("PROXY TCP6 ::ffff:192.0.2.1 ::1 1 2\r\nGET"), "192.0.2.1:1"},
        {TEXT("PROXY UNKNOWN\r\nGET"), "none"},
        {TEXT("PROXY UNKNOWN " LONGEST_IP " " LONGEST_IP " 65535 65535\r\nGET"), "none"},
        {TEXT(V2 "\x21\x11\0\x0c" V4_ADDRESSES "GET"), "192.0.2.1:4711"},
        {TEXT(V2 "\x21\x11\0\x10" V4_ADDRESSES "\4\0\1\nGET"), "192.0.2.1:4711"},
        {TEXT(V2 "\x21\x21\0\x24" V6_IP V6_IP "\x12\x67\1\xbbGET"), "[2001:db8::1]:4711"},
        {TEXT(V2 "\x20\0\0\0GET"), "none"},
        {TEXT(V2 "\x20\x11\0\x0c" V4_ADDRESSES "GET"), "none"},
        {TEXT(V2 "\x21\0\0\0GET"), "none"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        for (size_t cut = 0; cut <= examples[i].bytes.length; cut++) {
            struct proxy_header header;
            assert_int_equal(feed_in_two(&header, examples[i].bytes, cut),
                             examples[i].bytes.length - strlen("GET"));
            assert_true(header.is_complete);
            char client[ADDRESS_TEXT_BYTES] = "none";
            if (header.client.is_known)
                ip_format(&header.client.ip, header.client.port, client);
            assert_string_equal(client, examples[i].client);
        }
    }
}

static void anything_else_has_a_problem(void **unused)
{
    (void)unused;
    const struct text examples[] = {
        TEXT("G"),
        TEXT("PO"),
        TEXT("\x16\3\1"),
        TEXT("\r\nGET"),
        TEXT("PROXY \n"),
        TEXT("PROXY \r\n"),
        TEXT("PROXY UNKNOWN\n"),
        TEXT("PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n"),
        TEXT("PROXY TCP4 ::1 ::1 1 2\r\n"),
        TEXT("PROXY TCP6 192.0.2.1 192.0.2.2 1 2\r\n"),
        TEXT("PROXY TCP4 192.0.2.1\0 192.0.2.2 1 2\r\n"),
        TEXT("PROXY TCP4 192.0.2.1 192.0.2.2 65536 2\r\n"),
        TEXT("PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n"),
        TEXT("PROXY TCP4 192.0.2.1 192.0.2.2 1 2 \r\n"),
        TEXT("PROXY UNKNOWN " LONGEST_IP " " LONGEST_IP " 65535 655350\r\n"),
        TEXT(V2 "\x31\x11\0\x0c"),
        TEXT(V2 "\x22\x11\0\x0c"),
        TEXT(V2 "\x21\x12\0\x0c" V4_ADDRESSES),
        TEXT(V2 "\x21\x21\0\x0c" V4_ADDRESSES),
        TEXT(V2 "\x21\x11\0\0"),
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        for (size_t cut = 0; cut <= examples[i].length; cut++) {
            struct proxy_header header;
            feed_in_two(&header, examples[i], cut);
            assert_non_null(header.problem);
            assert_false(header.is_complete || header.client.is_known);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_gives_its_client_and_leaves_the_bytes_after_it),
        cmocka_unit_test(anything_else_has_a_problem),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
