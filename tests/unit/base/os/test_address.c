/* Tests the parsing and formatting of socket addresses, and the matching of networks. */
#include "base/os/address.h"
#include "tests/unit/support/unit.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_read_back_as_written),
        cmocka_unit_test(a_network_ends_at_its_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
