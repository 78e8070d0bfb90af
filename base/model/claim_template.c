/* A template is parsed into its distinct placeholders. Each holds one value at a time, and the
 * placeholders step through their values like the digits of a counter. */
#include "base/model/claim_template.h"

#include "base/model/topic.h"
#include "base/util/json_load.h"

struct placeholder {
    struct text name;
    const json_t *claim; /* NULL if it is missing */
    size_t index;        /* of the present value, if the claim is an array */
};

struct placeholders {
    struct placeholder items[TEMPLATE_MAX_PLACEHOLDERS];
    size_t count;
};

/* Moves the text before the next placeholder to *literal, and the placeholder's name to *name,
 * which is absent if there is none. Returns false at the end. */
static bool next_piece(struct text *rest, struct text *literal, struct text *name)
{
    *name = TEXT_ABSENT;
    if (!text_split(rest, '{', literal))
        return false;
    text_split(rest, '}', name);
    return true;
}

static struct placeholder *find(struct placeholders *all, struct text name)
{
    for (size_t i = 0; i < all->count; i++)
        if (text_equals(all->items[i].name, name))
            return &all->items[i];
    return NULL;
}

static const char *parse(struct text rest, struct placeholders *all)
{
    all->count = 0;
    for (struct text literal, name; next_piece(&rest, &literal, &name);) {
        if (memchr(literal.bytes, '}', literal.length) ||
            (name.bytes && (!rest.bytes || memchr(name.bytes, '{', name.length))))
            return "has a brace without its partner; write a claim as in \"user/{sub}\"";
        if (name.bytes && name.length == 0)
            return "has braces with no claim's name in them";
        if (!name.bytes || find(all, name))
            continue;
        if (all->count == TEMPLATE_MAX_PLACEHOLDERS)
            return "names more than 8 claims";
        all->items[all->count++] = (struct placeholder){.name = name};
    }
    return NULL;
}

const char *grant_template_error(struct text template)
{
    struct placeholders all;
    const char *problem = selector_error(template);
    return problem ? problem : parse(template, &all);
}

const char *subject_template_error(struct text template)
{
    const char *problem = grant_template_error(template);
    if (problem || memchr(template.bytes, '{', template.length))
        return problem;
    return "names no claim, so every user would be the same subject; write it like \"{sub}\"";
}

/* A claim's own name may hold dots, as a URL does, so the longest name that exists is taken at each
 * level. */
static const json_t *look_up(const json_t *object, struct text name)
{
    for (size_t length = name.length; length > 0; length--) {
        if (length < name.length && name.bytes[length] != '.')
            continue;
        const json_t *value = json_object_getn(object, name.bytes, length);
        if (value && length == name.length)
            return value;
        if (json_is_object(value)) {
            object = value;
            name = text_skip(name, length + 1);
            length = name.length + 1;
        }
    }
    return NULL;
}

static const char *text_error(const json_t *value)
{
    if (!value || json_is_null(value))
        return "is missing";
    if (json_is_string(value))
        return json_string_length(value) == 0 ? "is empty" : NULL;
    return json_is_integer(value) ? NULL : "is not a string or an integer";
}

static const char *level_error(const json_t *value)
{
    const char *problem = text_error(value);
    if (problem || json_is_integer(value))
        return problem;
    struct text text = json_string_text(value);
    if (memchr(text.bytes, '/', text.length) || memchr(text.bytes, '*', text.length))
        return "holds a \"/\" or a \"*\"";
    return selector_error(text);
}

static const json_t *present_value(const struct placeholder *placeholder)
{
    return json_is_array(placeholder->claim)
               ? json_array_get(placeholder->claim, placeholder->index)
               : placeholder->claim;
}

/* Moves to the first usable value at or after `index`. Returns false if there is none. */
static bool seek(struct placeholder *placeholder, size_t index, struct template_problem *problem)
{
    size_t count = json_is_array(placeholder->claim) ? json_array_size(placeholder->claim) : 1;
    if (count == 0)
        *problem = (struct template_problem){placeholder->name, "is empty"};
    for (placeholder->index = index; placeholder->index < count; placeholder->index++) {
        const char *cause = level_error(present_value(placeholder));
        if (!cause)
            return true;
        *problem = (struct template_problem){placeholder->name, cause};
    }
    return false;
}

static bool next_combination(struct placeholders *all, struct template_problem *problem)
{
    for (size_t i = all->count; i-- > 0;) {
        if (seek(&all->items[i], all->items[i].index + 1, problem))
            return true;
        seek(&all->items[i], 0, problem);
    }
    return false;
}

static void append_filled(struct text rest, struct placeholders *all, struct buffer *out)
{
    for (struct text literal, name; next_piece(&rest, &literal, &name);) {
        buffer_append_text(out, literal);
        const struct placeholder *placeholder = name.bytes ? find(all, name) : NULL;
        const json_t *value = placeholder ? present_value(placeholder) : NULL;
        const char *string = json_string_value(value);
        if (json_is_integer(value))
            buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        else if (string)
            buffer_append(out, string, json_string_length(value));
    }
}

struct template_problem grant_template_expand(struct text template, const json_t *claims,
                                              size_t *budget, struct buffer *out)
{
    struct template_problem problem = {0};
    struct placeholders all;
    parse(template, &all);
    for (size_t i = 0; i < all.count; i++) {
        all.items[i].claim = look_up(claims, all.items[i].name);
        if (!seek(&all.items[i], 0, &problem))
            return problem;
    }
    for (bool more = true; more && *budget > 0; more = next_combination(&all, &problem)) {
        --*budget;
        size_t start = out->length;
        append_filled(template, &all, out);
        if (selector_error(text_skip(buffer_text(out), start)))
            out->length = start;
        else
            buffer_append_text(out, TEXT("\n"));
    }
    return problem;
}

struct template_problem subject_template_expand(struct text template, const json_t *claims,
                                                struct buffer *out)
{
    struct placeholders all;
    parse(template, &all);
    for (size_t i = 0; i < all.count; i++) {
        all.items[i].claim = look_up(claims, all.items[i].name);
        const char *cause = text_error(all.items[i].claim);
        if (cause)
            return (struct template_problem){all.items[i].name, cause};
    }
    append_filled(template, &all, out);
    return (struct template_problem){0};
}
