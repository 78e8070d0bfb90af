/* Writes admin requests as JSON lines, and turns their replies into output and an exit status. */
#include "admin/ssectl/client/request.h"

void call_begin(struct buffer *out, const char *command)
{
    buffer_printf(out, "{\"cmd\":\"%s\"", command);
}

void call_add_text(struct buffer *out, const char *field, struct text value)
{
    buffer_printf(out, ",\"%s\":", field);
    buffer_append_json(out, value);
}

static void add_list(struct buffer *out, const struct invocation *invocation,
                     const struct parameter *parameter)
{
    buffer_printf(out, ",\"%s\":", parameter->field);
    const char *separator = "[", *value;
    for (size_t at = 0; (value = invocation_next(invocation, parameter->name, &at));) {
        buffer_append(out, separator, 1);
        buffer_append_json(out, text_from(value));
        separator = ",";
    }
    buffer_append(out, "]", 1);
}

void call_add_arguments(struct buffer *out, const struct invocation *invocation, const char *except)
{
    for (const struct parameter *const *each = invocation->command->parameters; *each; each++) {
        const struct parameter *parameter = *each;
        const char *value = invocation_value(invocation, parameter->name);
        if (!value || !parameter->field || (except && strcmp(parameter->field, except) == 0))
            continue;
        if (parameter->repeats) {
            add_list(out, invocation, parameter);
        } else if (parameter->type == PARAMETER_NUMBER) {
            buffer_printf(out, ",\"%s\":", parameter->field);
            buffer_append_decimal(out, invocation_number(invocation, parameter->name, 0));
        } else {
            call_add_text(out, parameter->field, text_from(value));
        }
    }
}

void call_end(struct buffer *out)
{
    buffer_append_text(out, TEXT("}\n"));
}

enum status call_await(struct connection *connection, bool print_raw, json_t **reply)
{
    struct text line;
    *reply = NULL;
    if (!connection_receive(connection, &line))
        return connection_complain(connection);
    json_t *parsed = reply_parse(line);
    if (!json_object_get(parsed, "ok")) {
        complain("%s does not answer like a broker's admin socket", connection->path);
        json_decref(parsed);
        return STATUS_UNREACHABLE;
    }
    if (print_raw)
        print_line(line);
    if (reply_is(parsed, "ok")) {
        *reply = parsed;
        return STATUS_DONE;
    }
    complain("%s (%s)", reply_string(parsed, "error.message"), reply_string(parsed, "error.code"));
    json_decref(parsed);
    return STATUS_REFUSED;
}

enum status call_finish(struct connection *connection, const struct invocation *invocation,
                        reply_printer *print)
{
    json_t *reply;
    enum status status = call_await(connection, invocation->json, &reply);
    if (status != STATUS_DONE)
        return status;
    struct canvas canvas = canvas_for_output();
    status = print(&canvas, reply);
    if (invocation->json)
        buffer_clear(&canvas.bytes);
    canvas_print(&canvas);
    json_decref(reply);
    return status;
}

enum status call_once(const struct invocation *invocation, reply_printer *print)
{
    struct connection connection;
    enum status status;
    if (connection_open(&connection, invocation)) {
        call_begin(&connection.output, invocation->command->name);
        call_add_arguments(&connection.output, invocation, NULL);
        call_end(&connection.output);
        status = call_finish(&connection, invocation, print);
    } else {
        status = connection_complain(&connection);
    }
    connection_close(&connection);
    return status;
}
