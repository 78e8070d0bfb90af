/* Compiles an RFC 6570 URI template into an automaton for the texts that it could expand to.
 * Variables' names and lengths are not compared. */
#pragma once

#include "base/pattern/automaton.h"

/* Adds the template to `program`, and counts its variables. Returns false if it is not valid. */
bool uri_template_compile(struct text template, struct buffer *program, size_t *variables);
