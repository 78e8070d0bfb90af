/* The small parts that work on text and numbers. */
#include "base/model/publication.h"
#include "base/model/sse_encode.h"
#include "base/os/address.h"
#include "base/util/hash_table.h"
#include "base/util/units.h"
#include "tests/unit/support/unit.h"

#include <endian.h>
#include <jansson.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

static void utf8_and_json_escaping_agree_with_jansson(void **unused)
{
    (void)unused;
    static const unsigned char alphabet[] = {0,    '\n', '"',  '\\', 'a',  'a',  0x7f, 0x80, 0x8f,
                                             0x90, 0xa0, 0xbf, 0xc0, 0xc2, 0xe0, 0xed, 0xf0, 0xf4};
    struct buffer quoted = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 50000; round++) {
        char bytes[12] = "aaaaaaaaaaa";
        struct text text = {bytes, random_below(&seed, sizeof bytes)};
        for (size_t i = random_below(&seed, sizeof bytes); i < text.length; i++)
            bytes[i] = (char)alphabet[random_below(&seed, sizeof alphabet)];
        json_t *expected = json_stringn(text.bytes, text.length);
        assert_int_equal(text_is_utf8(text), expected != NULL);

        buffer_clear(&quoted);
        buffer_append_json(&quoted, text);
        json_t *parsed =
            json_loadb(quoted.bytes, quoted.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        assert_true(!expected || json_equal(parsed, expected));
        json_decref(parsed);
        json_decref(expected);
    }
    buffer_free(&quoted);
}

static void the_hash_agrees_with_openssls_siphash(void **unused)
{
    (void)unused;
    struct hash_key key = {{0x0706050403020100, 0x0f0e0d0c0b0a0908}};
    uint64_t key_bytes[2] = {htole64(key.words[0]), htole64(key.words[1])}, expected;
    OSSL_PARAM parameters[] = {OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &(size_t){8}),
                               OSSL_PARAM_uint(OSSL_MAC_PARAM_C_ROUNDS, &(unsigned){1}),
                               OSSL_PARAM_uint(OSSL_MAC_PARAM_D_ROUNDS, &(unsigned){3}),
                               OSSL_PARAM_END};
    const char *input = "twenty-five bytes \xff long.";
    for (size_t length = 0; length <= 25; length++) {
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, parameters, key_bytes,
                                  sizeof key_bytes, (const unsigned char *)input, length,
                                  (unsigned char *)&expected, sizeof expected, NULL));
        assert_int_equal(hash_text(&key, (struct text){input, length}), le64toh(expected));
    }
}

static void a_hash_table_grows_shrinks_and_keeps_equal_hashes(void **unused)
{
    (void)unused;
    static struct hash_node nodes[5000];
    struct hash_table table = {0};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        assert_true(hash_table_insert(&table, &nodes[i], i / 2));
    for (size_t i = 2; i < COUNT_OF(nodes); i++)
        hash_table_remove(&table, &nodes[i]);
    assert_true(table.bucket_count <= 64);
    assert_null(hash_table_first(&table, 1));
    struct hash_node *second = hash_table_next(hash_table_first(&table, 0));
    assert_non_null(second);
    assert_null(hash_table_next(second));
    hash_table_free(&table, NULL);
}

static void data_is_split_at_every_kind_of_line_break(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"", "data: \nid: 1\n\n"},
        {" a\n", "data:  a\ndata: \nid: 1\n\n"},
        {"a\r\nb", "data: a\ndata: b\nid: 1\n\n"},
        {"x\revent: y", "data: x\ndata: event: y\nid: 1\n\n"},
        {"\r\r\n\r", "data: \ndata: \ndata: \ndata: \nid: 1\n\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer wire = {0};
        sse_append_event(&wire, TEXT_ABSENT, text_from(cases[i][0]), TEXT("1"));
        assert_text_equal(buffer_text(&wire), text_from(cases[i][1]));
        buffer_free(&wire);
    }
}

