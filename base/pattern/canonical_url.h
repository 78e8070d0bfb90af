/* Parses URLs as the WHATWG URL standard does, for matching them against URL patterns.
 *
 * A canonical URL here is its eight components in order, with an LF between them and without their
 * delimiters. Hosts are only decoded and put in lower case: international names are not converted
 * to Punycode, and IP addresses are not rewritten. A file URL is parsed like an http URL whose host
 * may be empty. */
#pragma once

#include "base/util/buffer.h"

enum url_component {
    URL_PROTOCOL,
    URL_USERNAME,
    URL_PASSWORD,
    URL_HOSTNAME,
    URL_PORT,
    URL_PATHNAME,
    URL_SEARCH,
    URL_HASH,
    URL_COMPONENTS,
};

/* Appends the canonical form of `url`. `base` is a canonical http or https URL, or absent. Returns
 * false if the URL cannot be parsed, or if memory runs out. */
bool canonical_url_append(struct buffer *out, struct text url, struct text base);

void canonical_url_split(struct text canonical, struct text components[URL_COMPONENTS]);

/* The schemes that the standard calls special, each with its default port. NULL ends the list. */
extern const struct special_scheme {
    const char *name, *port;
} special_schemes[];
/* NULL for any other scheme. */
const struct special_scheme *special_scheme_find(struct text scheme);

/* Appends a part of a component in canonical form. A path is taken to have no segments.
 * Returns false if the component cannot hold the text. */
bool canonical_url_append_part(struct buffer *out, enum url_component component, struct text text,
                               bool is_special);
/* Appends the segments of a path that are given without their first slash, and resolves dot
 * segments. The path's earlier segments are in `out`, from `start` on. */
void canonical_url_append_segments(struct buffer *out, size_t start, struct text segments,
                                   bool is_special);

/* Appends the text with every byte percent-encoded but for letters, digits and "-._~". */
void percent_encode(struct buffer *out, struct text text);
/* Appends the text with its valid percent escapes decoded. */
void percent_decode(struct buffer *out, struct text text);
