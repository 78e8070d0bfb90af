/* Derives the hub's URLs from the configuration, and checks texts. */
#include "worker/api/mercure/hub.h"

#include "base/pattern/canonical_url.h"
#include "worker/api/authorize.h"
#include "worker/api/mercure/token.h"
#include "worker/api/router.h"

#include <stdlib.h>

static void clear(struct mercure_hub *hub)
{
    for (size_t i = 0; i < MERCURE_CACHED_TOKENS; i++)
        mercure_token_release(hub->tokens[i]);
    buffer_free(&hub->base);
    buffer_free(&hub->metadata_url);
    *hub = (struct mercure_hub){0};
}

void mercure_hub_free(struct mercure_hub *hub)
{
    if (hub)
        clear(hub);
    free(hub);
}

void mercure_append_quotable(struct buffer *out, struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        buffer_append(out, "\\", text.bytes[i] == '"' || text.bytes[i] == '\\');
        buffer_append(out, &text.bytes[i], 1);
    }
}

/* Whatever is before the hub's path in its URL also leads to the broker's other routes. If the URL
 * has another path, only its origin is known to. */
static void append_metadata_url(struct buffer *out, const struct config *config)
{
    const char *url = config->mercure.url, *host = strstr(url, "//") + 2;
    const char *path = strstr(host, MERCURE_PATH);
    const char *end = path ? path : host + strcspn(host, "/?#");
    mercure_append_quotable(out, (struct text){url, (size_t)(end - url)});
    mercure_append_quotable(out, path ? TEXT("") : text_from(config->base_path));
    buffer_append_text(out, TEXT(MERCURE_METADATA_PATH));
}

struct mercure_hub *mercure_hub_of(struct worker *worker, struct error *error)
{
    const struct config *config = worker->config;
    if (!config->mercure.url) {
        error_set(error, ERROR_UNAVAILABLE, "a reload has turned the Mercure hub off");
        return NULL;
    }
    struct mercure_hub *hub = worker->route_state->mercure_hub;
    if (!hub)
        hub = worker->route_state->mercure_hub = calloc(1, sizeof *hub);
    if (hub && hub->generation != worker->auth->verifier.generation) {
        clear(hub);
        append_metadata_url(&hub->metadata_url, config);
        if (canonical_url_append(&hub->base, text_from(config->mercure.url), TEXT_ABSENT) &&
            !hub->metadata_url.failed)
            hub->generation = worker->auth->verifier.generation;
    }
    if (hub && hub->generation > 0)
        return hub;
    error_set(error, ERROR_UNAVAILABLE, "out of memory");
    return NULL;
}

bool mercure_match_path(const struct config *config, struct text path)
{
    return config->mercure.url && text_equals(path, TEXT(MERCURE_PATH));
}

/* The general category Cf of Unicode 15. */
static bool is_format_character(uint32_t character)
{
    static const uint32_t ranges[][2] = {
        {0xad, 0xad},       {0x600, 0x605},     {0x61c, 0x61c},     {0x6dd, 0x6dd},
        {0x70f, 0x70f},     {0x890, 0x891},     {0x8e2, 0x8e2},     {0x180e, 0x180e},
        {0x200b, 0x200f},   {0x202a, 0x202e},   {0x2060, 0x2064},   {0x2066, 0x206f},
        {0xfeff, 0xfeff},   {0xfff9, 0xfffb},   {0x110bd, 0x110bd}, {0x110cd, 0x110cd},
        {0x13430, 0x1343f}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0001, 0xe0001},
        {0xe0020, 0xe007f},
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && character >= ranges[i][0]; i++)
        if (character <= ranges[i][1])
            return true;
    return false;
}

const char *mercure_text_error(struct text text, enum mercure_version version)
{
    while (text.length > 0) {
        uint32_t character;
        size_t length = text_decode_utf8(text, &character);
        if (length == 0)
            return "is not UTF-8";
        if (character_is_control(character))
            return "holds a control character";
        if (version == MERCURE_1 && is_format_character(character))
            return "holds an invisible format character (Unicode category Cf)";
        text = text_skip(text, length);
    }
    return NULL;
}
