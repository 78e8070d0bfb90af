/* Grant templates and the choice of an issuer's keys, by example and as properties. */
#include "base/crypto/token_verifier.h"
#include "base/model/claim_template.h"
#include "base/model/topic.h"
#include "base/util/base64url.h"
#include "tests/unit/support/unit.h"

#include <openssl/hmac.h>

static void assert_grants(const char *template, const char *json, const char *expected)
{
    assert_null(grant_template_error(text_from(template)));
    json_t *claims = claims_parse_json(text_from(json));
    assert_non_null(claims);
    struct buffer grants = {0};
    size_t budget = TEMPLATE_GRANTS_MAX;
    grant_template_expand(text_from(template), claims, &budget, &grants);
    assert_text_equal(buffer_text(&grants), text_from(expected));
    buffer_free(&grants);
    json_decref(claims);
}

static void templates_take_strings_integers_arrays_and_members(void **state)
{
    (void)state;
    assert_grants("news/*", "{}", "news/*\n");
    assert_grants("u/{a}/*", "{\"a\":\"auth0|1\"}", "u/auth0|1/*\n");
    assert_grants("{a}", "{\"a\":9007199254740993}", "9007199254740993\n");
    assert_grants("{a}-{b}", "{\"a\":[1,2],\"b\":[\"x\",null,\"y\"]}", "1-x\n1-y\n2-x\n2-y\n");
    assert_grants("{a}/{a}", "{\"a\":[1,2]}", "1/1\n2/2\n");
    assert_grants("{a.b.c}", "{\"a\":{\"b\":{\"c\":\"deep\"}}}", "deep\n");
    assert_grants("{a.b}", "{\"a\":{\"b\":\"split\"},\"a.b\":\"whole\"}", "whole\n");
    assert_grants("{https://a.b/c.d}", "{\"https://a.b/c\":{\"d\":\"url\"}}", "url\n");
    assert_grants("{a}", "{\"a\":\"{b}\",\"b\":\"x\"}", "{b}\n");
    assert_grants("{a}", "{\"a\":[\"\",\"*\",\"x/y\",\"x\\ny\",\"\\u0000\",1.5,true,{},[1]]}", "");
    assert_grants("{a}", "{\"a\":9007199254740993,\"huge\":99999999999999999999}", "");
}

static void expansion_stops_at_its_budget(void **state)
{
    (void)state;
    json_t *values = json_array();
    for (int i = 0; i < 5000; i++)
        json_array_append_new(values, json_integer(i));
    json_t *payload = json_pack("{sisOsOso}", "exp", 1, "a", values, "b", values, "c", values);
    const struct text templates[] = {TEXT("{a}/{b}/{c}"), TEXT("{a}")};
    const struct config_issuer issuer = {.subscribe = {templates, 2}, .admin = {templates, 2}};
    struct error error;
    struct claims *claims = claims_from_token(payload, TEXT("token"), &issuer, &error);
    assert_int_equal(claims->grants[GRANT_SUBSCRIBE].count, TEMPLATE_GRANTS_MAX);
    assert_int_equal(claims->grants[GRANT_ADMIN].count, 0);
    free(claims);
    json_decref(payload);
}

static json_t *random_scalar(uint64_t *seed)
{
    static const char *const pieces[] = {"a", "b", "c",   "7",   "/",    "*", "/*", "..", "{a}",
                                         "}", " ", "%2F", "\n*", "\r\n", "é", "",   "\\"};
    if (random_below(seed, 8) == 0)
        return random_below(seed, 2) ? json_integer((int)random_below(seed, 20) - 5) : json_true();
    struct buffer text = {0};
    for (uint32_t count = random_below(seed, 4); count > 0; count--) {
        buffer_append_text(&text, text_from(PICK(seed, pieces)));
        buffer_append(&text, "", random_below(seed, 40) == 0);
    }
    json_t *string = json_stringn(buffer_text(&text).bytes, text.length);
    buffer_free(&text);
    return string;
}

static json_t *random_claim(uint64_t *seed)
{
    if (random_below(seed, 3) > 0)
        return random_scalar(seed);
    json_t *array = json_array();
    for (uint32_t count = random_below(seed, 5); count > 0; count--)
        json_array_append_new(array, random_scalar(seed));
    return array;
}

/* The grant has as many levels as the template. A level without a claim is unchanged, and a level
 * with one is longer than its literal text and holds no star. */
static void assert_has_shape(struct text grant, struct text template)
{
    assert_null(selector_error(grant));
    assert_int_equal(selector_is_wildcard(grant), selector_is_wildcard(template));
    for (struct text wanted, level; text_split(&template, '/', &wanted);) {
        assert_true(text_split(&grant, '/', &level));
        const char *brace = memchr(wanted.bytes, '{', wanted.length);
        struct text literal = {wanted.bytes,
                               brace ? (size_t)(brace - wanted.bytes) : wanted.length};
        assert_true(text_starts_with(level, literal));
        assert_true(brace ? level.length > literal.length : level.length == literal.length);
        assert_true(!brace || !memchr(level.bytes, '*', level.length));
    }
    assert_null(grant.bytes);
}

