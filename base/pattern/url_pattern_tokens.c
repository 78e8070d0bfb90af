/* The standard's tokenizer and its constructor string parser. */
#include "base/pattern/url_pattern_tokens.h"

/* Every character outside ASCII counts as a letter here. */
static bool is_name_character(char byte, bool is_first)
{
    return (is_first ? character_is_letter(byte) : character_is_alphanumeric(byte)) ||
           byte == '_' || byte == '$' || (uint8_t)byte >= 0x80;
}

struct pattern_token pattern_token_read(struct text text)
{
    if (text.length == 0)
        return (struct pattern_token){TOKEN_END, TEXT(""), 0};
    struct pattern_token token = {TOKEN_CHARACTER, {text.bytes, 1}, 1};
    switch (text.bytes[0]) {
    case '\\':
        if (text.length > 1)
            return (struct pattern_token){TOKEN_ESCAPED, {text.bytes + 1, 1}, 2};
        token.type = TOKEN_INVALID;
        break;
    case ':':
        while (token.length < text.length &&
               is_name_character(text.bytes[token.length], token.length == 1))
            token.length++;
        token.type = token.length > 1 ? TOKEN_NAME : TOKEN_INVALID;
        if (token.type == TOKEN_NAME)
            token.value = (struct text){text.bytes + 1, token.length - 1};
        break;
    case '{':
        token.type = TOKEN_OPEN;
        break;
    case '}':
        token.type = TOKEN_CLOSE;
        break;
    case '(':
        token.type = TOKEN_REGEXP;
        break;
    case '*':
        token.type = TOKEN_ASTERISK;
        break;
    case '?':
    case '+':
        token.type = TOKEN_MODIFIER;
        break;
    default:
        break;
    }
    return token;
}

struct scanner {
    struct text rest;
    enum token_type previous;
};

static void skip_token(struct scanner *scanner)
{
    struct pattern_token token = pattern_token_read(scanner->rest);
    scanner->previous = token.type;
    scanner->rest = text_skip(scanner->rest, token.length);
}

/* True if the next token is one of these characters, and has no meaning in the pattern's syntax. A
 * question mark is a modifier only after something that it can modify. */
static bool is_at(const struct scanner *scanner, const char *delimiters)
{
    struct pattern_token token = pattern_token_read(scanner->rest);
    if (token.type == TOKEN_END || token.type == TOKEN_NAME || token.value.bytes[0] == 0 ||
        !strchr(delimiters, token.value.bytes[0]))
        return false;
    return token.type != TOKEN_MODIFIER ||
           (scanner->previous != TOKEN_NAME && scanner->previous != TOKEN_CLOSE &&
            scanner->previous != TOKEN_ASTERISK);
}

static bool take(struct scanner *scanner, const char *delimiters)
{
    bool is_there = is_at(scanner, delimiters);
    if (is_there)
        skip_token(scanner);
    return is_there;
}

/* Returns the text up to the first delimiter that is outside of every group. */
static struct text take_until(struct scanner *scanner, const char *delimiters)
{
    struct text start = scanner->rest;
    for (size_t depth = 0;
         scanner->rest.length > 0 && (depth > 0 || !is_at(scanner, delimiters));) {
        skip_token(scanner);
        depth += scanner->previous == TOKEN_OPEN;
        depth -= scanner->previous == TOKEN_CLOSE && depth > 0;
    }
    return (struct text){start.bytes, start.length - scanner->rest.length};
}

static void cut_authority(struct scanner *scanner, struct text out[URL_COMPONENTS])
{
    struct scanner ahead = *scanner;
    take_until(&ahead, "@/?#");
    if (is_at(&ahead, "@")) {
        out[URL_USERNAME] = take_until(scanner, ":@");
        if (take(scanner, ":"))
            out[URL_PASSWORD] = take_until(scanner, "@");
        take(scanner, "@");
    }
    struct text start = scanner->rest;
    if (is_at(scanner, "["))
        take_until(scanner, "]/?#");
    take_until(scanner, ":/?#");
    out[URL_HOSTNAME] = (struct text){start.bytes, start.length - scanner->rest.length};
    out[URL_PORT] = take(scanner, ":") ? take_until(scanner, "/?#") : TEXT("");
}

void url_pattern_cut(struct text pattern, protocol_test *is_special,
                     struct text out[URL_COMPONENTS])
{
    for (size_t i = 0; i < URL_COMPONENTS; i++)
        out[i] = TEXT_ABSENT;
    struct scanner scanner = {pattern, TOKEN_END}, ahead = scanner;
    struct text protocol = take_until(&ahead, ":");
    bool has_special_scheme = false;
    if (take(&ahead, ":")) {
        scanner = ahead;
        out[URL_PROTOCOL] = protocol;
        out[URL_HOSTNAME] = out[URL_PORT] = TEXT("");
        has_special_scheme = is_special(protocol);
        bool has_slash = take(&ahead, "/");
        bool has_slashes = has_slash && take(&ahead, "/");
        if (has_slashes)
            scanner = ahead;
        if (has_slashes || has_special_scheme)
            cut_authority(&scanner, out);
        else
            out[URL_PATHNAME] = take_until(&scanner, "?#");
    }
    if (!out[URL_PATHNAME].bytes &&
        (out[URL_PROTOCOL].bytes ? is_at(&scanner, "/") : !is_at(&scanner, "?#")))
        out[URL_PATHNAME] = take_until(&scanner, "?#");
    if (out[URL_PROTOCOL].bytes && !out[URL_PATHNAME].bytes && scanner.rest.length > 0)
        out[URL_PATHNAME] = has_special_scheme ? TEXT("/") : TEXT("");
    if (take(&scanner, "?"))
        out[URL_SEARCH] = take_until(&scanner, "#");
    else if (out[URL_PATHNAME].bytes && scanner.rest.length > 0)
        out[URL_SEARCH] = TEXT("");
    if (take(&scanner, "#"))
        out[URL_HASH] = scanner.rest;
    /* The standard removes a delimiter from the start of each once more. */
    out[URL_SEARCH] = text_skip(out[URL_SEARCH], text_starts_with(out[URL_SEARCH], TEXT("?")));
    out[URL_HASH] = text_skip(out[URL_HASH], text_starts_with(out[URL_HASH], TEXT("#")));
}
