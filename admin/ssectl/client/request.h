/* Builds an admin request from the command line, and turns the reply into an exit status. */
#pragma once

#include "admin/ssectl/client/admin_socket.h"
#include "admin/ssectl/output/reply.h"
#include "base/commands/fields.h"

/* To queue a request, call request_begin, add any number of fields, and call request_end. */
void request_begin(struct buffer *out, const char *command);
void request_add_text(struct buffer *out, const char *field, struct text value);
/* Adds each given argument whose parameter has a `field`. Skips the fields whose FIELD_BIT is
 * in `except`. */
void request_add_arguments(struct buffer *out, const struct command_line *command_line,
                           uint32_t except);
void request_end(struct buffer *out);

/* Waits for the next reply, and prints it unchanged if `print_raw` is set. On STATUS_DONE the
 * caller must release *reply. On any other status the failure has already been printed. */
enum status request_await_reply(struct admin_socket *admin, bool print_raw, json_t **reply);

/* Formats a successful reply and returns the command's exit status. With --json it is still called
 * for the status, but its text is discarded. */
typedef enum status reply_printer(struct canvas *canvas, const json_t *reply);

/* Waits for the next reply and prints it with `print`. */
enum status request_print_reply(struct admin_socket *admin, const struct command_line *command_line,
                                reply_printer *print);
/* Runs a command that makes a single request: connects, sends, prints the reply and disconnects. */
enum status request_run(const struct command_line *command_line, reply_printer *print);
