/* Prints the tables of configuration keys and of ssectl's commands as JSON, for
 * generate_manuals.py. */
#include "admin/ssectl/cli/cli.h"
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
            list, json_pack("{ss ss ss ss? ss? ss? ss? ss? so sb sb so}", "name", key->name, "type",
                            types[key->type], "help", key->help, "fallback", key->default_json,
                            "unset", key->unset, "example", key->example, "minimum", key->minimum,
                            "maximum", key->maximum, "choices", dump_choices(key->choices),
                            "required", key->required, "needs_restart", key->needs_restart,
                            "members", dump_keys(key->members)));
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

int main(void)
{
    json_t *list = json_array();
    for (const struct command *each = commands; each->name; each++)
        json_array_append_new(
            list, json_pack("{ss ss? ss ss ss so}", "name", each->name, "operands", each->operands,
                            "summary", each->summary, "description", each->description, "example",
                            each->example, "parameters", dump_parameters(each->parameters)));
    json_t *tables = json_pack("{so so so}", "keys", dump_keys(config_keys), "commands", list,
                               "global_parameters", dump_parameters(global_parameters));
    int failed = json_dumpf(tables, stdout, 0);
    json_decref(tables);
    return failed ? 1 : 0;
}
