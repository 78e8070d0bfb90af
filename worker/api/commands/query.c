/* Converts a query to JSON by the types in the table of commands. A name or a value that does not
 * fit is passed on as a string, so that the master refuses it in the same words as on the socket.
 */
#include "worker/api/commands/query.h"

#define SHOWN_NAME_BYTES 64

static void append_value(struct buffer *out, const struct field_spec *spec, struct text value)
{
    bool is_flag = spec && spec->type == VALUE_FLAG;
    uint64_t number;
    if (is_flag && (text_equals(value, TEXT("1")) || text_equals(value, TEXT("true"))))
        buffer_append_text(out, TEXT("true"));
    else if (is_flag && (text_equals(value, TEXT("0")) || text_equals(value, TEXT("false"))))
        buffer_append_text(out, TEXT("false"));
    else if (spec && spec->type == VALUE_COUNT && text_to_u64(value, &number))
        buffer_append_decimal(out, number);
    else
        buffer_append_json(out, value);
}

static void append_name(struct buffer *out, struct text name)
{
    buffer_append(out, ",", out->length > 1);
    buffer_append_json(out, name);
    buffer_append(out, ":", 1);
}

/* `lists` collects, for each field, the values of a parameter that may be repeated. */
static bool add_field(struct api_query *query, const struct command_spec *command,
                      struct form_field field, struct buffer lists[FIELD_COUNT],
                      struct error *error)
{
    struct text shown = {field.name.bytes, min_u64(field.name.length, SHOWN_NAME_BYTES)};
    if (field.bad_escape || !text_is_utf8(field.value))
        return error_set(error, ERROR_BAD_REQUEST, "\"%.*s\" is not percent-encoded UTF-8",
                         TEXT_FORMAT(shown));
    if (text_equals(field.name, TEXT("token"))) {
        query->token = field.value;
        return true;
    }
    if (!command)
        return error_set(error, ERROR_BAD_REQUEST,
                         "a POST has its fields in the JSON body; move \"%.*s\" there",
                         TEXT_FORMAT(shown));
    const struct field_spec *spec = command_spec_field(command, field.name);
    if (spec && spec->type == VALUE_TEXTS) {
        buffer_append(&lists[spec->field], lists[spec->field].length ? "," : "[", 1);
        buffer_append_json(&lists[spec->field], field.value);
    } else {
        append_name(&query->json, field.name);
        append_value(&query->json, spec, field.value);
    }
    return true;
}

bool api_query_read(struct api_query *query, struct text encoded,
                    const struct command_spec *command, struct error *error)
{
    *query = (struct api_query){0};
    if (!form_start(&query->form, encoded))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    struct buffer *json = &query->json, lists[FIELD_COUNT] = {0};
    bool is_valid = true;
    buffer_append(json, "{", command != NULL);
    for (struct form_field field; is_valid && form_next(&query->form, &field);)
        is_valid = field.name.length == 0 || add_field(query, command, field, lists, error);
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (lists[i].length > 0) {
            append_name(json, request_field_names[i]);
            buffer_printf(json, "%.*s]", TEXT_FORMAT(buffer_text(&lists[i])));
        }
        json->failed |= lists[i].failed;
        buffer_free(&lists[i]);
    }
    buffer_append(json, "}", command != NULL);
    return is_valid && (!json->failed || error_set(error, ERROR_UNAVAILABLE, "out of memory"));
}

void api_query_free(struct api_query *query)
{
    form_free(&query->form);
    buffer_free(&query->json);
}
