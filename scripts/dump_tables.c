/* Prints the tables of configuration keys and of commands as JSON, for
 * generate_manuals.py. */
#include "admin/ssectl/cli/cli.h"
#include "base/commands/table.h"
#include "base/config/keys.h"

#include <jansson.h>

static json_t *dump_choices(const char *const *choices)
{
    json_t *list = json_array();
    for (; choices && *choices; choices++)
        json_array_append_new(list, json_string(*choices));
    return list;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited by the table. */
static json_t *dump_keys(const struct key_spec *key)
{
    static const char *const types[] = {
#define X(symbol, name) name,
        KEY_TYPES(X)
#undef X
    };
    json_t *list = json_array();
    for (; key && key->name; key++)
        json_array_append_new(
            list,
            json_pack("{ss ss ss ss? ss? ss? ss? ss? so so sb sb sb so}", "name", key->name, "type",
                      types[key->type], "help", key->help, "fallback", key->default_json, "unset",
                      key->unset, "example", key->example, "minimum", key->minimum, "maximum",
                      key->maximum, "choices", dump_choices(key->choices), "synonyms",
                      dump_choices(key->synonyms), "required", key->required, "needs_restart",
                      key->needs_restart, "upgrade_applies", key->upgrade_applies, "members",
                      dump_keys(key->members)));
    return list;
}

static json_t *dump_parameters(const struct parameter *const *parameters)
{
    json_t *list = json_array();
    for (; *parameters; parameters++) {
        const struct parameter *each = *parameters;
        json_array_append_new(list,
                              json_pack("{ss ss? ss ss sb sb}", "name", each->name, "placeholder",
                                        each->placeholder, "help", each->help, "choices",
                                        each->choices ? each->choices : "", "is_file",
                                        each->type == PARAMETER_FILE, "repeats", each->repeats));
    }
    return list;
}

static const char *const value_types[] = {
#define X(symbol, name) name,
    VALUE_TYPES(X)
#undef X
};

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited by the table. */
static json_t *dump_reply(const struct reply_field *field)
{
    json_t *list = json_array();
    for (; field && field->name; field++)
        json_array_append_new(list,
                              json_pack("{ss ss ss sb sb so}", "name", field->name, "type",
                                        value_types[field->type], "help", field->help, "optional",
                                        field->is_optional, "nullable", field->is_nullable,
                                        "members", dump_reply(field->members)));
    return list;
}

static json_t *dump_broker_command(const struct command_spec *command)
{
    static const char *const ways[] = {
#define X(symbol, name) name,
        ACCESS_WAYS(X)
#undef X
    };
    json_t *access = json_array(), *fields = json_array();
    for (size_t way = 0; way < COUNT_OF(ways); way++)
        if (command->access & 1u << way)
            json_array_append_new(access, json_string(ways[way]));
    const char *scope = NULL;
    for (const struct field_spec *field = command->fields; field->help; field++) {
        const char *name = request_field_names[field->field].bytes;
        if (command->scope == 1u << field->field)
            scope = name;
        json_array_append_new(fields,
                              json_pack("{ss ss ss ss? sb}", "name", name, "type",
                                        value_types[field->type], "help", field->help, "choices",
                                        field->choices, "required", field->is_required));
    }
    return json_pack("{ss ss ss so so so ss? sb}", "name", command->name, "summary",
                     command->summary, "description", command->description, "fields", fields,
                     "reply", dump_reply(command->reply), "access", access, "scope", scope,
                     "only_reads", command->only_reads);
}

static json_t *dump_broker_commands(void)
{
    json_t *list = json_array();
    for (const struct command_spec *command = command_specs; command->name; command++)
        json_array_append_new(list, dump_broker_command(command));
    return list;
}

static json_t *dump_errors(void)
{
    json_t *list = json_array();
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        json_array_append_new(list, json_pack("{ss si}", "code", error_code_name(code), "status",
                                              error_code_status(code)));
    return list;
}

int main(void)
{
    json_t *list = json_array();
    for (const struct command *each = cli_commands(); each->name; each++)
        json_array_append_new(list, json_pack("{ss ss? ss? ss ss ss so}", "name", each->name,
                                              "notes", each->notes, "operands", each->operands,
                                              "summary", each->summary, "description",
                                              each->description, "example", each->example,
                                              "parameters", dump_parameters(each->parameters)));
    json_t *tables =
        json_pack("{ss so so so so so}", "version", SSE_BROKER_VERSION, "errors", dump_errors(),
                  "broker_commands", dump_broker_commands(), "keys", dump_keys(config_keys),
                  "commands", list, "global_parameters", dump_parameters(global_parameters));
    int failed = json_dumpf(tables, stdout, 0);
    json_decref(tables);
    return failed ? 1 : 0;
}
