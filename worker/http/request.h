/* A request's head, in the same form for HTTP/1 and HTTP/2. It borrows all of its texts. */
#pragma once

#include "base/util/error.h"
#include "base/util/text.h"

#define REQUEST_MAX_REPEATS 8

/* A head that is over limits.header_bytes is skipped, so that its refusal can carry CORS headers
 * and an HTTP/2 connection can go on. If it is over by this much, the rest is not read. */
#define REQUEST_HEAD_SLACK_BYTES ((size_t)256 << 10)

/* A header that may come several times. */
struct repeated_header {
    struct text values[REQUEST_MAX_REPEATS];
    size_t count;
};

struct request {
    struct text method;
    struct text target; /* as it was sent */
    struct text path;  /* still percent-encoded; absent if the target is neither a path nor a URL */
    struct text query; /* still percent-encoded; absent if there is no question mark */
    /* Every header, as lines of "name: value" that end in CR LF. See request_header. */
    struct text header_lines;

    /* These headers are picked out as the head is parsed, and are checked for repeats. */
    struct text authorization, origin, idempotency_key;
    struct text preflight_method, preflight_headers;
    struct repeated_header cookies, forwarded_for, last_event_ids;
};

/* A copy for a request that waits. It leaves out the fields that are not in use, which take several
 * times as much as a usual request's text. Free it with free(). Returns NULL if memory runs out. */
struct packed_request *request_pack(const struct request *request);
/* The result borrows from `packed`. */
void request_unpack(const struct packed_request *packed, struct request *out);

/* Sets `target`, `path` and `query`. */
void request_set_target(struct request *request, struct text target);

/* The value of the first header with this name, in any case; absent if there is none. HTTP/2's
 * :authority is found as Host. For cookies, use request_cookies. */
struct text request_header(const struct request *request, struct text name);

/* Walks the comma-separated elements of every header with one name, such as Accept. */
struct header_list {
    struct text name;
    struct text lines, elements; /* those that have not been read */
};

struct header_list request_list(const struct request *request, struct text name);
/* Reads the next element, without its parameters: "text/html" for "text/html;q=0.9". */
bool header_list_next(struct header_list *list, struct text *element);

/* True if If-None-Match lists this tag, weak or not. */
bool request_has_etag(const struct request *request, struct text etag);

/* Sets the error for a head that is over `limit`: 414 if the request line alone is, or else 431.
 * Returns false. */
bool request_refuse_size(struct error *error, bool line_is_over, uint64_t limit);

/* Stores the header if it has a field above, whatever the case of its name. Fails if a header that
 * must be single is repeated, or if another is repeated too often. HTTP/2 sends each cookie as a
 * header of its own, so join those first. */
bool request_add_header(struct request *request, struct text name, struct text value,
                        struct error *error);

/* True for a token of HTTP's grammar, as methods and header names are. */
bool request_is_token(struct text text);

/* Gives the values of the first `most` cookies with this name, without their quotes, and returns
 * how many it gave. */
size_t request_cookies(const struct request *request, struct text name, struct text *values,
                       size_t most);

/* What follows "Bearer" in Authorization; absent for no header or another scheme. */
struct text request_bearer(const struct request *request);
