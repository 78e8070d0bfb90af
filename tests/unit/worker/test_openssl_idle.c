/* A broker with no TLS and no keys never starts OpenSSL, whose tables would cost each process
 * memory. This has a program to itself, since any earlier use of OpenSSL would spoil it. */
#include "base/crypto/tls_server.h"
#include "worker/api/router.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void without_tls_and_keys_openssl_allocates_nothing(void **state)
{
    (void)state;
    static const uint8_t ticket_keys[TLS_TICKET_KEY_BYTES];
    struct error error;
    struct tls_server_contexts contexts;
    struct config *config = config_from_json(TEXT("{}"), &error);
    struct router *router = router_new();
    assert_true(config && router && router_configure(router, config, &error));
    assert_true(tls_server_contexts_load(&contexts, config, ticket_keys, &error));

    const struct request request = {
        .method = TEXT("GET"),
        .target = TEXT("/events?topic=a&token=eyJhbGciOiJIUzI1NiJ9.e30.AAAA"),
    };
    struct route route;
    router_decide(router, &request, &(struct route_source){0}, 0, &route);
    assert_int_equal(route.kind, ROUTE_SUBSCRIBE);
    tls_server_contexts_free(&contexts);
    router_free(router);
    config_free(config);

    /* OpenSSL refuses this call once it has allocated. */
    assert_true(CRYPTO_set_mem_functions(NULL, NULL, NULL));
    SSL_CTX_free(SSL_CTX_new(TLS_server_method()));
    assert_false(CRYPTO_set_mem_functions(NULL, NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_tls_and_keys_openssl_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