static void no_claim_value_widens_a_grant(void **state)
{
    (void)state;
    static const char *const templates[] = {"{a}",         "{a}/*",       "user/{a}",  "{a}{b}",
                                            "user/{a}/*",  "org/o{a}/*",  "{a}/x/{b}", "{a}/{a}/*",
                                            "{c.d}/{b}/*", "org/{c.d}/in"};
    uint64_t seed = first_seed();
    size_t granted = 0;
    for (int round = 0; round < 20000; round++) {
        json_t *payload = json_pack("{sis{s[s]}}", "exp", 1, "sse", "subscribe", "*");
        json_object_set_new(payload, "a", random_claim(&seed));
        json_object_set_new(payload, "b", random_claim(&seed));
        json_object_set_new(payload, "c", json_pack("{so}", "d", random_claim(&seed)));
        const struct text template = text_from(PICK(&seed, templates));
        const struct config_issuer issuer = {.subscribe = {&template, 1}};
        struct error error;
        struct claims *claims = claims_from_token(payload, TEXT("token"), &issuer, &error);
        assert_non_null(claims);
        const struct config_texts *grants = &claims->grants[GRANT_SUBSCRIBE];
        for (size_t i = 0; i < grants->count; i++)
            assert_has_shape(grants->items[i], template);
        assert_int_equal(claims->grants[GRANT_PUBLISH].count + claims->grants[GRANT_ADMIN].count,
                         0);
        granted += grants->count;
        free(claims);
        json_decref(payload);
    }
    assert_true(granted > 2000);
}

static void sign(const char *secret, json_t *header, json_t *payload, struct buffer *token)
{
    json_t *parts[] = {header, payload};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *json = json_dumps(parts[i], JSON_COMPACT);
        buffer_append(token, ".", i);
        base64url_append(token, text_from(json));
        free(json);
        json_decref(parts[i]);
    }
    uint8_t mac[32];
    assert_non_null(HMAC(EVP_sha256(), secret, (int)strlen(secret), (const uint8_t *)token->bytes,
                         token->length, mac, NULL));
    buffer_append(token, ".", 1);
    base64url_append(token, (struct text){(const char *)mac, sizeof mac});
}

/* Owner 0 is auth.keys. The issuers' names differ only slightly, and all the keys share a kid. */
static const char *const names[] = {NULL, "https://a.test", "https://a.test/", "https://A.test"};
static const char *const secrets[] = {
    "00000000000000000000000000000000", "11111111111111111111111111111111",
    "22222222222222222222222222222222", "33333333333333333333333333333333"};

static struct config *config_with_issuers(void)
{
    struct buffer json = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (i == 0)
            buffer_printf(&json, "{\"auth\":{");
        else
            buffer_printf(&json,
                          "%s{\"issuer\":\"%s\",\"audience\":\"api\",\"subscribe\":[\"%zu\"],",
                          i > 1 ? "," : ",\"issuers\":[", names[i], i);
        buffer_printf(&json, "\"keys\":[{\"alg\":\"HS256\",\"kid\":\"k\",\"secret\":\"%s\"}]%s",
                      secrets[i], i > 0 ? "}" : "");
    }
    buffer_printf(&json, "]}}");
    struct error error;
    struct config *config = config_from_json(buffer_text(&json), &error);
    buffer_free(&json);
    if (!config)
        fail_msg("%s", error.message);
    return config;
}

/* An `iss` that is an issuer's name, or nearly one. *owner is whose keys should verify it. */
static json_t *random_iss(uint64_t *seed, size_t *owner)
{
    size_t index = 1 + random_below(seed, COUNT_OF(names) - 1);
    const char *name = names[index];
    uint32_t form = random_below(seed, 10);
    *owner = form < 5 ? 0 : index;
    return form == 0   ? json_null()
           : form == 1 ? json_pack("[s]", name)
           : form == 2 ? json_stringn(name, strlen(name) + 1)
           : form == 3 ? json_stringn(name, strlen(name) - 2)
           : form == 4 ? json_sprintf("%s.other", name)
                       : json_string(name);
}

static void one_issuers_keys_never_verify_anothers_tokens(void **state)
{
    (void)state;
    struct config *config = config_with_issuers();
    struct token_verifier verifier;
    struct revocations revoked;
    struct error error;
    assert_true(token_verifier_init(&verifier) && revocations_init(&revoked, 1) &&
                token_verifier_configure(&verifier, config, &error));
    uint64_t seed = first_seed();
    for (int round = 0; round < 5000; round++) {
        size_t owner, signer = random_below(&seed, COUNT_OF(secrets));
        json_t *payload = json_pack("{sisss{s[s]}so}", "exp", 9, "aud", "api", "sse", "subscribe",
                                    "0", "iss", random_iss(&seed, &owner));
        json_t *header = json_pack("{ssss?ss?}", "alg", "HS256", "kid",
                                   random_below(&seed, 2) ? "k" : NULL, "iss", names[signer]);
        struct buffer token = {0};
        sign(secrets[signer], header, payload, &token);
        const struct claims *claims =
            token_verifier_check(&verifier, &revoked, buffer_text(&token), 0, &error);
        assert_int_equal(claims != NULL, signer == owner);
        if (claims) {
            assert_int_equal(claims->grants[GRANT_SUBSCRIBE].count, 1);
            assert_int_equal(claims->grants[GRANT_SUBSCRIBE].items[0].bytes[0], '0' + owner);
        }
        buffer_free(&token);
    }
    token_verifier_free(&verifier);
    revocations_free(&revoked);
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(templates_take_strings_integers_arrays_and_members),
        cmocka_unit_test(expansion_stops_at_its_budget),
        cmocka_unit_test(no_claim_value_widens_a_grant),
        cmocka_unit_test(one_issuers_keys_never_verify_anothers_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
