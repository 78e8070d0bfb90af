/* ssectl token: builds the header and the claims of a JWT. token_sign.c signs it. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/commands/token_sign.h"
#include "base/config/config.h"
#include "base/model/topic.h"
#include "base/util/base64url.h"
#include "base/util/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_LIFETIME_MS 3600000

struct mint {
    const struct invocation *invocation;
    struct signer signer;
    const char *kid, *issuer, *audience; /* each may be NULL */
    uint64_t issued, expires;            /* Unix time in seconds */
};

static bool use_configured_secret(struct mint *mint, const struct config *config, const char *alg)
{
    for (size_t i = 0; i < config->auth.key_count; i++) {
        const struct config_key *key = &config->auth.keys[i];
        if (key->secret.bytes && (!alg || strcmp(alg, key->alg) == 0) &&
            (!mint->kid || text_equals(text_from(mint->kid), text_from(key->kid)))) {
            mint->kid = key->kid;
            return signer_use_secret(&mint->signer, key->alg, key->secret);
        }
    }
    complain("%s: auth.keys has no secret%s; for a public key, give its --private-key",
             config->path, alg || mint->kid ? " that fits --alg and --kid" : "");
    return false;
}

static bool choose_key(struct mint *mint, const struct config *config)
{
    const char *alg = invocation_value(mint->invocation, "alg");
    const char *secret = invocation_value(mint->invocation, "secret-file");
    const char *private_key = invocation_value(mint->invocation, "private-key");
    if (secret)
        return signer_read_secret(&mint->signer, alg, secret);
    if (private_key)
        return signer_read_private_key(&mint->signer, alg, private_key);
    return config && use_configured_secret(mint, config, alg);
}

static void add_optional(struct buffer *out, const char *name, const char *value)
{
    if (value)
        call_add_text(out, name, text_from(value));
}

static void add_grants(struct buffer *out, const struct invocation *invocation, const char *name)
{
    buffer_printf(out, "\"%s\":[", name);
    const char *selector;
    for (size_t at = 0, count = 0; (selector = invocation_next(invocation, name, &at)); count++) {
        buffer_append(out, ",", count > 0);
        buffer_append_json(out, text_from(selector));
    }
    buffer_append(out, "]", 1);
}

static void append_unsigned(struct buffer *token, const struct mint *mint)
{
    struct buffer json = {0};
    buffer_printf(&json, "{\"alg\":\"%s\",\"typ\":\"JWT\"", mint->signer.alg);
    add_optional(&json, "kid", mint->kid);
    buffer_append(&json, "}", 1);
    base64url_append(token, buffer_text(&json));
    buffer_append(token, ".", 1);

    json.length = 0;
    buffer_printf(&json, "{\"iat\":%" PRIu64 ",\"exp\":%" PRIu64, mint->issued, mint->expires);
    add_optional(&json, "sub", invocation_value(mint->invocation, "subject"));
    add_optional(&json, "iss", mint->issuer);
    add_optional(&json, "aud", mint->audience);
    buffer_append_text(&json, TEXT(",\"sse\":{"));
    add_grants(&json, mint->invocation, "subscribe");
    buffer_append(&json, ",", 1);
    add_grants(&json, mint->invocation, "publish");
    buffer_append(&json, "}}", 2);
    base64url_append(token, buffer_text(&json));
    token->failed |= json.failed;
    buffer_free(&json);
}

static bool print_token(const struct invocation *invocation, const struct config *config)
{
    uint64_t now_ms = clock_wall_ms();
    struct mint mint = {
        .invocation = invocation,
        .kid = invocation_value(invocation, "kid"),
        .issuer = invocation_value(invocation, "issuer"),
        .audience = invocation_value(invocation, "audience"),
        .issued = now_ms / 1000,
        .expires = now_ms / 1000 +
                   (invocation_number(invocation, "for", DEFAULT_LIFETIME_MS) + 999) / 1000,
    };
    if (config && !mint.issuer)
        mint.issuer = config->auth.issuer;
    if (config && !mint.audience)
        mint.audience = config->auth.audience;

    struct buffer token = {0};
    bool ok = choose_key(&mint, config);
    if (ok) {
        append_unsigned(&token, &mint);
        ok = signer_sign(&mint.signer, &token);
    }
    if (ok && invocation->json)
        printf("{\"ok\":true,\"token\":\"%.*s\",\"exp\":%" PRIu64 "}\n",
               TEXT_FORMAT(buffer_text(&token)), mint.expires);
    else if (ok)
        print_line(buffer_text(&token));
    buffer_free(&token);
    signer_free(&mint.signer);
    return ok;
}

static enum status check_usage(const struct invocation *invocation)
{
    bool has_secret = invocation_value(invocation, "secret-file") != NULL;
    bool has_key = invocation_value(invocation, "private-key") != NULL;
    if (has_secret && has_key)
        return invocation_refuse(invocation, "give --secret-file or --private-key, not both");
    if (!has_secret && !has_key && !invocation_value(invocation, "config"))
        return invocation_refuse(invocation,
                                 "name a key: --config, --secret-file or --private-key");
    static const char *const grants[] = {"subscribe", "publish"};
    for (size_t i = 0; i < COUNT_OF(grants); i++) {
        const char *selector, *fault;
        for (size_t at = 0; (selector = invocation_next(invocation, grants[i], &at));) {
            fault = selector_error(text_from(selector));
            if (fault)
                return invocation_refuse(invocation, "--%s: the selector %s", grants[i], fault);
        }
    }
    return STATUS_DONE;
}

enum status run_token(const struct invocation *invocation)
{
    enum status status = check_usage(invocation);
    if (status != STATUS_DONE)
        return status;
    const char *path = invocation_value(invocation, "config");
    struct error error;
    struct config *config = path ? config_load(path, &error) : NULL;
    if (path && !config) {
        complain("%s", error.message);
        return STATUS_REFUSED;
    }
    bool ok = print_token(invocation, config);
    config_free(config);
    if (ok && !invocation_value(invocation, "subscribe") &&
        !invocation_value(invocation, "publish"))
        complain("this token grants nothing; see --subscribe and --publish");
    return ok ? STATUS_DONE : STATUS_REFUSED;
}
