/* Each component's pattern is a list of parts. A part is fixed text, or a wildcard between a prefix
 * and a suffix, and may be optional or repeated. The components are joined by LFs, which no
 * wildcard matches, so one automaton matches each component by itself. */
#include "base/pattern/url_pattern.h"

#include "base/pattern/url_pattern_tokens.h"

#define MAX_NAMES 64

struct compiler {
    struct buffer *program;
    size_t variables;
    const char *problem;
    bool is_special; /* the protocol matches a special scheme */

    /* The component that is being compiled. */
    enum url_component component;
    struct text rest;
    struct buffer fixed; /* text that has been read, and not yet added */
    struct text names[MAX_NAMES];
    size_t name_count;
};

struct part {
    struct buffer prefix, suffix;
    enum token_type wildcard; /* TOKEN_NAME, TOKEN_ASTERISK, or TOKEN_END for none */
    char modifier;            /* 0 for none */
};

static void fail(struct compiler *compiler, const char *problem)
{
    compiler->problem = compiler->problem ? compiler->problem : problem;
}

static bool has_segments(const struct compiler *compiler)
{
    return compiler->component == URL_PATHNAME && compiler->is_special;
}

/* A piece of a path need not start with a slash. It then continues a segment, for which "/-" stands
 * in while its dot segments are resolved. */
static struct text encode_path_piece(struct compiler *compiler, struct buffer *out,
                                     struct text piece)
{
    if (piece.bytes[0] == '/') {
        canonical_url_append_segments(out, 0, text_skip(piece, 1), true);
        return buffer_text(out);
    }
    struct buffer segments = {0};
    buffer_printf(&segments, "-%.*s", TEXT_FORMAT(piece));
    canonical_url_append_segments(out, 0, buffer_text(&segments), true);
    out->failed |= segments.failed;
    buffer_free(&segments);
    if (!out->failed && !text_starts_with(buffer_text(out), TEXT("/-")))
        fail(compiler, "has a .. that would remove a wildcard or a group");
    return text_skip(buffer_text(out), min_u64(out->length, strlen("/-")));
}

static void add_text(struct compiler *compiler, const struct buffer *text)
{
    struct buffer out = {0};
    if (text->length > 0 && has_segments(compiler))
        automaton_add_literal(compiler->program,
                              encode_path_piece(compiler, &out, buffer_text(text)));
    else if (canonical_url_append_part(&out, compiler->component, buffer_text(text), true))
        automaton_add_literal(compiler->program, buffer_text(&out));
    else
        fail(compiler, "has a character that its scheme, host or port cannot hold");
    compiler->program->failed |= out.failed || text->failed;
    buffer_free(&out);
}

static void flush_fixed(struct compiler *compiler)
{
    add_text(compiler, &compiler->fixed);
    buffer_clear(&compiler->fixed);
}

static void add_once(struct compiler *compiler, const struct part *part)
{
    enum byte_set segment = has_segments(compiler)                ? BYTES_NOT_SLASH
                            : compiler->component == URL_HOSTNAME ? BYTES_NOT_DOT
                                                                  : BYTES_ANY;
    add_text(compiler, &part->prefix);
    if (part->wildcard == TOKEN_NAME)
        automaton_add_set(compiler->program, segment);
    if (part->wildcard != TOKEN_END)
        automaton_add_run(compiler->program, part->wildcard == TOKEN_NAME ? segment : BYTES_ANY);
    add_text(compiler, &part->suffix);
}

static void add_part(struct compiler *compiler, const struct part *part)
{
    if (part->wildcard == TOKEN_END && !part->modifier) {
        buffer_append_text(&compiler->fixed, buffer_text(&part->prefix));
        compiler->fixed.failed |= part->prefix.failed;
        return;
    }
    flush_fixed(compiler);
    compiler->variables++;
    if (!part->modifier || part->modifier == '+')
        add_once(compiler, part);
    if (!part->modifier)
        return;
    size_t group = automaton_open(compiler->program);
    add_once(compiler, part);
    (part->modifier == '?' ? automaton_close_optional : automaton_close_repeated)(compiler->program,
                                                                                  group);
}

/* Takes the next token if it has this type, and returns its value. Otherwise that is absent. */
static struct text take(struct compiler *compiler, enum token_type type)
{
    struct pattern_token token = pattern_token_read(compiler->rest);
    if (token.type != type)
        return TEXT_ABSENT;
    compiler->rest = text_skip(compiler->rest, token.length);
    return token.value;
}

static void take_text(struct compiler *compiler, struct buffer *out)
{
    for (struct text byte; (byte = take(compiler, TOKEN_CHARACTER)).bytes ||
                           (byte = take(compiler, TOKEN_ESCAPED)).bytes;)
        buffer_append_text(out, byte);
}

static enum token_type take_wildcard(struct compiler *compiler)
{
    struct text name = take(compiler, TOKEN_NAME);
    if (!name.bytes)
        return take(compiler, TOKEN_ASTERISK).bytes ? TOKEN_ASTERISK : TOKEN_END;
    for (size_t i = 0; i < compiler->name_count; i++)
        if (text_equals(compiler->names[i], name))
            fail(compiler, "uses a name twice");
    if (compiler->name_count < MAX_NAMES)
        compiler->names[compiler->name_count++] = name;
    return TOKEN_NAME;
}

