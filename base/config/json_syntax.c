/* Parses the configuration file as JSON, with comments and trailing commas allowed. Those are
 * overwritten with spaces, so that jansson's line numbers stay right. A syntax error is reported
 * with its line and advice. */
#include "base/config/parser.h"

#include "base/os/file.h"
#include "base/util/json_load.h"
#include "base/util/random.h"

#include <ctype.h>

/* Common mistakes in hand-written JSON, recognised by their first bytes. */
static const struct {
    const char *start, *advice;
} common_mistakes[] = {
    {"/", "a comment starts with // or #, or lies between /* and */"},
    {"$", "a variable needs double quotes, as in \"${NAME}\""},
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
    return NULL;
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

/* The length of the comment with which the text starts, or 0. An unclosed comment does not count,
 * so that it is reported. */
static size_t comment_length(struct text text)
{
    if (text_starts_with(text, TEXT("/*"))) {
        const char *end = memmem(text.bytes + 2, text.length - 2, "*/", 2);
        return end ? (size_t)(end - text.bytes) + 2 : 0;
    }
    if (text.bytes[0] != '#' && !text_starts_with(text, TEXT("//")))
        return 0;
    size_t length = 0;
    while (length < text.length && text.bytes[length] != '\n' && text.bytes[length] != '\r')
        length++;
    return length;
}

/* The length of the string with which the text starts, including its quotes. */
static size_t string_length(struct text text)
{
    size_t at = 1;
    while (at < text.length && text.bytes[at] != '"')
        at += text.bytes[at] == '\\' ? 2 : 1;
    return min_u64(at + 1, text.length);
}

static void blank_comments_and_trailing_commas(char *bytes, size_t length)
{
    char *comma = NULL; /* the last token, if it is a comma that follows a value */
    char previous = '[';
    for (size_t at = 0; at < length;) {
        struct text rest = {bytes + at, length - at};
        for (size_t i = comment_length(rest); i-- > 0;)
            bytes[at + i] = bytes[at + i] == '\n' ? '\n' : ' ';
        char token = bytes[at];
        if (!isspace((unsigned char)token)) {
            if (comma && (token == '}' || token == ']'))
                *comma = ' ';
            comma = token == ',' && !strchr("[{,:", previous) ? bytes + at : NULL;
            previous = token;
        }
        at += token == '"' ? string_length(rest) : 1;
    }
}

static json_t *parse_strict(struct config_parser *parser, struct text text)
{
    if (is_blank(text)) {
        config_fail(parser, "line 1: the file is empty; {} gives all the defaults");
        return NULL;
    }

    /* Seed jansson here. Otherwise it opens /dev/urandom, which a worker's sandbox forbids. */
    size_t seed;
    if (random_fill(&seed, sizeof seed))
        json_object_seed(seed | 1);

    json_error_t json_error;
    json_t *root = json_load_text(text, CONFIG_JSON_FLAGS, &json_error);
    if (json_is_object(root))
        return root;
    if (root)
        config_fail(parser, "line 1: the file must hold one JSON object, as in {\"workers\": 2}");
    else
        fail_syntax(parser, text, &json_error);
    json_decref(root);
    return NULL;
}

json_t *config_parse_syntax(struct config_parser *parser, struct text text)
{
    text = file_without_bom(text);
    if (file_is_utf16(text)) {
        config_fail(parser, "the file is saved as UTF-16; save it as UTF-8");
        return NULL;
    }
    char *strict = config_copy(parser, text);
    if (!strict)
        return NULL;
    blank_comments_and_trailing_commas(strict, text.length);
    return parse_strict(parser, (struct text){strict, text.length});
}
