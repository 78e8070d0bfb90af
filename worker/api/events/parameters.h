/* Reads a form-encoded query as a subscriber's or a publisher's parameters. Unknown parameters are
 * ignored, however they are spelled. Failures are bad_request, and never repeat a token. */
#pragma once

#include "base/model/publication.h"
#include "worker/history/subscribe_options.h"

/* What results borrow from, besides the query itself, until the next call. */
struct query_space {
    struct text topics[SELECTORS_MAX];
    struct buffer decoded; /* grows to the longest query that had escapes; its owner frees it */
};

/* `token` receives that parameter, or an absent text. Repeated selectors count once. */
bool query_read_subscribe_options(struct query_space *space, struct text query,
                                  size_t max_selectors, struct subscribe_options *out,
                                  struct text *token, struct error *error);

/* The result has empty data and no key, and is left for publication_check to judge. */
bool query_read_publication(struct query_space *space, struct text query, struct publication *out,
                            struct text *token, struct error *error);
