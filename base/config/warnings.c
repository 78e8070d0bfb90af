/* Warns of selectors that cannot match what they seem to, of secrets that seem to hold a variable,
 * of issuers that grant nothing or share subjects, and of a limit that HTTP/2 cannot reach. */
#include "base/config/warnings.h"

#include "base/config/parser.h"
#include "base/model/topic.h"

#include <stdio.h>

#define KEY_BYTES 64
#define SENTENCE_BYTES (SELECTOR_MAX_BYTES + 256)
/* nghttp2's fixed limit on one field of a head. */
#define H2_FIELD_BYTES (64 << 10)

typedef void warn_function(const char *sentence);

static void warn_of_selector(const char *key, struct text selector, const char *problem,
                             warn_function *warn)
{
    char sentence[SENTENCE_BYTES];
    (void)snprintf(sentence, sizeof sentence, "%s: \"%.*s\" %s", key, TEXT_FORMAT(selector),
                   problem);
    warn(sentence);
}

static void check_stars(const char *key, struct config_texts selectors, warn_function *warn)
{
    for (size_t i = 0; i < selectors.count; i++) {
        const char *problem = selector_warning(selectors.items[i]);
        if (problem)
            warn_of_selector(key, selectors.items[i], problem, warn);
    }
}

static bool earlier_class_covers(const struct config *config, size_t index, struct text selector)
{
    for (size_t i = 0; i < index; i++)
        if (config_texts_cover(config->history.classes[i].topics, selector))
            return true;
    return false;
}

static void check_class(const struct config *config, size_t index, warn_function *warn)
{
    struct config_texts selectors = config->history.classes[index].topics;
    char key[KEY_BYTES];
    (void)snprintf(key, sizeof key, "history.classes[%zu].topics", index);
    check_stars(key, selectors, warn);
    for (size_t i = 0; i < selectors.count; i++) {
        if (earlier_class_covers(config, index, selectors.items[i]))
            warn_of_selector(key, selectors.items[i],
                             "has no effect, because an earlier class takes all its topics; list "
                             "the narrower class first",
                             warn);
    }
}

static void check_secrets(const char *list, const struct config_token_key *keys, size_t count,
                          warn_function *warn)
{
    for (size_t i = 0; i < count; i++) {
        const char *dollar = keys[i].secret.bytes ? strstr(keys[i].secret.bytes, "${") : NULL;
        if (!dollar || config_reference_length(dollar) == 0)
            continue;
        char sentence[SENTENCE_BYTES];
        (void)snprintf(sentence, sizeof sentence,
                       "%s[%zu]: the secret is used as written, with its ${...}; a variable "
                       "must be the whole value of \"secret\"",
                       list, i);
        warn(sentence);
    }
}

static const char *subject_of(const struct config_issuer *issuer)
{
    return issuer->subject ? issuer->subject : "{sub}";
}

static void check_issuer(const struct config *config, size_t index, warn_function *warn)
{
    const struct config_issuer *issuer = &config->auth.issuers[index];
    char key[KEY_BYTES], sentence[SENTENCE_BYTES];
    (void)snprintf(key, sizeof key, "auth.issuers[%zu].keys", index);
    check_secrets(key, issuer->keys, issuer->key_count, warn);
    (void)snprintf(key, sizeof key, "auth.issuers[%zu]", index);
    check_stars(key, issuer->subscribe, warn);
    check_stars(key, issuer->publish, warn);
    check_stars(key, issuer->admin, warn);
    if (!issuer->trust_grants &&
        issuer->subscribe.count + issuer->publish.count + issuer->admin.count == 0) {
        (void)snprintf(sentence, sizeof sentence,
                       "%s: its tokens grant nothing; add \"subscribe\", or set trust_grants", key);
        warn(sentence);
    }
    for (size_t i = 0; i < index && !strstr(subject_of(issuer), "{iss}"); i++) {
        if (strcmp(subject_of(&config->auth.issuers[i]), subject_of(issuer)) != 0)
            continue;
        (void)snprintf(sentence, sizeof sentence,
                       "%s.subject: is the same as that of auth.issuers[%zu], so a user of one "
                       "can count as a user of the other; give it a prefix, as in \"staff:{sub}\"",
                       key, i);
        warn(sentence);
        break;
    }
}

void config_find_warnings(const struct config *config, warn_function *warn)
{
    check_stars("auth.public", config->auth.public_selectors, warn);
    check_stars("presence.topics", config->presence.topics, warn);
    for (size_t i = 0; i < config->history.class_count; i++)
        check_class(config, i, warn);
    check_secrets("auth.keys", config->auth.keys, config->auth.key_count, warn);
    check_secrets("mercure.publisher_keys", config->mercure.publisher_keys,
                  config->mercure.publisher_key_count, warn);
    check_secrets("mercure.subscriber_keys", config->mercure.subscriber_keys,
                  config->mercure.subscriber_key_count, warn);
    for (size_t i = 0; i < config->auth.issuer_count; i++)
        check_issuer(config, i, warn);
    if (config->limits.header_bytes > H2_FIELD_BYTES)
        warn("limits.header_bytes: on HTTP/2, a URL or a single header is still limited to 64 KiB");
}

static void log_warning(const char *sentence)
{
    logging_warning("configuration: %s", sentence);
}

void config_log_warnings(const struct config *config)
{
    config_find_warnings(config, log_warning);
}
