/* Mercure's active subscriptions, as members of presence. They all belong to one topic, which no
 * client can name. A member's info is the subscription's payload, and its subject is the
 * subscription's name: the digit of its version, and its path after SUBSCRIPTIONS_PATH.
 *
 *   0/TOPIC/SUBSCRIBER      1/MATCH_TYPE/MATCH/SUBSCRIBER
 *
 * Presence sorts by subject, so each of the API's collections is a range of names. */
#pragma once

#include "shm/presence/messages.h"

#define SUBSCRIPTIONS_TOPIC "\tsubscriptions"
#define SUBSCRIPTIONS_PATH MERCURE_PATH "/subscriptions"
#define SUBSCRIPTION_CONTEXT "\"@context\":\"https://mercure.rocks/\""

enum mercure_version {
    MERCURE_0,
    MERCURE_1,
};

enum subscription_kind {
    SUBSCRIPTION_TOPIC, /* the only kind in 0.x */
    SUBSCRIPTION_EXACT,
    SUBSCRIPTION_URL_PATTERN,
};

static inline bool member_is_subscription(const struct presence_member *member)
{
    return text_equals(member->topic, TEXT(SUBSCRIPTIONS_TOPIC));
}

static inline enum mercure_version subscription_version(const struct presence_member *member)
{
    return text_starts_with(member->subject, TEXT("0")) ? MERCURE_0 : MERCURE_1;
}

void subscription_append_name(struct buffer *out, enum subscription_kind kind, struct text selector,
                              struct text subscriber);

/* Appends "id":"..." for a path that follows SUBSCRIPTIONS_PATH. The id includes base_path. */
void subscription_append_id(struct buffer *out, const struct config *config, struct text path);

/* Appends the JSON object that describes a subscription. */
void subscription_append_json(struct buffer *out, const struct config *config,
                              const struct presence_member *member, bool is_active);
