/* Topics and selectors. A selector is an exact topic, a prefix that ends in a slash and a star, or
 * a star alone, which matches every topic. */
#pragma once

#include "base/util/text.h"

/* The longest topic that the history holds. Only the Mercure hub takes topics that long. */
#define TOPIC_MAX_BYTES 4096
/* The longest topic that /events, the commands and the configuration take. */
#define NATIVE_TOPIC_MAX_BYTES 1024
/* The longest selector is the longest topic followed by a star. */
#define SELECTOR_MAX_BYTES (TOPIC_MAX_BYTES + 1)
/* The highest value of limits.selectors. */
#define SELECTORS_MAX 1000
/* In the topic index, wildcards have rows and positions down to this many slashes. A deeper
 * wildcard is served by its ancestor at this depth, and has a row only for its own deletion. */
#define TOPIC_PREFIX_DEPTH 8

/* These return NULL if the text is valid, or else what is wrong, such as "is empty". */
const char *topic_error(struct text topic);
const char *selector_error(struct text selector);
/* As topic_error, but with the limit TOPIC_MAX_BYTES. */
const char *stored_topic_error(struct text topic);

/* For a valid topic or selector that is probably a mistake, returns why; otherwise NULL. */
const char *selector_warning(struct text selector);

bool selector_is_wildcard(struct text selector);

/* True if `selector` matches every topic that `other` matches. `other` is a topic or a selector. */
bool selector_covers(struct text selector, struct text other);
/* True if any of `selectors`, which are separated by LF, covers `other`. */
bool any_selector_covers(struct text selectors, struct text other);
