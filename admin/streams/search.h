/* The `search` field of the listings: a piece of text that a row must contain. The case of ASCII
 * letters is ignored. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/stream_info.h"

#define SEARCH_MAX_BYTES 256

/* All zeros matches everything. */
struct search {
    size_t length;
    char bytes[SEARCH_MAX_BYTES];
};

bool search_read(struct search *search, struct admin_request *request);
bool search_matches(const struct search *search, struct text text);
/* Looks in the stream's subject, selectors, peer and id. */
bool search_matches_stream(const struct search *search, const struct stream_info *info);
