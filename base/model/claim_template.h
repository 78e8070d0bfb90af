/* Templates that turn a token's claims into grants and a subject, such as "org/{org_id}/inbox".
 *
 * A placeholder names a claim. The whole name is tried first, and then the name is split at dots to
 * reach the members of an object. A usable value is a string or an integer. */
#pragma once

#include "base/util/buffer.h"

#include <jansson.h>

#define TEMPLATE_MAX_PLACEHOLDERS 8

/* These return NULL, or what is wrong with the template. The functions below take only templates
 * that have passed. */
const char *grant_template_error(struct text template);
const char *subject_template_error(struct text template);

/* Why a template gave nothing, or less than it might have. */
struct template_problem {
    struct text claim; /* points into the template */
    const char *cause; /* such as "is missing"; NULL if there was no problem */
};

/* Appends each grant, followed by an LF. An array gives a grant for each element, and several
 * arrays give every combination. A value that is empty or holds "/" or "*" is left out, so no value
 * can change which part of a selector is a wildcard or how many levels it has.
 *
 * Each combination takes one from *budget, and expansion stops when that is 0. */
struct template_problem grant_template_expand(struct text template, const json_t *claims,
                                              size_t *budget, struct buffer *out);

/* Appends the subject. Its values may hold any character, but may not be arrays. */
struct template_problem subject_template_expand(struct text template, const json_t *claims,
                                                struct buffer *out);
