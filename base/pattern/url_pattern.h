/* Compiles a WHATWG URL pattern into an automaton for canonical URLs; see canonical_url.h. Regular
 * expressions in parentheses are refused. */
#pragma once

#include "base/pattern/automaton.h"

/* Adds the pattern to `program`, and counts its names, asterisks and modified groups. `base` is a
 * canonical URL. Returns NULL, or what is wrong with the pattern. */
const char *url_pattern_compile(struct text pattern, struct text base, struct buffer *program,
                                size_t *variables);
