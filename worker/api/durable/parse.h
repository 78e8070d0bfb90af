/* Reads the requests of the Durable Streams protocol. It does no I/O, and looks at no stream. Each
 * function that returns false has set the error. */
#pragma once

#include "base/config/config.h"
#include "base/model/durable/request.h"
#include "worker/http/form.h"
#include "worker/http/request.h"

/* The `match` of the protocol's handlers. */
bool durable_match_path(const struct config *config, struct text path);

/* What any request may have in its URL. Its texts borrow from it and from the request. */
struct durable_target {
    struct text name;
    struct text token, offset, live, cursor; /* parameters; absent if not given */
    struct form form;
    char name_bytes[DURABLE_NAME_MAX_BYTES];
};

/* Call form_free on out->form in either case. */
bool durable_parse_target(const struct config *config, const struct request *request,
                          struct durable_target *out, struct error *error);

/* For PUT, POST and DELETE. `source_bytes` holds the name of a fork's source. */
bool durable_parse_write(const struct config *config, const struct request *request,
                         struct durable_request *out, char source_bytes[DURABLE_NAME_MAX_BYTES],
                         struct error *error);

enum durable_mode {
    MODE_HEAD,
    MODE_PLAIN,
    MODE_LONG_POLL,
    MODE_SSE,
};

struct durable_read {
    enum durable_mode mode;
    bool is_now;                  /* start at the tail */
    struct durable_offset offset; /* otherwise start here; all zeros is the stream's start */
    bool is_reconnection;         /* the offset is an EventSource's Last-Event-ID */
    uint64_t cursor;              /* 0 if it is absent, or is not one of ours */
};

/* For GET and HEAD. */
bool durable_parse_read(const struct request *request, const struct durable_target *target,
                        struct durable_read *out, struct error *error);
