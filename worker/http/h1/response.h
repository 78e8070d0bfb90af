/* Writes a response in the syntax of HTTP/1. */
#pragma once

#include "worker/http/response.h"

/* How a response is framed, which depends on its request. */
struct h1_framing {
    bool is_http10;
    bool keep_alive;
    bool head_only; /* the request was HEAD */
    bool streams;   /* this is the head of a stream, whose length is not known */
};

void h1_response_append(const struct response *response, struct h1_framing framing,
                        struct buffer *out);
