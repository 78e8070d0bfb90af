/* ssectl token: builds the header and the claims of a JWT. token_signer.c signs it. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/commands/token_signer.h"
#include "base/config/config.h"
#include "base/model/topic.h"
#include "base/util/base64url.h"
#include "base/util/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_LIFETIME_MS 3600000

struct token_spec {
    const struct command_line *command_line;
    struct token_signer signer;
    const char *kid, *issuer, *audience; /* each may be NULL */
    uint64_t issued, expires;            /* Unix time in seconds */
};

static bool use_configured_secret(struct token_spec *spec, const struct config *config,
                                  const char *alg)
{
    for (size_t i = 0; i < config->auth.key_count; i++) {
        const struct config_token_key *key = &config->auth.keys[i];
        if (key->secret.bytes && (!alg || strcmp(alg, key->alg) == 0) &&
            (!spec->kid || text_equals(text_from(spec->kid), text_from(key->kid)))) {
            spec->kid = key->kid;
            return token_signer_use_secret(&spec->signer, key->alg, key->secret);
        }
    }
    print_error("%s: auth.keys has no secret%s; for a public key, give its --private-key",
                config->path, alg || spec->kid ? " that fits --alg and --kid" : "");
    return false;
}

static bool choose_key(struct token_spec *spec, const struct config *config)
{
    const char *alg = argument_value(spec->command_line, "alg");
    const char *secret = argument_value(spec->command_line, "secret-file");
    const char *private_key = argument_value(spec->command_line, "private-key");
    if (secret)
        return token_signer_read_secret(&spec->signer, alg, secret);
    if (private_key)
        return token_signer_read_private_key(&spec->signer, alg, private_key);
    return config && use_configured_secret(spec, config, alg);
}

static void add_optional(struct buffer *out, const char *name, const char *value)
{
    if (value)
        request_add_text(out, name, text_from(value));
}

static void add_grants(struct buffer *out, const struct command_line *command_line,
                       const char *name)
{
    buffer_printf(out, "\"%s\":[", name);
    const char *selector;
    for (size_t at = 0, count = 0; (selector = argument_next(command_line, name, &at)); count++) {
        buffer_append(out, ",", count > 0);
        buffer_append_json(out, text_from(selector));
    }
    buffer_append(out, "]", 1);
}

static void append_unsigned(struct buffer *token, const struct token_spec *spec)
{
    struct buffer json = {0};
    buffer_printf(&json, "{\"alg\":\"%s\",\"typ\":\"JWT\"", spec->signer.alg);
    add_optional(&json, "kid", spec->kid);
    buffer_append(&json, "}", 1);
    base64url_append(token, buffer_text(&json));
    buffer_append(token, ".", 1);

    json.length = 0;
    buffer_printf(&json, "{\"iat\":%" PRIu64 ",\"exp\":%" PRIu64, spec->issued, spec->expires);
    add_optional(&json, "sub", argument_value(spec->command_line, "subject"));
    add_optional(&json, "iss", spec->issuer);
    add_optional(&json, "aud", spec->audience);
    buffer_append_text(&json, TEXT(",\"sse\":{"));
    add_grants(&json, spec->command_line, "subscribe");
    buffer_append(&json, ",", 1);
    add_grants(&json, spec->command_line, "publish");
    if (argument_value(spec->command_line, "admin")) {
        buffer_append(&json, ",", 1);
        add_grants(&json, spec->command_line, "admin");
    }
    buffer_append(&json, "}}", 2);
    base64url_append(token, buffer_text(&json));
    token->failed |= json.failed;
    buffer_free(&json);
}

static bool print_token(const struct command_line *command_line, const struct config *config)
{
    uint64_t now_ms = clock_wall_ms();
    struct token_spec spec = {
        .command_line = command_line,
        .kid = argument_value(command_line, "kid"),
        .issuer = argument_value(command_line, "issuer"),
        .audience = argument_value(command_line, "audience"),
        .issued = now_ms / 1000,
        .expires = now_ms / 1000 +
                   (argument_number(command_line, "for", DEFAULT_LIFETIME_MS) + 999) / 1000,
    };
    if (config && !spec.issuer)
        spec.issuer = config->auth.issuer;
    if (config && !spec.audience)
        spec.audience = config->auth.audience;

    struct buffer token = {0};
    bool ok = choose_key(&spec, config);
    if (ok) {
        append_unsigned(&token, &spec);
        ok = token_signer_sign(&spec.signer, &token);
    }
    if (ok && command_line->json)
        printf("{\"ok\":true,\"token\":\"%.*s\",\"exp\":%" PRIu64 "}\n",
               TEXT_FORMAT(buffer_text(&token)), spec.expires);
    else if (ok)
        print_line(buffer_text(&token));
    buffer_free(&token);
    token_signer_free(&spec.signer);
    return ok;
}

static enum status check_usage(const struct command_line *command_line)
{
    bool has_secret = argument_value(command_line, "secret-file") != NULL;
    bool has_key = argument_value(command_line, "private-key") != NULL;
    if (has_secret && has_key)
        return usage_error(command_line, "give --secret-file or --private-key, not both");
    if (!has_secret && !has_key && !argument_value(command_line, "config"))
        return usage_error(command_line, "name a key: --config, --secret-file or --private-key");
    static const char *const grants[] = {"subscribe", "publish", "admin"};
    for (size_t i = 0; i < COUNT_OF(grants); i++) {
        const char *selector, *error_text;
        for (size_t at = 0; (selector = argument_next(command_line, grants[i], &at));) {
            error_text = selector_error(text_from(selector));
            if (error_text)
                return usage_error(command_line, "--%s: the selector %s", grants[i], error_text);
            const char *warning = selector_warning(text_from(selector));
            if (warning)
                print_error("warning: --%s: the selector %s", grants[i], warning);
        }
    }
    return STATUS_DONE;
}

enum status run_token(const struct command_line *command_line)
{
    enum status status = check_usage(command_line);
    if (status != STATUS_DONE)
        return status;
    const char *path = argument_value(command_line, "config");
    struct error error;
    struct config *config = path ? config_load(path, &error) : NULL;
    if (path && !config) {
        print_error("%s", error.message);
        return STATUS_REFUSED;
    }
    bool ok = print_token(command_line, config);
    config_free(config);
    if (ok && !argument_value(command_line, "subscribe") &&
        !argument_value(command_line, "publish") && !argument_value(command_line, "admin"))
        print_error("this token grants nothing; see --subscribe, --publish and --admin");
    return ok ? STATUS_DONE : STATUS_REFUSED;
}
