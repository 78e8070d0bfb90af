/* The `presence` command. */
#pragma once

#include "admin/protocol/reply_queue.h"
#include "admin/protocol/request.h"

struct admin;

/* Finishes the reply at once, or else returns false and sets the request's error. */
bool list_members(struct admin *admin, struct admin_request *request, struct reply *reply);
