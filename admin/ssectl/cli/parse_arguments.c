/* Parses argv against the table of commands. Options may come before or after operands. */
#include "admin/ssectl/cli/command.h"

#include "admin/ssectl/output/format.h"
#include "base/util/did_you_mean.h"
#include "base/util/units.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_TIMEOUT_MS 10000

enum status invocation_refuse(const struct invocation *invocation, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    complain("%s", message);
    (void)fprintf(stderr, "Try 'ssectl %s%s--help'.\n",
                  invocation->command ? invocation->command->name : "",
                  invocation->command ? " " : "");
    return STATUS_USAGE;
}

const char *invocation_next(const struct invocation *invocation, const char *name, size_t *position)
{
    while (*position < invocation->argument_count) {
        const struct argument *argument = &invocation->arguments[(*position)++];
        if (strcmp(argument->parameter->name, name) == 0)
            return argument->value;
    }
    return NULL;
}

const char *invocation_value(const struct invocation *invocation, const char *name)
{
    size_t position = 0;
    return invocation_next(invocation, name, &position);
}

uint64_t invocation_number(const struct invocation *invocation, const char *name,
                           uint64_t otherwise)
{
    struct text value = text_from(invocation_value(invocation, name));
    uint64_t number;
    return text_to_u64(value, &number) || units_parse_duration(value, &number) ? number : otherwise;
}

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

static enum status add(struct invocation *invocation, const struct parameter *parameter,
                       const char *value, bool is_operand)
{
    const char *expected = expectation(parameter, value);
    if (expected)
        return invocation_refuse(invocation, "--%s takes %s", parameter->name, expected);
    if (parameter->choices && !is_choice(parameter->choices, value))
        return invocation_refuse(invocation, "--%s takes one of: %.*s", parameter->name,
                                 TEXT_FORMAT(text_trim(text_from(parameter->choices))));
    if (!parameter->repeats && parameter->type != PARAMETER_FLAG &&
        invocation_value(invocation, parameter->name))
        return invocation_refuse(invocation, "--%s is given twice", parameter->name);
    invocation->arguments[invocation->argument_count++] =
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
static enum status take_flag(struct invocation *invocation, char ***words)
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
    if (!parameter && invocation->command)
        parameter = find_in(invocation->command->parameters, &did_you_mean);
    if (!parameter && did_you_mean.best)
        return invocation_refuse(invocation, "unknown option %.*s; did you mean --%s?",
                                 (int)(equals - word), word, did_you_mean.best);
    if (!parameter)
        return invocation_refuse(invocation, "unknown option %.*s", (int)(equals - word), word);

    if (parameter->type == PARAMETER_FLAG)
        return *equals ? invocation_refuse(invocation, "--%s takes no value", name)
                       : add(invocation, parameter, "", false);
    if (!*equals && !(*words)[1])
        return invocation_refuse(invocation, "--%s needs a value: --%s %s", name, name,
                                 parameter->placeholder);
    return add(invocation, parameter, *equals ? equals + 1 : *++*words, false);
}

static enum status take_command(struct invocation *invocation, const char *word)
{
    struct did_you_mean did_you_mean = {.word = word};
    if (strcmp(word, "help") == 0)
        return add(invocation, find_in(global_parameters, &did_you_mean), "", false);
    for (const struct command *command = commands; command->name; command++) {
        if (strcmp(command->name, word) == 0) {
            invocation->command = command;
            return STATUS_DONE;
        }
        did_you_mean_offer(&did_you_mean, command->name);
    }
    return did_you_mean.best
               ? invocation_refuse(invocation, "unknown command \"%s\"; did you mean %s?", word,
                                   did_you_mean.best)
               : invocation_refuse(invocation, "unknown command \"%s\"", word);
}

static enum status take_operand(struct invocation *invocation, const char *word, size_t index)
{
    const struct command *command = invocation->command;
    if (index >= command->operand_count && !command->many_operands)
        return invocation_refuse(invocation, "unexpected \"%s\"; usage: ssectl %s %s", word,
                                 command->name, command->operands ? command->operands : "");
    return add(invocation, command->parameters[min_u64(index, command->operand_count - 1)], word,
               true);
}

/* An option is one or two dashes and a letter. "-", "-5" and "--- a line ---" are operands. */
static bool is_flag(const char *word)
{
    return word[0] == '-' && isalpha((unsigned char)word[word[1] == '-' ? 2 : 1]);
}

bool invocation_parse(struct invocation *out, int argc, char **argv)
{
    *out = (struct invocation){.arguments = calloc((size_t)argc + 1, sizeof *out->arguments)};
    if (!out->arguments) {
        complain("out of memory");
        return false;
    }
    size_t operands = 0;
    bool flags_ended = false;
    for (char **words = argv + (argc > 0); *words; words++) {
        enum status status = STATUS_DONE;
        if (!flags_ended && strcmp(*words, "--") == 0)
            flags_ended = true;
        else if (!flags_ended && is_flag(*words))
            status = take_flag(out, &words);
        else if (!out->command)
            status = take_command(out, *words);
        else
            status = take_operand(out, *words, operands++);
        if (status != STATUS_DONE)
            return false;
    }
    out->json = invocation_value(out, "json") != NULL;
    out->timeout_ms = invocation_number(out, "timeout", DEFAULT_TIMEOUT_MS);
    return true;
}
