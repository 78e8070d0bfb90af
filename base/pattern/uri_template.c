/* An expression matches runs of the characters that its operator allows, one for each variable. */
#include "base/pattern/uri_template.h"

struct operator_rule {
    char symbol;
    const char *first;     /* what a nonempty expansion starts with */
    const char *separator; /* NULL if it is in `set`, so that several runs are like one */
    enum byte_set set;
};

static const struct operator_rule no_operator = {0, "", NULL, BYTES_UNRESERVED};
static const struct operator_rule operators[] = {
    {'+', "", NULL, BYTES_RESERVED},    {'#', "#", NULL, BYTES_RESERVED},
    {'.', ".", NULL, BYTES_UNRESERVED}, {'/', "/", "/", BYTES_UNRESERVED},
    {';', ";", ";", BYTES_NAMED},       {'?', "?", "&", BYTES_NAMED},
    {'&', "&", "&", BYTES_NAMED},
};

static bool has_escape_at(struct text text, size_t at)
{
    return text.length - at >= 3 && text.bytes[at] == '%' && hex_value(text.bytes[at + 1]) >= 0 &&
           hex_value(text.bytes[at + 2]) >= 0;
}

static bool is_name(struct text name)
{
    for (struct text part; text_split(&name, '.', &part);) {
        for (size_t i = 0; i < part.length; i++)
            if (!character_is_alphanumeric(part.bytes[i]) && part.bytes[i] != '_' &&
                !has_escape_at(part, i))
                return false;
        if (part.length == 0)
            return false;
    }
    return true;
}

/* A variable is a name, followed by a star, by a colon and a length below 10,000, or by nothing. */
static bool read_variable(struct text variable, bool *explodes)
{
    if (variable.length > 0 && variable.bytes[variable.length - 1] == '*') {
        *explodes = true;
        return is_name((struct text){variable.bytes, variable.length - 1});
    }
    struct text name;
    uint64_t length;
    return text_split(&variable, ':', &name) && is_name(name) &&
           (!variable.bytes ||
            (text_to_u64(variable, &length) && variable.bytes[0] != '0' && length < 10000));
}

/* Any number of the set's bytes and of percent escapes. */
static void add_run(struct buffer *program, enum byte_set set)
{
    automaton_add_run(program, set);
    size_t escapes = automaton_open(program);
    automaton_add_literal(program, TEXT("%"));
    automaton_add_set(program, BYTES_HEX);
    automaton_add_set(program, BYTES_HEX);
    automaton_add_run(program, set);
    automaton_close_repeated(program, escapes);
}

static void add_expression(struct buffer *program, const struct operator_rule *rule, size_t count,
                           bool explodes)
{
    enum byte_set set = explodes && rule->set == BYTES_UNRESERVED ? BYTES_NAMED : rule->set;
    size_t whole = automaton_open(program);
    automaton_add_literal(program, text_from(rule->first));
    add_run(program, set);
    for (size_t i = 1; rule->separator && i < (explodes ? 2 : count); i++) {
        size_t more = automaton_open(program);
        automaton_add_literal(program, text_from(rule->separator));
        add_run(program, set);
        (explodes ? automaton_close_repeated : automaton_close_optional)(program, more);
    }
    automaton_close_optional(program, whole);
}

static bool compile_expression(struct text expression, struct buffer *program, size_t *variables)
{
    const struct operator_rule *rule = &no_operator;
    for (size_t i = 0; expression.length > 0 && i < COUNT_OF(operators); i++)
        if (operators[i].symbol == expression.bytes[0])
            rule = &operators[i];
    expression = text_skip(expression, rule != &no_operator);
    size_t count = 0;
    bool explodes = false;
    for (struct text variable; text_split(&expression, ',', &variable); count++)
        if (!read_variable(variable, &explodes))
            return false;
    add_expression(program, rule, count, explodes);
    *variables += count;
    return true;
}

static bool is_literal(struct text literal)
{
    for (size_t i = 0; i < literal.length; i++)
        if ((uint8_t)literal.bytes[i] <= ' ' ||
            (strchr("\"%<>\\^`|}", literal.bytes[i]) && !has_escape_at(literal, i)))
            return false;
    return true;
}

bool uri_template_compile(struct text template, struct buffer *program, size_t *variables)
{
    *variables = 0;
    for (struct text literal, expression; text_split(&template, '{', &literal);) {
        if (!is_literal(literal))
            return false;
        automaton_add_literal(program, literal);
        if (text_split(&template, '}', &expression) &&
            (!template.bytes || !compile_expression(expression, program, variables)))
            return false;
    }
    return true;
}
