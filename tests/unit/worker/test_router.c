/* Routing and the checks of /events, at a chosen time: queries, edge cases of claims, revocations
 * and forwarded addresses. */
#include "tests/fuzz/requests/example_route.h"
#include "tests/unit/support/unit.h"
#include "worker/http/forwarded_for.h"

#include <jansson.h>

#define GRANT "\"sse\":{\"subscribe\":[\"a\"]}"

struct fixture {
    struct auth *auth;
    struct request request;
    size_t listener;
    uint64_t now_ms;
    struct buffer authorization;
    struct example_route route;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    struct error error;
    if (!fixture)
        return -1;
    fixture->now_ms = 1000000;
    fixture->auth = auth_new();
    return fixture->auth && auth_configure(fixture->auth, example_config(), &error) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    example_route_free(&fixture->route);
    auth_free(fixture->auth);
    buffer_free(&fixture->authorization);
    free(fixture);
    return 0;
}

/* Returns the status of a refusal, or 200 for any request that is accepted. */
static int decide(struct fixture *fixture, const char *method, const char *target)
{
    fixture->request.method = text_from(method);
    request_set_target(&fixture->request, text_from(target));
    const struct events_check check = {.auth = fixture->auth,
                                       .request = &fixture->request,
                                       .listener = fixture->listener,
                                       .wall_ms = fixture->now_ms};
    example_route_check(check, &fixture->route);
    return fixture->route.accepted ? 200 : fixture->route.response.status;
}

static int subscribe_with(struct fixture *fixture, const char *claims)
{
    buffer_clear(&fixture->authorization);
    buffer_append_text(&fixture->authorization, TEXT("bearer  "));
    example_sign(TEXT("{\"alg\":\"HS256\"}"), text_from(claims), &fixture->authorization);
    fixture->request.authorization = buffer_text(&fixture->authorization);
    return decide(fixture, "GET", "/events?topic=a");
}

static void each_target_gets_its_status(void **state)
{
    static const struct {
        const char *method, *target;
        int status;
    } examples[] = {
        {"GET", "/events?topic=public/a&%zz=%&&=&final=7", 200},
        {"GET", "/events?%74opic=public/*&replay=all&replay=all", 200},
        {"GET", "/events?topic=public/a&last_event_id=%zz&token=%zz", 200},
        {"GET", "HTTPS://host:1/events?topic=public/a", 200},
        {"GET", "/healthz?probe", 200},
        {"GET", "/events", 400},
        {"GET", "/events?topic", 400},
        {"GET", "/events?topic=public/%4", 400},
        {"GET", "/events?topic=public/%00", 400},
        {"GET", "/events?topic=public/%ff", 400},
        {"GET", "/events?topic=1&topic=2&topic=3&topic=4&topic=5", 400},
        {"GET", "/events?topic=public/a&replay=all&replay=latest", 400},
        {"GET", "/events?topic=public/a&replay=all|latest", 400},
        {"GET", "/events?topic=public/a&control=no", 400},
        {"GET", "/events?topic=public/a&heartbeat=", 400},
        {"GET", "/events?topic=public/a&envelope=xml", 400},
        {"GET", "events?topic=public/a", 400},
        {"GET", "/events?topic=public", 401},
        {"GET", "/events/?topic=public/a", 404},
        {"GET", "http://events?topic=public/a", 404},
        {"get", "/events?topic=public/a", 405},
        {"POST", "/healthz", 405},
        {"POST", "/events?topic=a&final=true&finish_after=1.5s&replay=no", 200},
        {"POST", "/events?topic=a/*", 400},
        {"POST", "/events?topic=a&final=yes", 400},
        {"POST", "/events?topic=a&finish_after=30", 400},
        {"POST", "/events?topic=a&finish_after=0s", 400},
        {"POST", "/events?topic=a&event=broker.end", 400},
        {"POST", "/events?topic=a&event=a%0Adata:+b", 400},
    };
    struct fixture *fixture = *state;
    fixture->listener = 1;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        int status = decide(fixture, examples[i].method, examples[i].target);
        if (status != examples[i].status)
            fail_msg("%s %s: %d", examples[i].method, examples[i].target, status);
    }
}

static void selectors_are_decoded_and_count_once(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(decide(fixture, "GET",
                            "/events?topic=public/a+b&topic=public%2Fa%20b&topic=public/%2B=?"
                            "&topic=public/a+b&topic=public/a+b"),
                     200);
    const struct subscribe_options *options = &fixture->route.subscriber.options;
    assert_int_equal(options->selector_count, 2);
    assert_true(text_equals(options->selectors[0], TEXT("public/a b")));
    assert_true(text_equals(options->selectors[1], TEXT("public/+=?")));
}

static void the_cursor_header_wins_unless_it_is_empty(void **state)
{
    struct fixture *fixture = *state;
    fixture->request.last_event_ids = (struct repeated_header){{TEXT("header")}, 1};
    decide(fixture, "GET", "/events?topic=public/a&last_event_id=query");
    assert_true(text_equals(fixture->route.query.cursors.values[0], TEXT("header")));
    fixture->request.last_event_ids.values[0] = TEXT("");
    decide(fixture, "GET", "/events?topic=public/a&last_event_id=query");
    assert_true(text_equals(fixture->route.query.cursors.values[0], TEXT("query")));
}

static void a_cached_token_is_valid_from_nbf_until_just_before_exp(void **state)
{
    static const struct {
        uint64_t now_ms;
        int status;
    } moments[] = {{1000249, 401}, {1000250, 200}, {1001499, 200}, {1001500, 401}};
    struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(moments); i++) {
        fixture->now_ms = moments[i].now_ms;
        assert_int_equal(subscribe_with(fixture, "{\"nbf\":1000.25,\"exp\":1001.5," GRANT "}"),
                         moments[i].status);
    }
}

