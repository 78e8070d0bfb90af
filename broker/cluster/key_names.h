/* The names of a cluster's keys in Redis. Each is redis.stream plus a suffix, so they all share its
 * hash tag. docs/reference/redis.md says what they hold. */
#pragma once

#include "base/util/buffer.h"

/* scripts/append.lua takes the keys before KEY_ERASER, in this order. The timers and the deadlines
 * are each in the order of enum topic_timer. */
#define KEY_NAMES(X)              \
    X(STREAM, "")                 \
    X(META, ":meta")              \
    X(EPOCHS, ":epochs")          \
    X(NODE, ":node:")             \
    X(SIZES, ":sizes")            \
    X(NOTES, ":notes")            \
    X(FINISH_TIMERS, ":waits")    \
    X(TTL_TIMERS, ":ttls")        \
    X(FINISH_DEADLINES, ":due")   \
    X(TTL_DEADLINES, ":ttls-due") \
    X(REVOCATIONS, ":revoked")    \
    X(ERASER, ":eraser")          \
    X(END_PREFIX, ":end:")        \
    X(IDEMPOTENCY_PREFIX, ":key:")

enum key_name {
#define X(symbol, suffix) KEY_##symbol,
    KEY_NAMES(X)
#undef X
    KEY_NAME_COUNT,
    APPEND_SCRIPT_KEYS = KEY_ERASER,
};

struct key_names {
    struct buffer names[KEY_NAME_COUNT];
};

/* Returns false if out of memory. Free the names in either case. */
bool key_names_init(struct key_names *keys, const char *stream, uint64_t node_id);
void key_names_free(struct key_names *keys);

static inline struct text key_name(const struct key_names *keys, unsigned name)
{
    return buffer_text(&keys->names[name]);
}
