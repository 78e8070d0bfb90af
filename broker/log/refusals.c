/* The texts of the refusals. */
#include "broker/log/refusals.h"

void refusal_key_conflict(struct error *error)
{
    error_set(error, ERROR_KEY_CONFLICT,
              "key: it was used in the last ten minutes for an event with other content");
}

void refusal_topic_finished(struct text topic, struct error *error)
{
    /* Shorten a long topic so that the end of the message fits, without cutting a UTF-8
     * character. */
    size_t length = min_u64(topic.length, 300);
    while (length < topic.length && (topic.bytes[length] & 0xc0) == 0x80)
        length--;
    error_set(error, ERROR_TOPIC_FINISHED, "topic \"%.*s%s\" is finished", (int)length, topic.bytes,
              length < topic.length ? "..." : "");
}
