/* A nondeterministic automaton over bytes, which says whether a whole text matches. It follows all
 * paths at once and never backtracks, so a match takes at most one step for each pair of an
 * instruction and a byte.
 *
 * A program is built in a buffer, whose `failed` flag also says that the program grew too long. */
#pragma once

#include "base/util/buffer.h"

#define AUTOMATON_MAX_INSTRUCTIONS 16384

/* The sets of bytes that one instruction can accept. None of them has an LF. */
enum byte_set {
    BYTES_ANY,
    BYTES_NOT_SLASH,
    BYTES_NOT_DOT,
    BYTES_HEX,
    BYTES_UNRESERVED, /* letters, digits, "-._~" and the comma */
    BYTES_NAMED,      /* the same, and "=" */
    BYTES_RESERVED,   /* all that a URI may hold, except "%" */
};

void automaton_add_literal(struct buffer *program, struct text literal);
void automaton_add_set(struct buffer *program, enum byte_set set);

/* The instructions between automaton_open and one of the other two form a group. */
size_t automaton_open(struct buffer *program);
void automaton_close_optional(struct buffer *program, size_t group);
/* The group matches any number of times, including none. */
void automaton_close_repeated(struct buffer *program, size_t group);

/* Adds any number of bytes of the set. */
void automaton_add_run(struct buffer *program, enum byte_set set);

/* The bytes with which every matching text starts, appended to `out`. */
void automaton_append_prefix(struct text program, struct buffer *out);
/* Appends the bytes that every matching text has, in order, with a NUL for whatever may vary. */
void automaton_append_outline(struct text program, struct buffer *out);

bool automaton_matches(struct text program, struct text text);
