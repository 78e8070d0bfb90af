/* ssectl publish for a single event, and ssectl finish. publish_lines.c handles --lines and --sse.
 */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/commands/publish_lines.h"
#include "base/config/config.h"
#include "base/os/file.h"

#include <errno.h>
#include <unistd.h>

static enum status print_id(struct canvas *canvas, const json_t *reply)
{
    canvas_line(canvas, STYLE_PLAIN, "%s", reply_string(reply, "id"));
    return STATUS_DONE;
}

enum status run_finish(const struct command_line *command_line)
{
    return request_run(command_line, print_id);
}

/* Reads all of standard input. Returns NULL, or the reason why it cannot be an event's data. */
static const char *read_input(struct line_reader *input)
{
    if (isatty(STDIN_FILENO))
        print_error("reading the data from the terminal; end it with Ctrl-D");
    for (ssize_t count = 1; count != 0;) {
        struct pollfd ready = {.fd = STDIN_FILENO, .events = POLLIN};
        count =
            poll_retrying(&ready, 1, UINT64_MAX) < 0 ? -1 : line_reader_read(input, STDIN_FILENO);
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            return strerror(errno);
        if (input->bytes.length > CONFIG_MAX_EVENT_BYTES)
            return "too large for an event; --lines makes an event of each line";
    }
    struct text data = buffer_text(&input->bytes);
    if (text_is_utf8(data))
        return NULL;
    return file_is_utf16(data) ? "it is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8"
                               : "it is not UTF-8; convert text with iconv, other data with base64";
}

static enum status publish_data(struct admin_socket *admin, const struct command_line *command_line,
                                struct text data)
{
    struct buffer *out = &admin->output;
    request_begin(out, "publish");
    request_add_arguments(out, command_line, FIELD_BIT(DATA));
    request_add_text(out, "data", data);
    request_end(out);

    enum status status = request_print_reply(admin, command_line, print_id);
    if (status == STATUS_UNREACHABLE)
        print_error("the event may or may not be published; --key makes it safe to try again");
    return status;
}

static enum status publish_input(struct admin_socket *admin,
                                 const struct command_line *command_line)
{
    struct line_reader input = {0};
    enum status status = STATUS_REFUSED;
    const char *error_text = read_input(&input);
    if (error_text)
        print_error("standard input: %s", error_text);
    else
        status = publish_data(admin, command_line, buffer_text(&input.bytes));
    buffer_free(&input.bytes);
    return status;
}

enum status run_publish(const struct command_line *command_line)
{
    const char *data = argument_value(command_line, "data");
    bool by_line = argument_value(command_line, "lines") != NULL;
    bool by_event = argument_value(command_line, "sse") != NULL;
    const char *until = argument_value(command_line, "until");
    if (by_event && (data || by_line))
        return usage_error(command_line,
                           "--sse reads standard input, and takes no DATA or --lines");
    if (until && (!by_event || !until[0]))
        return usage_error(command_line, "--until needs --sse, and the last event's name or data");
    if (data && by_line)
        return usage_error(command_line, "--lines reads standard input, and takes no DATA");

    struct admin_socket admin;
    enum status status;
    if (!admin_socket_open(&admin, command_line))
        status = admin_socket_print_error(&admin);
    else if (by_line || by_event)
        status = publish_lines(&admin, command_line);
    else if (data)
        status = publish_data(&admin, command_line, text_from(data));
    else
        status = publish_input(&admin, command_line);
    admin_socket_close(&admin);
    return status;
}
