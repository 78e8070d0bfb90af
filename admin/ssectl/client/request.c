/* Writes admin requests as JSON lines, and turns their replies into output and an exit status. */
#include "admin/ssectl/client/request.h"

void request_begin(struct buffer *out, const char *command)
{
    buffer_printf(out, "{\"cmd\":\"%s\"", command);
}

void request_add_text(struct buffer *out, const char *field, struct text value)
{
    buffer_printf(out, ",\"%s\":", field);
    buffer_append_json(out, value);
}

static void add_list(struct buffer *out, const struct command_line *command_line,
                     const struct parameter *parameter)
{
    buffer_printf(out, ",\"%s\":", parameter->field);
    const char *separator = "[", *value;
    for (size_t at = 0; (value = argument_next(command_line, parameter->name, &at));) {
        buffer_append(out, separator, 1);
        buffer_append_json(out, text_from(value));
        separator = ",";
    }
    buffer_append(out, "]", 1);
}

static bool is_among(const char *name, uint32_t fields)
{
    for (enum request_field field = 0; field < FIELD_COUNT; field++)
        if ((fields & 1u << field) && text_equals(request_field_names[field], text_from(name)))
            return true;
    return false;
}

void request_add_arguments(struct buffer *out, const struct command_line *command_line,
                           uint32_t except)
{
    for (const struct parameter *const *each = command_line->command->parameters; *each; each++) {
        const struct parameter *parameter = *each;
        const char *value = argument_value(command_line, parameter->name);
        if (!value || !parameter->field || is_among(parameter->field, except))
            continue;
        if (parameter->repeats) {
            add_list(out, command_line, parameter);
        } else if (parameter->type == PARAMETER_FLAG) {
            buffer_printf(out, ",\"%s\":true", parameter->field);
        } else if (parameter->type == PARAMETER_NUMBER) {
            buffer_printf(out, ",\"%s\":", parameter->field);
            buffer_append_decimal(out, argument_number(command_line, parameter->name, 0));
        } else {
            request_add_text(out, parameter->field, text_from(value));
        }
    }
}

void request_end(struct buffer *out)
{
    buffer_append_text(out, TEXT("}\n"));
}

/* The warnings of `health` are not about the request, and are printed as its output. */
static void print_warnings(json_t *reply)
{
    json_t *warnings =
        json_object_get(reply, "healthy") ? NULL : json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *sentence = json_string_value(json_array_get(warnings, i));
        if (sentence)
            print_error("warning: %s", sentence);
    }
}

enum status request_await_reply(struct admin_socket *admin, bool print_raw, json_t **reply)
{
    struct text line;
    *reply = NULL;
    if (!admin_socket_receive(admin, &line))
        return admin_socket_print_error(admin);
    json_t *parsed = reply_parse(line);
    if (!json_object_get(parsed, "ok")) {
        print_error("%s does not answer like a broker's admin socket", admin->path);
        json_decref(parsed);
        return STATUS_UNREACHABLE;
    }
    if (print_raw)
        print_line(line);
    if (reply_is_true(parsed, "ok")) {
        print_warnings(parsed);
        *reply = parsed;
        return STATUS_DONE;
    }
    print_error("%s (%s)", reply_string(parsed, "error.message"),
                reply_string(parsed, "error.code"));
    json_decref(parsed);
    return STATUS_REFUSED;
}

enum status request_print_reply(struct admin_socket *admin, const struct command_line *command_line,
                                reply_printer *print)
{
    json_t *reply;
    enum status status = request_await_reply(admin, command_line->json, &reply);
    if (status != STATUS_DONE)
        return status;
    struct canvas canvas = canvas_for_output();
    status = print(&canvas, reply);
    if (command_line->json)
        buffer_clear(&canvas.bytes);
    canvas_print(&canvas);
    json_decref(reply);
    return status;
}

enum status request_run(const struct command_line *command_line, reply_printer *print)
{
    struct admin_socket admin;
    enum status status;
    if (admin_socket_open(&admin, command_line)) {
        request_begin(&admin.output, command_line->command->name);
        request_add_arguments(&admin.output, command_line, 0);
        request_end(&admin.output);
        status = request_print_reply(&admin, command_line, print);
    } else {
        status = admin_socket_print_error(&admin);
    }
    admin_socket_close(&admin);
    return status;
}
