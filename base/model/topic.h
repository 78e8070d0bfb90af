/* Topics, and the selectors that pick them: a topic, a prefix wildcard, or a lone star. */
#pragma once

#include "base/util/text.h"

#define TOPIC_MAX_BYTES 1024
/* A selector is at most a topic's length and a star. */
#define SELECTOR_MAX_BYTES (TOPIC_MAX_BYTES + 1)
/* The highest value of limits.selectors. */
#define SELECTORS_MAX 1000

/* NULL if it is valid; otherwise what is wrong, as in "is empty". */
const char *topic_error(struct text topic);
const char *selector_error(struct text selector);

bool selector_is_wildcard(struct text selector);

/* True if `selector` picks every topic that `other`, a topic or a selector, picks. */
bool selector_covers(struct text selector, struct text other);
