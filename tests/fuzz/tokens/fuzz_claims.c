/* What an identity provider or an application says about a user. The input is signed as the claims
 * of an issuer's token, and is also read as an answer of auth.authorize_url. */
#include "base/crypto/jwt.h"
#include "tests/fuzz/example_config.h"
#include "tests/fuzz/tokens/check_claims.h"

static const struct text subscribe[] = {{"user/{sub}/*", 12}, {"org/{org.id}/{teams}", 20}};
static const struct text publish = {"{https://a.test/app}/in", 23};
static const struct config_issuer issuer = {
    .issuer = "issuer",
    .audience = "audience",
    .subject = "{org.id}/{sub}",
    .subscribe = {subscribe, COUNT_OF(subscribe)},
    .publish = {&publish, 1},
};

/* True if the grant has the template's levels, and differs from it only where it names a claim. */
static bool fits(struct text grant, struct text template)
{
    for (struct text wanted, level; text_split(&template, '/', &wanted);) {
        if (!text_split(&grant, '/', &level))
            return false;
        bool is_claim = text_starts_with(wanted, TEXT("{"));
        if (is_claim ? level.length == 0 || memchr(level.bytes, '*', level.length)
                     : !text_equals(level, wanted))
            return false;
    }
    return !grant.bytes;
}

static void check_grants(const struct config_texts grants[GRANT_KIND_COUNT])
{
    const struct config_texts *read = &grants[GRANT_SUBSCRIBE], *write = &grants[GRANT_PUBLISH];
    require(read->count + write->count <= TEMPLATE_GRANTS_MAX && grants[GRANT_ADMIN].count == 0);
    for (size_t i = 0; i < read->count; i++)
        require(fits(read->items[i], subscribe[0]) || fits(read->items[i], subscribe[1]));
    for (size_t i = 0; i < write->count; i++)
        require(fits(write->items[i], TEXT("{app}/in")));
}

static void try_as_token(struct text payload)
{
    static struct jwt_issuer keyed = {.config = &issuer};
    static const struct token_keys no_keys;
    struct error error;
    require(keyed.keys.count > 0 ||
            token_keys_add_configured(&keyed.keys, example_config(), &error));
    const struct jwt_policy policy = {.keys = &no_keys, .issuers = &keyed, .issuer_count = 1};
    struct buffer token = {0};
    example_sign(TEXT("{\"alg\":\"HS256\"}"), payload, &token);
    struct claims *claims = jwt_verify(&policy, buffer_text(&token), &error);
    if (claims) {
        check_claims(claims, buffer_text(&token));
        check_grants(claims->grants);
    } else {
        require(error.code == ERROR_UNAUTHORIZED);
    }
    free(claims);
    buffer_free(&token);
}

static void try_as_answer(struct text body)
{
    const uint64_t issued_us = UINT64_C(2000000000000000);
    struct error error;
    struct claims *claims = claims_from_answer(body, issued_us, &error);
    if (claims) {
        check_claims(claims, TEXT_ABSENT);
        require(claims->grants[GRANT_PUBLISH].count + claims->grants[GRANT_ADMIN].count == 0);
        require(claims->expires_ms >= issued_us / 1000);
    } else {
        require(error.code == ERROR_UNAVAILABLE);
    }
    free(claims);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_as_token(fuzz_text(data, size));
    try_as_answer(fuzz_text(data, size));
    return 0;
}
