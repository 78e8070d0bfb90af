/* Parses the configuration file as JSON. A syntax error is reported with its line and advice. */
#include "base/config/parser.h"

#include "base/os/file.h"
#include "base/util/json_load.h"
#include "base/util/random.h"

#include <ctype.h>

/* Common mistakes in hand-written JSON, recognised by their first bytes. */
static const struct {
    const char *start, *advice;
} common_mistakes[] = {
    {"/", "JSON has no comments"},
    {"#", "JSON has no comments"},
    {"`", "this is a Markdown fence; delete it"},
    {"'", "JSON strings take double quotes"},
    {"\xe2\x80\x9c", "this is a typographic quote; use a plain \""},
    {"\xe2\x80\x9d", "this is a typographic quote; use a plain \""},
    {"\xc2\xa0", "this is a no-break space; use a plain one"},
    {"\xef\xbb\xbf", "this is a stray byte-order mark; delete it"},
};

/* Returns advice for a syntax error, or NULL. `end` is the offset just after the bad token. */
static const char *advise(struct text text, size_t end)
{
    for (size_t i = 0; i < COUNT_OF(common_mistakes); i++) {
        struct text start = text_from(common_mistakes[i].start);
        if (end >= start.length && text_starts_with(text_skip(text, end - start.length), start))
            return common_mistakes[i].advice;
    }
    if (end == 0 || (text.bytes[end - 1] != '}' && text.bytes[end - 1] != ']'))
        return NULL;
    size_t before = end - 1;
    while (before > 0 && isspace((unsigned char)text.bytes[before - 1]))
        before--;
    return before > 0 && text.bytes[before - 1] == ','
               ? "JSON allows no comma before a closing bracket"
               : NULL;
}

static bool fail_syntax(struct config_parser *parser, struct text text, json_error_t *json_error)
{
    /* jansson's message quotes the text near the error, which may be a secret, so cut that off. */
    enum json_error_code code = json_error_code(json_error);
    char *near = strstr(json_error->text, " near ");
    if (code == json_error_duplicate_key)
        return config_fail(parser, "line %d: duplicate key%s; keep one of the two",
                           json_error->line,
                           near && text_is_printable(text_from(near)) ? near + 5 : "");
    if (near)
        *near = '\0';

    const char *advice = advise(text, min_u64((uint64_t)json_error->position, text.length));
    if (code == json_error_invalid_utf8)
        advice = "this is not UTF-8; save the file as UTF-8";
    else if (code == json_error_premature_end_of_input)
        advice = "the file ends early; a bracket or a quote is not closed";
    else if (code == json_error_null_character || code == json_error_null_byte_in_key)
        advice = "a string may not hold \\u0000";
    else if (!advice && strcmp(json_error->text, "invalid token") == 0)
        advice = "this is not a number, true, false or null; text needs double quotes";
    else if (!advice && (strcmp(json_error->text, "'}' expected") == 0 ||
                         strcmp(json_error->text, "']' expected") == 0))
        advice = "a comma or a closing bracket is missing before this";
    return config_fail(parser, "line %d, column %d: bad JSON: %s", json_error->line,
                       json_error->column, advice ? advice : json_error->text);
}

static bool is_blank(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isspace((unsigned char)text.bytes[i]))
            return false;
    return true;
}

json_t *config_parse_syntax(struct config_parser *parser, struct text text)
{
    text = file_without_bom(text);
    if (file_is_utf16(text)) {
        config_fail(parser, "the file is saved as UTF-16; save it as UTF-8");
        return NULL;
    }
    if (is_blank(text)) {
        config_fail(parser, "line 1: the file is empty; {} gives all the defaults");
        return NULL;
    }

    /* Seed jansson here. Otherwise it opens /dev/urandom, which a worker's sandbox forbids. */
    size_t seed;
    if (random_fill(&seed, sizeof seed))
        json_object_seed(seed | 1);

    /* Decode integers as reals, so that a huge one is not a syntax error and reaches the range
     * check, whose message names the key. */
    json_error_t json_error;
    json_t *root = json_load_text(
        text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &json_error);
    if (json_is_object(root))
        return root;
    if (root)
        config_fail(parser, "line 1: the file must hold one JSON object, as in {\"workers\": 2}");
    else
        fail_syntax(parser, text, &json_error);
    json_decref(root);
    return NULL;
}