static void a_selector_covers_only_what_lies_wholly_within_it(void **unused)
{
    (void)unused;
    assert_true(selector_covers(TEXT("user/1/*"), TEXT("user/1/")));
    assert_true(selector_covers(TEXT("user/1/*"), TEXT("user/1/a/*")));
    assert_true(selector_covers(TEXT("*"), TEXT("*")));
    assert_false(selector_covers(TEXT("user/1/*"), TEXT("user/10/x")));
    assert_false(selector_covers(TEXT("user/1/*"), TEXT("user/1")));
    assert_false(selector_covers(TEXT("user/1/*"), TEXT("user/*")));
    assert_false(selector_covers(TEXT("user*"), TEXT("users")));
    assert_null(topic_error(TEXT("a*")));
    assert_non_null(topic_error(TEXT("a/*")));
    assert_non_null(topic_error(TEXT("a\xc2\x85")));
}

static void quantities_need_a_number_and_a_unit(void **unused)
{
    (void)unused;
    uint64_t value;
    assert_true(units_parse_duration(TEXT("1.5s"), &value) && value == 1500);
    assert_true(units_parse_duration(TEXT("24h"), &value) && value == 86400000);
    assert_true(units_parse_size(TEXT("64KiB"), &value) && value == 65536);
    const char *wrong[] = {"",
                           "15",
                           "s",
                           "-1s",
                           "1.s",
                           ".5s",
                           "1.2.3s",
                           "1KiB",
                           "99999999999999999d",
                           "18446744073709551s"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(units_parse_duration(text_from(wrong[i]), &value));
}

static void addresses_read_back_as_written(void **unused)
{
    (void)unused;
    const char *right[] = {"127.0.0.1:80", "[::1]:65535", "unix:/run/a b.sock"};
    const char *wrong[] = {"", "80", ":80", "::1:80", "127.0.0.1:0", "127.0.0.1:65536", "unix:"};
    struct address address;
    char shown[ADDRESS_TEXT_BYTES];
    for (size_t i = 0; i < COUNT_OF(right); i++) {
        assert_null(address_parse(text_from(right[i]), &address));
        address_format(&address, shown);
        assert_string_equal(shown, right[i]);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_non_null(address_parse(text_from(wrong[i]), &address));
}

static bool contains(const char *network_text, const char *ip_text)
{
    struct network network;
    struct ip ip;
    assert_true(network_parse(text_from(network_text), &network));
    assert_true(ip_parse(text_from(ip_text), &ip));
    return network_contains(&network, &ip);
}

static void a_network_ends_at_its_prefix(void **unused)
{
    (void)unused;
    assert_true(contains("192.0.2.0/25", "192.0.2.127"));
    assert_false(contains("192.0.2.0/25", "192.0.2.128"));
    assert_true(contains("192.0.2.1", "::ffff:192.0.2.1"));
    assert_false(contains("0.0.0.0/0", "::1"));
    assert_true(contains("2001:db8::/32", "2001:db8:ffff::1"));
}

static void a_publication_keeps_absent_apart_from_empty(void **unused)
{
    (void)unused;
    static struct text topics[SELECTORS_MAX];
    struct publication sent = {.topics = &TEXT("a"), .topic_count = 1, .event = TEXT("")}, got;
    for (int with_data = 0; with_data < 2; with_data++) {
        struct buffer encoded = {0};
        sent.data = with_data ? TEXT("") : TEXT_ABSENT;
        publication_encode(&sent, &encoded);
        assert_true(publication_decode(buffer_text(&encoded), &got, topics));
        assert_int_equal(got.data.bytes != NULL, with_data);
        assert_true(got.event.bytes && !got.key.bytes);
        while (encoded.length-- > 0)
            assert_false(publication_decode(buffer_text(&encoded), &got, topics));
        buffer_free(&encoded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_and_json_escaping_agree_with_jansson),
        cmocka_unit_test(the_hash_agrees_with_openssls_siphash),
        cmocka_unit_test(a_hash_table_grows_shrinks_and_keeps_equal_hashes),
        cmocka_unit_test(data_is_split_at_every_kind_of_line_break),
        cmocka_unit_test(a_selector_covers_only_what_lies_wholly_within_it),
        cmocka_unit_test(quantities_need_a_number_and_a_unit),
        cmocka_unit_test(addresses_read_back_as_written),
        cmocka_unit_test(a_network_ends_at_its_prefix),
        cmocka_unit_test(a_publication_keeps_absent_apart_from_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
