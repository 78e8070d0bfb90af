/* The entry point of `ssectl publish --lines` and `--sse`, which publish.c calls. */
#pragma once

#include "admin/ssectl/client/request.h"

enum status publish_lines(struct admin_socket *admin, const struct command_line *command_line);
