/* What publishing one event and publishing lines share. */
#pragma once

#include "admin/ssectl/client/request.h"

enum status publish_lines(struct connection *connection, const struct invocation *invocation);
