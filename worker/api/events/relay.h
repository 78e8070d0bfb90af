/* POST /events with `split`: publishes each event of the body as it arrives. */
#pragma once

#include "worker/api/events/parameters.h"
#include "worker/http/handler.h"

/* Takes over, in `head`, an exchange that has passed events_check_publish. It borrows nothing. */
void relay_begin(struct exchange *exchange, const struct request *request,
                 const struct events_query *query, const struct publication *publication);
