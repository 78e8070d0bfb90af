/* The update's topic is the subscription's path. It leaves out base_path, so that the grants in an
 * application's tokens do not depend on where the hub is served. */
#include "broker/presence/subscription_updates.h"

#include "base/os/degradation.h"
#include "base/util/hash_table.h"
#include "shm/presence/subscriptions.h"

#include <inttypes.h>
#include <stdio.h>

static void on_published(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)owner, (void)tag;
    if (outcome->error && outcome->error->code != ERROR_KEY_CONFLICT)
        degradation_report(DEGRADED_SUBSCRIPTION_UPDATE_LOST, "%s", outcome->error->message);
}

void subscription_update_publish(const struct update_publisher *publisher,
                                 const struct config *config, const struct roster_change *change)
{
    if (!change->is_ours_to_report)
        return;
    const struct presence_member *member = &change->member;
    struct buffer topic = {0}, data = {0};
    buffer_append_text(&topic, TEXT(SUBSCRIPTIONS_PATH));
    buffer_append_text(&topic, text_skip(member->subject, 1));
    subscription_append_json(&data, config, member, change->has_joined);
    /* Every node must come to the same key, so the hash keys are fixed. */
    char key[64];
    (void)snprintf(key, sizeof key, "subscription-end:%016" PRIx64 "%016" PRIx64,
                   hash_text(&(struct hash_key){{0, 0}}, member->subject),
                   hash_text(&(struct hash_key){{0, 1}}, member->subject));
    const struct publication update = {
        .topics = (struct text[]){buffer_text(&topic)},
        .topic_count = 1,
        .data = buffer_text(&data),
        .event = subscription_version(member) == MERCURE_1 ? TEXT("mercure") : TEXT_ABSENT,
        .key = config->redis.url && !change->has_joined ? text_from(key) : TEXT_ABSENT,
        .update.is_private = true,
    };
    const struct completion completion = {.done = on_published};
    if (topic.failed || data.failed)
        completion_fail(completion, &(struct error){ERROR_UNAVAILABLE, "out of memory"});
    else
        publisher->publish(publisher->context, &update, completion);
    buffer_free(&topic);
    buffer_free(&data);
}
