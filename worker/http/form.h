/* Reads the names and values of form-encoded text, such as a URL's query. */
#pragma once

#include "base/util/buffer.h"

struct form {
    struct text rest;      /* the fields that have not been read */
    struct buffer decoded; /* holds the names and values that had escapes */
};

struct form_field {
    struct text name;
    struct text value; /* empty if the field has no equals sign */
    bool bad_escape;   /* the value has an invalid percent escape, and was left encoded */
};

/* Borrows `encoded`. Returns false if memory runs out. Call form_free in either case. */
bool form_start(struct form *form, struct text encoded);

/* Reads the next field, and returns false at the end. A field whose name has an invalid escape is
 * skipped. The texts stay valid until form_free. */
bool form_next(struct form *form, struct form_field *out);

void form_free(struct form *form);