static void odd_claims_get_their_status(void **state)
{
    static const struct {
        const char *claims;
        int status;
    } examples[] = {
        {"{\"exp\":1e300," GRANT "}", 200},
        {"{\"exp\":2000,\"n\":1234567890123456789012345,\"aud\":1," GRANT "}", 200},
        {"{\"exp\":2000,\"sub\":null,\"nbf\":null," GRANT "}", 200},
        {"{\"exp\":2000,\"sse\":{\"subscribe\":[\"\",\"a\"]}}", 200},
        {"{\"exp\":2000}", 403},
        {"{\"exp\":2000,\"sse\":{\"publish\":[\"*\"]}}", 403},
        {"{\"exp\":-1e300," GRANT "}", 401},
        {"{\"exp\":\"2000\"," GRANT "}", 401},
        {"{\"exp\":null," GRANT "}", 401},
        {"{\"exp\":1,\"exp\":2000," GRANT "}", 401},
        {"{\"exp\":2000,\"nbf\":1e300," GRANT "}", 401},
        {"{\"exp\":2000,\"iat\":\"now\"," GRANT "}", 401},
        {"{\"exp\":2000,\"sub\":7," GRANT "}", 401},
        {"{\"exp\":2000,\"sse\":{\"subscribe\":\"a\"}}", 401},
        {"{\"exp\":2000,\"sse\":{\"subscribe\":[\"a\\u0000b\"]}}", 403},
        {"[]", 401},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        int status = subscribe_with(*state, examples[i].claims);
        if (status != examples[i].status)
            fail_msg("%s: %d", examples[i].claims, status);
    }
}

static void a_revocation_covers_earlier_tokens_until_it_expires(void **state)
{
    struct fixture *fixture = *state;
    const char *early = "{\"exp\":9000,\"sub\":\"u\",\"iat\":990.9," GRANT "}";
    assert_int_equal(subscribe_with(fixture, early), 200);
    struct revocation revocation = {TEXT("u"), 990950000, 2000000};
    assert_int_equal(revocations_add(&fixture->auth->revoked, &revocation, fixture->now_ms),
                     REVOCATION_NEW);
    assert_int_equal(subscribe_with(fixture, early), 401);
    assert_int_equal(subscribe_with(fixture, "{\"exp\":9000,\"sub\":\"u\"," GRANT "}"), 401);
    assert_int_equal(subscribe_with(fixture, "{\"exp\":9000,\"sub\":\"u\",\"iat\":991," GRANT "}"),
                     200);
    assert_int_equal(subscribe_with(fixture, "{\"exp\":9000,\"sub\":\"u2\"," GRANT "}"), 200);
    fixture->now_ms = 2000000;
    assert_int_equal(subscribe_with(fixture, early), 200);
}

static void forwarded_addresses_are_believed_as_far_as_proxies_are_trusted(void **state)
{
    static const struct {
        const char *peer, *first_header, *second_header, *client;
    } examples[] = {
        {"10.0.0.1", "192.0.2.1", NULL, "192.0.2.1"},
        {"10.0.0.1", "192.0.2.66, 192.0.2.1, 10.0.0.2", NULL, "192.0.2.1"},
        {"10.0.0.1", "192.0.2.66,192.0.2.1", "10.0.0.2,,", "192.0.2.1"},
        {"10.0.0.1", "10.0.0.3, 10.0.0.2", NULL, "10.0.0.3"},
        {"10.0.0.1", "192.0.2.1:4711", NULL, "192.0.2.1"},
        {"10.0.0.1", "[2001:db8::1]:4711", NULL, "2001:db8::1"},
        {"10.0.0.1", "192.0.2.66, unknown, 10.0.0.2", NULL, "10.0.0.2"},
        {"10.0.0.1", "192.0.2.66, unknown", NULL, NULL},
        {"192.0.2.9", "192.0.2.66", NULL, NULL},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct ip peer, client, expected;
        assert_true(ip_parse(text_from(examples[i].peer), &peer));
        const struct repeated_header headers = {
            {text_from(examples[i].first_header), text_from(examples[i].second_header)},
            examples[i].second_header ? 2 : 1};
        assert_int_equal(forwarded_for_find_client(example_config(), &peer, &headers, &client),
                         examples[i].client != NULL);
        if (examples[i].client) {
            assert_true(ip_parse(text_from(examples[i].client), &expected));
            assert_memory_equal(&client, &expected, sizeof expected);
        }
    }
}

static void an_error_is_json_whatever_its_message_holds(void **state)
{
    (void)state;
    for (int byte = 1; byte < 256; byte++) {
        struct error error = {.code = ERROR_BAD_REQUEST};
        memset(error.message, byte, sizeof error.message - 1);
        struct response response;
        response_error(&response, &error, NULL);
        json_t *body = json_loadb(response.body.bytes, response.body.length, 0, NULL);
        assert_true(json_string_length(json_object_get(json_object_get(body, "error"), "message")));
        json_decref(body);
        buffer_free(&response.body);
    }
}

#define ROUTER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROUTER_TEST(each_target_gets_its_status),
        ROUTER_TEST(selectors_are_decoded_and_count_once),
        ROUTER_TEST(the_cursor_header_wins_unless_it_is_empty),
        ROUTER_TEST(a_cached_token_is_valid_from_nbf_until_just_before_exp),
        ROUTER_TEST(odd_claims_get_their_status),
        ROUTER_TEST(a_revocation_covers_earlier_tokens_until_it_expires),
        ROUTER_TEST(forwarded_addresses_are_believed_as_far_as_proxies_are_trusted),
        cmocka_unit_test(an_error_is_json_whatever_its_message_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
