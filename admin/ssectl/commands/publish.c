/* ssectl publish for a single event, and ssectl finish. publish_lines.c handles --lines. */
#include "admin/ssectl/commands/publish.h"

#include "admin/ssectl/commands/commands.h"
#include "base/config/config.h"
#include "base/os/file.h"

#include <errno.h>
#include <unistd.h>

static enum status print_id(struct canvas *canvas, const json_t *reply)
{
    canvas_line(canvas, STYLE_PLAIN, "%s", reply_string(reply, "id"));
    return STATUS_DONE;
}

enum status run_finish(const struct invocation *invocation)
{
    return call_once(invocation, print_id);
}

/* Reads all of standard input. Returns NULL, or the reason why it cannot be an event's data. */
static const char *read_input(struct lines *input)
{
    if (isatty(STDIN_FILENO))
        complain("reading the data from the terminal; end it with Ctrl-D");
    for (ssize_t count = 1; count != 0;) {
        struct pollfd ready = {.fd = STDIN_FILENO, .events = POLLIN};
        count = poll_for(&ready, 1, UINT64_MAX) < 0 ? -1 : lines_read(input, STDIN_FILENO);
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

static enum status publish_data(struct connection *connection, const struct invocation *invocation,
                                struct text data)
{
    struct buffer *out = &connection->output;
    const char *key = invocation_value(invocation, "key");
    call_begin(out, "publish");
    call_add_arguments(out, invocation, NULL);
    if (key)
        call_add_text(out, "key", text_from(key));
    if (invocation_value(invocation, "final"))
        buffer_append_text(out, TEXT(",\"final\":true"));
    call_add_text(out, "data", data);
    call_end(out);

    enum status status = call_finish(connection, invocation, print_id);
    if (status == STATUS_UNREACHABLE)
        complain("the event may or may not be published; --key makes it safe to try again");
    return status;
}

static enum status publish_input(struct connection *connection, const struct invocation *invocation)
{
    struct lines input = {0};
    enum status status = STATUS_REFUSED;
    const char *fault = read_input(&input);
    if (fault)
        complain("standard input: %s", fault);
    else
        status = publish_data(connection, invocation, buffer_text(&input.bytes));
    buffer_free(&input.bytes);
    return status;
}

enum status run_publish(const struct invocation *invocation)
{
    const char *data = invocation_value(invocation, "data");
    bool by_line = invocation_value(invocation, "lines") != NULL;
    if (data && by_line)
        return invocation_refuse(invocation, "--lines reads standard input, and takes no DATA");

    struct connection connection;
    enum status status;
    if (!connection_open(&connection, invocation))
        status = connection_complain(&connection);
    else if (by_line)
        status = publish_lines(&connection, invocation);
    else if (data)
        status = publish_data(&connection, invocation, text_from(data));
    else
        status = publish_input(&connection, invocation);
    connection_close(&connection);
    return status;
}
