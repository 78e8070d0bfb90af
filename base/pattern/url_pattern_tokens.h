/* The tokens of a URL pattern, and the cutting of a whole pattern into the patterns of its
 * components. Both follow the WHATWG URL Pattern standard. */
#pragma once

#include "base/pattern/canonical_url.h"

enum token_type {
    TOKEN_END,
    TOKEN_CHARACTER,
    TOKEN_ESCAPED,
    TOKEN_INVALID, /* a colon with no name, or a final backslash */
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_NAME,
    TOKEN_REGEXP, /* only its opening parenthesis, since it is refused */
    TOKEN_ASTERISK,
    TOKEN_MODIFIER, /* "?" or "+" */
};

struct pattern_token {
    enum token_type type;
    struct text value; /* a name without its colon, or one byte without its backslash */
    size_t length;     /* in the pattern */
};

/* The token at the start of the text. */
struct pattern_token pattern_token_read(struct text text);

/* True if this pattern for the protocol matches a special scheme, such as https. */
typedef bool protocol_test(struct text pattern);

/* A component that the pattern leaves out is absent in `out`. */
void url_pattern_cut(struct text pattern, protocol_test *is_special,
                     struct text out[URL_COMPONENTS]);
