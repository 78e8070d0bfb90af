/* Parses argv against the table of commands. Options may come before or after operands. */
#include "admin/ssectl/cli/cli.h"

#include "admin/ssectl/output/format.h"
#include "base/util/did_you_mean.h"
#include "base/util/units.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_TIMEOUT_MS 10000

static bool is_choice(const char *choices, const char *value)
{
    struct text rest = text_trim(text_from(choices)), choice;
    while (text_split(&rest, ' ', &choice))
        if (text_equals(choice, text_from(value)))
            return true;
    return false;
}

/* Returns NULL if the value is valid for the parameter, or else a description of a valid one. */
static const char *expectation(const struct parameter *parameter, const char *value)
{
    uint64_t number;
    if (parameter->type == PARAMETER_NUMBER &&
        (!text_to_u64(text_from(value), &number) || number == 0 || number > INT64_MAX))
        return "a whole number from 1";
    if (parameter->type == PARAMETER_DURATION &&
        (!units_parse_duration(text_from(value), &number) || number == 0 || number > INT64_MAX / 2))
        return "a duration above zero, with a unit, such as 500ms, 30s, 5m, 24h or 7d";
    if (parameter->type != PARAMETER_FILE && !text_is_utf8(text_from(value)))
        return "UTF-8 text";
    return NULL;
}

static enum status add(struct command_line *command_line, const struct parameter *parameter,
                       const char *value, bool is_operand)
{
    const char *expected = expectation(parameter, value);
    if (expected)
        return usage_error(command_line, "--%s takes %s", parameter->name, expected);
    if (parameter->choices && !is_choice(parameter->choices, value))
        return usage_error(command_line, "--%s takes one of: %.*s", parameter->name,
                           TEXT_FORMAT(text_trim(text_from(parameter->choices))));
    if (!parameter->repeats && parameter->type != PARAMETER_FLAG &&
        argument_value(command_line, parameter->name))
        return usage_error(command_line, "--%s is given twice", parameter->name);
    command_line->arguments[command_line->argument_count++] =
        (struct argument){parameter, value, is_operand};
    return STATUS_DONE;
}

static const struct parameter *find_in(const struct parameter *const *parameters,
                                       struct did_you_mean *did_you_mean)
{
    for (; *parameters; parameters++) {
        if (strcmp((*parameters)->name, did_you_mean->word) == 0)
            return *parameters;
        did_you_mean_offer(did_you_mean, (*parameters)->name);
    }
    return NULL;
}

/* Parses the option at **words. If the next word is its value, advances *words to that word. */
static enum status parse_option(struct command_line *command_line, char ***words)
{
    const char *word = strcmp(**words, "-h") == 0   ? "--help"
                       : strcmp(**words, "-V") == 0 ? "--version"
                                                    : **words;
    const char *start = word + (word[1] == '-' ? 2 : 1), *equals = strchrnul(word, '=');
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)(equals - start), start);
    /* Accept underscores too, because the admin protocol spells its fields with them. */
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';

    struct did_you_mean did_you_mean = {.word = name};
    const struct parameter *parameter = find_in(global_parameters, &did_you_mean);
    if (!parameter && command_line->command)
        parameter = find_in(command_line->command->parameters, &did_you_mean);
    if (!parameter && did_you_mean.best)
        return usage_error(command_line, "unknown option %.*s; did you mean --%s?",
                           (int)(equals - word), word, did_you_mean.best);
    if (!parameter)
        return usage_error(command_line, "unknown option %.*s", (int)(equals - word), word);

    if (parameter->type == PARAMETER_FLAG)
        return *equals ? usage_error(command_line, "--%s takes no value", name)
                       : add(command_line, parameter, "", false);
    if (!*equals && !(*words)[1])
        return usage_error(command_line, "--%s needs a value: --%s %s", name, name,
                           parameter->placeholder);
    return add(command_line, parameter, *equals ? equals + 1 : *++*words, false);
}

static enum status parse_command(struct command_line *command_line, const char *word)
{
    struct did_you_mean did_you_mean = {.word = word};
    if (strcmp(word, "help") == 0)
        return add(command_line, find_in(global_parameters, &did_you_mean), "", false);
    for (const struct command *command = cli_commands(); command->name; command++) {
        if (strcmp(command->name, word) == 0) {
            command_line->command = command;
            return STATUS_DONE;
        }
        did_you_mean_offer(&did_you_mean, command->name);
    }
    return did_you_mean.best ? usage_error(command_line, "unknown command \"%s\"; did you mean %s?",
                                           word, did_you_mean.best)
                             : usage_error(command_line, "unknown command \"%s\"", word);
}

static enum status parse_operand(struct command_line *command_line, const char *word, size_t index)
{
    const struct command *command = command_line->command;
    if (index >= command->operand_count && !command->many_operands)
        return usage_error(command_line, "unexpected \"%s\"; usage: ssectl %s %s", word,
                           command->name, command->operands ? command->operands : "");
    return add(command_line, command->parameters[min_u64(index, command->operand_count - 1)], word,
               true);
}

/* An option is one or two dashes and a letter. "-", "-5" and "--- a line ---" are operands. */
static bool is_option(const char *word)
{
    return word[0] == '-' && isalpha((unsigned char)word[word[1] == '-' ? 2 : 1]);
}

bool parse_arguments(struct command_line *out, int argc, char **argv)
{
    *out = (struct command_line){.arguments = calloc((size_t)argc + 1, sizeof *out->arguments)};
    if (!out->arguments) {
        print_error("out of memory");
        return false;
    }
    size_t operands = 0;
    bool options_ended = false;
    for (char **words = argv + (argc > 0); *words; words++) {
        enum status status = STATUS_DONE;
        if (!options_ended && strcmp(*words, "--") == 0)
            options_ended = true;
        else if (!options_ended && is_option(*words))
            status = parse_option(out, &words);
        else if (!out->command)
            status = parse_command(out, *words);
        else
            status = parse_operand(out, *words, operands++);
        if (status != STATUS_DONE)
            return false;
    }
    out->json = argument_value(out, "json") != NULL;
    out->timeout_ms = argument_number(out, "timeout", DEFAULT_TIMEOUT_MS);
    return true;
}
