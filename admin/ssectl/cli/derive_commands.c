/* Builds ssectl's list of commands: one for each command of the broker, with an option for each of
 * its fields, followed by ssectl's own. */
#include "admin/ssectl/cli/cli.h"

#include "admin/ssectl/commands/commands.h"
#include "base/commands/table.h"

#include <assert.h>
#include <stdio.h>

#define MAX_COMMANDS 48

/* What a derived command points to. */
struct storage {
    struct parameter parameters[COMMAND_MAX_FIELDS];
    char names[COMMAND_MAX_FIELDS][32];
    char operands[64];
};

static enum parameter_type parameter_type_of(enum value_type type)
{
    switch (type) {
    case VALUE_FLAG:
        return PARAMETER_FLAG;
    case VALUE_COUNT:
        return PARAMETER_NUMBER;
    case VALUE_DURATION:
        return PARAMETER_DURATION;
    default:
        return PARAMETER_TEXT;
    }
}

/* Returns the number of fields. */
static size_t derive_parameters(const struct command_spec *spec, struct storage *storage)
{
    size_t count = 0;
    for (const struct field_spec *field = spec->fields; field->help; field++, count++) {
        const char *field_name = request_field_names[field->field].bytes;
        char *name = storage->names[count];
        (void)snprintf(name, sizeof storage->names[count], "%s", field_name);
        for (char *at = name; (at = strchr(at, '_'));)
            *at = '-';
        storage->parameters[count] = (struct parameter){
            .name = name,
            .placeholder = field->placeholder,
            .help = field->help,
            .field = field_name,
            .choices = field->choices,
            .type = parameter_type_of(field->type),
            .repeats = field->type == VALUE_TEXTS,
        };
    }
    return count;
}

static void derive_command(const struct command_spec *spec, struct storage *storage,
                           struct command *out)
{
    const struct command *addition = command_additions;
    while (addition->name && strcmp(addition->name, spec->name) != 0)
        addition++;
    const struct field_spec *first = &spec->fields[0];
    *out = (struct command){
        .name = spec->name,
        .operands = addition->operands,
        .summary = spec->summary,
        .description = spec->description,
        .notes = addition->notes,
        .example = spec->example,
        .run = addition->run ? addition->run : run_simple,
        .operand_count = spec->operand_count,
        .many_operands = spec->operand_count == 1 && first->type == VALUE_TEXTS,
        .first_is_required = first->is_required,
    };
    if (spec->operand_count > 0 && !out->operands) {
        (void)snprintf(storage->operands, sizeof storage->operands, "%s%s%s%s",
                       first->is_required ? "" : "[", first->placeholder,
                       out->many_operands ? "..." : "", first->is_required ? "" : "]");
        out->operands = storage->operands;
    }
    size_t count = derive_parameters(spec, storage);
    for (size_t i = 0; i < count; i++)
        out->parameters[i] = &storage->parameters[i];
    for (const struct parameter *const *extra = addition->parameters; *extra; extra++) {
        assert(count + 1 < COMMAND_MAX_PARAMETERS);
        out->parameters[count++] = *extra;
    }
}

const struct command *cli_commands(void)
{
    static struct command commands[MAX_COMMANDS + 1];
    static struct storage storage[MAX_COMMANDS];
    if (commands[0].name)
        return commands;
    size_t count = 0;
    for (const struct command_spec *spec = command_specs; spec->name; spec++, count++) {
        assert(count < MAX_COMMANDS);
        derive_command(spec, &storage[count], &commands[count]);
    }
    for (const struct command *own = own_commands; own->name; own++) {
        assert(count < MAX_COMMANDS);
        commands[count++] = *own;
    }
    return commands;
}
