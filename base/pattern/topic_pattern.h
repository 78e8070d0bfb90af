/* A topic pattern selects topics in ways that a selector cannot: it is a URI template, a URL
 * pattern, or a plain text that must not be taken for a wildcard.
 *
 * A pattern is immutable, and counts its references. It is used by one thread only. */
#pragma once

#include "base/util/error.h"

#define PATTERN_MAX_BYTES 4096
#define PATTERN_MAX_VARIABLES 32

enum pattern_syntax {
    PATTERN_EXACT,
    PATTERN_URI_TEMPLATE, /* it also matches its own text, and only that if it is not valid */
    PATTERN_URL,
};

struct topic_pattern {
    uint32_t references;
    uint32_t cost; /* of one match, roughly: one more than the number of its variables */
    enum pattern_syntax syntax;
    struct text source;
    struct text base;     /* the canonical base URL of PATTERN_URL; otherwise empty */
    struct text identity; /* equal for two patterns exactly if the three fields above are */
    struct text selector; /* a wildcard that covers every topic that matches */
    struct text program;  /* see automaton.h */
    char storage[];
};

/* `source` must be printable, and not empty. Fails with unavailable if memory runs out, and with
 * bad_request and a phrase such as "uses a name twice" if the pattern is refused. */
struct topic_pattern *topic_pattern_new(enum pattern_syntax syntax, struct text source,
                                        struct text base, struct error *error);
struct topic_pattern *topic_pattern_retain(struct topic_pattern *pattern);
/* Does nothing for NULL. */
void topic_pattern_release(struct topic_pattern *pattern);

/* Room for the form of any topic. */
struct topic_form {
    char bytes[20 << 10];
};

/* The text that patterns with this base compare: the topic itself, or its canonical URL, which is
 * written to `space`. It is absent if the topic is no URL. */
struct text topic_pattern_form(struct text base, struct text topic, struct topic_form *space);
bool topic_pattern_matches_form(const struct topic_pattern *pattern, struct text form);
bool topic_pattern_matches(const struct topic_pattern *pattern, struct text topic);
