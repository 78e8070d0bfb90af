/* The subscriptions' names and payloads are collected in one buffer, which may move as it grows. So
 * the members first get only their lengths. */
#include "worker/api/mercure/members.h"

#include "base/os/degradation.h"
#include "base/util/random.h"

#include <stdlib.h>

#define SUBSCRIBER_ID_BYTES 45

/* A random UUID, of version 4, as a URN. */
static bool make_subscriber_id(char out[SUBSCRIBER_ID_BYTES])
{
    static const char layout[] = "urn:uuid:xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
    uint8_t random[SUBSCRIBER_ID_BYTES];
    if (!random_fill(random, sizeof random))
        return false;
    for (size_t i = 0; i < SUBSCRIBER_ID_BYTES; i++) {
        out[i] = layout[i];
        if (layout[i] == 'x' || layout[i] == 'y')
            out[i] = hex_digit(layout[i] == 'x' ? random[i] : 8 | (random[i] & 3));
    }
    return true;
}

static bool fits_presence(size_t bytes)
{
    if (bytes > PRESENCE_INFO_MAX_BYTES)
        degradation_report(DEGRADED_PRESENCE_INFO_TOO_LARGE,
                           "a Mercure token's payload or sse.info has %zu bytes; the limit is %d",
                           bytes, PRESENCE_INFO_MAX_BYTES);
    return bytes <= PRESENCE_INFO_MAX_BYTES;
}

static void append_payload(struct buffer *out, const json_t *payload)
{
    /* With more digits, 19.99 would be written as 19.989999999999998. */
    char *json = json_dumps(payload, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    out->failed |= !json;
    if (json && fits_presence(strlen(json)))
        buffer_append_text(out, text_from(json));
    free(json);
}

static bool add_subscriptions(struct mercure_members *out,
                              const struct mercure_selectors *selectors,
                              const struct mercure_token *token)
{
    char id[SUBSCRIBER_ID_BYTES];
    if (!make_subscriber_id(id))
        return false;
    for (size_t i = 0; i < selectors->count; i++) {
        struct presence_member *member = &out->all[out->count++];
        size_t start = out->texts.length;
        subscription_append_name(&out->texts, selectors->kinds[i], selectors->texts[i],
                                 (struct text){id, sizeof id});
        member->subject.length = out->texts.length - start;
        const json_t *payload = token ? mercure_token_payload(token, selectors->texts[i]) : NULL;
        if (payload)
            append_payload(&out->texts, payload);
        member->info.length = out->texts.length - start - member->subject.length;
    }
    if (out->texts.failed)
        return false;
    const char *next = out->texts.bytes;
    for (struct presence_member *member = out->all; member < out->all + out->count; member++) {
        member->topic = TEXT(SUBSCRIPTIONS_TOPIC);
        member->subject.bytes = next;
        member->info.bytes = next + member->subject.length;
        next = member->info.bytes + member->info.length;
    }
    return true;
}

bool mercure_members_make(struct mercure_members *out, const struct config *config,
                          const struct mercure_selectors *selectors,
                          const struct mercure_token *token)
{
    *out = (struct mercure_members){.all = calloc(2 * selectors->count, sizeof *out->all)};
    if (!out->all || (config->mercure.subscriptions && !add_subscriptions(out, selectors, token)))
        return false;
    for (size_t i = 0; token && token->claims->subject.bytes && i < selectors->count; i++) {
        struct text topic = selectors->texts[i], info = token->claims->info;
        if (!selectors->patterns[i] && presence_is_tracked(config, topic) &&
            mercure_token_grants(token, topic))
            out->all[out->count++] = (struct presence_member){
                topic, token->claims->subject, fits_presence(info.length) ? info : TEXT_ABSENT, 0};
    }
    return true;
}

void mercure_members_free(struct mercure_members *members)
{
    free(members->all);
    buffer_free(&members->texts);
}
