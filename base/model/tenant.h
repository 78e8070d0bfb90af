/* Tenants. The configuration gives a pattern that consists of a prefix, "{tenant}", a slash and a
 * star. A topic or selector belongs to the tenant whose name fills the placeholder. */
#pragma once

#include "base/util/text.h"

/* Returns NULL if the pattern is valid, or else what is wrong with it. */
const char *tenant_pattern_error(struct text pattern);
/* The part of a valid pattern before the placeholder. */
struct text tenant_pattern_prefix(struct text pattern);

/* The name of the tenant that owns all of a topic or selector, or an absent text if none does. */
struct text tenant_of(struct text prefix, struct text selector);
/* The tenant of the first of `topics`, which are joined by LF, that has one. */
struct text tenant_of_first(struct text prefix, struct text topics);