static char take_modifier(struct compiler *compiler)
{
    struct text modifier = take(compiler, TOKEN_MODIFIER);
    if (!modifier.bytes)
        modifier = take(compiler, TOKEN_ASTERISK);
    return (char)(modifier.bytes ? modifier.bytes[0] : 0);
}

static void refuse_token(struct compiler *compiler)
{
    static const char *const problems[] = {
        [TOKEN_REGEXP] =
            "has a regular expression, which is not supported; write \\( for a parenthesis",
        [TOKEN_INVALID] = "has a colon without a name, or ends in a backslash",
        [TOKEN_MODIFIER] = "has a ? or + that follows no name or group; escape it with \\",
    };
    const char *problem = problems[pattern_token_read(compiler->rest).type];
    fail(compiler,
         problem ? problem : "has a group that is nested, unbalanced, or holds two wildcards");
}

static void read_part(struct compiler *compiler, struct part *part)
{
    struct text byte = take(compiler, TOKEN_CHARACTER);
    part->wildcard = take_wildcard(compiler);
    if (part->wildcard != TOKEN_END) {
        bool is_prefix = has_segments(compiler) && text_equals(byte, TEXT("/"));
        buffer_append_text(is_prefix ? &part->prefix : &compiler->fixed, byte);
        part->modifier = take_modifier(compiler);
    } else if (byte.bytes || (byte = take(compiler, TOKEN_ESCAPED)).bytes) {
        buffer_append_text(&part->prefix, byte);
    } else if (take(compiler, TOKEN_OPEN).bytes) {
        take_text(compiler, &part->prefix);
        part->wildcard = take_wildcard(compiler);
        take_text(compiler, &part->suffix);
        if (!take(compiler, TOKEN_CLOSE).bytes)
            refuse_token(compiler);
        part->modifier = take_modifier(compiler);
    } else {
        refuse_token(compiler);
    }
}

/* `start` is fixed text that comes before the pattern. */
static void compile_component(struct compiler *compiler, enum url_component component,
                              struct text start, struct text pattern)
{
    compiler->component = component;
    compiler->rest = pattern;
    compiler->name_count = 0;
    /* A final slash of the base path is the prefix of a wildcard that follows it. */
    enum token_type first = pattern_token_read(pattern).type;
    bool lends_slash = start.length > 0 && (first == TOKEN_NAME || first == TOKEN_ASTERISK);
    buffer_append(&compiler->fixed, start.bytes, start.length - lends_slash);
    struct part part = {0};
    buffer_append(&part.prefix, "/", lends_slash);
    while (compiler->rest.length > 0 && !compiler->problem) {
        read_part(compiler, &part);
        add_part(compiler, &part);
        buffer_clear(&part.prefix);
        buffer_clear(&part.suffix);
        part.modifier = 0;
    }
    flush_fixed(compiler);
    buffer_free(&part.prefix);
    buffer_free(&part.suffix);
    buffer_free(&compiler->fixed);
}

static bool matches_special_scheme(struct text pattern)
{
    struct buffer program = {0};
    struct compiler compiler = {.program = &program};
    compile_component(&compiler, URL_PROTOCOL, TEXT(""), pattern);
    bool matches = false;
    for (const struct special_scheme *scheme = special_schemes; scheme->name; scheme++)
        matches |=
            !program.failed && automaton_matches(buffer_text(&program), text_from(scheme->name));
    buffer_free(&program);
    return matches;
}

/* What a relative path continues: the base path up to its last slash. */
static struct text path_start(struct text pattern, struct text base_path)
{
    if (text_starts_with(pattern, TEXT("/")) || text_starts_with(pattern, TEXT("\\/")) ||
        text_starts_with(pattern, TEXT("{/")))
        return TEXT("");
    while (base_path.length > 0 && base_path.bytes[base_path.length - 1] != '/')
        base_path.length--;
    return base_path;
}

/* The components before the first that the pattern gives come from the base URL, except for the
 * user and the password. Any other that it leaves out matches anything. */
const char *url_pattern_compile(struct text pattern, struct text canonical_base,
                                struct buffer *program, size_t *variables)
{
    struct text given[URL_COMPONENTS], base[URL_COMPONENTS];
    canonical_url_split(canonical_base, base);
    url_pattern_cut(pattern, matches_special_scheme, given);
    const struct special_scheme *scheme = special_scheme_find(given[URL_PROTOCOL]);
    if (scheme && text_equals(given[URL_PORT], text_from(scheme->port)))
        given[URL_PORT] = TEXT("");

    struct compiler compiler = {
        .program = program,
        .is_special = !given[URL_PROTOCOL].bytes || matches_special_scheme(given[URL_PROTOCOL]),
    };
    bool inherits = true;
    for (enum url_component i = 0; i < URL_COMPONENTS; i++) {
        automaton_add_literal(program, i > 0 ? TEXT("\n") : TEXT(""));
        if (given[i].bytes)
            compile_component(
                &compiler, i,
                inherits && i == URL_PATHNAME ? path_start(given[i], base[i]) : TEXT(""), given[i]);
        else if (inherits && i != URL_USERNAME && i != URL_PASSWORD)
            automaton_add_literal(program, base[i]);
        else
            automaton_add_run(program, BYTES_ANY);
        inherits &= !given[i].bytes;
    }
    *variables = compiler.variables;
    return compiler.problem;
}
