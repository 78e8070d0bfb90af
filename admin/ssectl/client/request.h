/* From a command line to an admin request, and from the reply to an exit status. */
#pragma once

#include "admin/ssectl/client/admin_socket.h"
#include "admin/ssectl/client/reply.h"

/* A request is queued in three steps: begin, any number of fields, end. */
void call_begin(struct buffer *out, const char *command);
void call_add_text(struct buffer *out, const char *field, struct text value);
/* Each argument that the table maps to a field, but for the field `except`, if not NULL. */
void call_add_arguments(struct buffer *out, const struct invocation *invocation,
                        const char *except);
void call_end(struct buffer *out);

/* Waits for the next reply, and with `print_raw` prints it. On STATUS_DONE the caller releases
 * *reply; otherwise the failure has been reported. */
enum status call_await(struct connection *connection, bool print_raw, json_t **reply);

/* Draws a successful reply. Its status is the command's, with --json too. */
typedef enum status reply_printer(struct canvas *canvas, const json_t *reply);

/* call_await, then the printer. */
enum status call_finish(struct connection *connection, const struct invocation *invocation,
                        reply_printer *print);
/* The whole of a command that makes one request. */
enum status call_once(const struct invocation *invocation, reply_printer *print);
