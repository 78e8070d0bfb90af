/* Finds commands and fields in the table of commands. */
#include "base/commands/table.h"

#define SHOWN_NAME_BYTES 64

const struct text request_field_names[FIELD_COUNT] = {
#define X(symbol, name) {name, sizeof(name) - 1},
    REQUEST_FIELDS(X)
#undef X
};

const struct command_spec *command_spec_find(struct text name, struct error *error)
{
    for (const struct command_spec *command = command_specs; command->name; command++)
        if (text_equals(name, text_from(command->name)))
            return command;

    struct buffer known = {0};
    for (const struct command_spec *command = command_specs; command->name; command++)
        buffer_printf(&known, "%s%s", known.length ? ", " : "", command->name);
    name.length = min_u64(name.length, SHOWN_NAME_BYTES);
    error_set(error, ERROR_UNKNOWN_COMMAND, "there is no command \"%.*s\"; there are %.*s",
              TEXT_FORMAT(name), TEXT_FORMAT(buffer_text(&known)));
    buffer_free(&known);
    return NULL;
}

const struct field_spec *command_spec_field(const struct command_spec *command, struct text name)
{
    for (const struct field_spec *field = command->fields; field->help; field++)
        if (text_equals(name, request_field_names[field->field]))
            return field;
    return NULL;
}

bool command_spec_allows_http(const struct command_spec *command, bool origin_may_change,
                              struct error *error)
{
    if (!command->access)
        return error_set(error, ERROR_FORBIDDEN, "%s works only on the admin socket",
                         command->name);
    /* Any web page can make a browser POST here, with the user's cookies and from inside the user's
     * network. */
    return command->only_reads || origin_may_change ||
           error_set(error, ERROR_FORBIDDEN,
                     "a page may use %s only if cors.origins lists its origin by name",
                     command->name);
}
