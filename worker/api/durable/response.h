/* The parts that the responses of the Durable Streams protocol share. */
#pragma once

#include "base/model/durable/state.h"
#include "worker/http/handler.h"

/* A response, with room for the values of its headers. Do not copy it. */
struct durable_response {
    struct response http;
    size_t used;
    char values[DURABLE_OFFSET_BYTES + 4 * DECIMAL_BYTES];
};

void durable_response_start(struct durable_response *out, int status,
                            const struct exchange *exchange);
/* `token` is the one that was refused, if any. */
void durable_response_refuse(struct durable_response *out, const struct error *error,
                             struct text token, const struct exchange *exchange);

/* A response has room for one offset and four numbers. */
void durable_response_add_offset(struct durable_response *response, struct durable_offset offset);
void durable_response_add_number(struct durable_response *response, struct text name,
                                 uint64_t number);
/* Adds the header, with the value "true", only if the flag is set. */
void durable_response_add_flag(struct durable_response *response, struct text name, bool is_set);

/* Answers with a refusal that has no further headers. */
void durable_refuse(struct exchange *exchange, const struct error *error, struct text token);

/* The cursor for a live response. It only makes a client's next URL differ from its last, so that a
 * cache cannot serve the same answer for ever. `requested` is the request's, or 0. */
uint64_t durable_next_cursor(uint64_t requested);
