/* Compiles a pattern in any of the syntaxes, and packs it into one allocation. */
#include "base/pattern/topic_pattern.h"

#include "base/model/topic.h"
#include "base/pattern/canonical_url.h"
#include "base/pattern/uri_template.h"
#include "base/pattern/url_pattern.h"

#include <stdlib.h>

/* Encoding triples a byte at most, and a base URL has at most 2,048 bytes before it is encoded. */
#define MAX_BASE_BYTES (3 * 2048 + URL_COMPONENTS)

_Static_assert(3 * TOPIC_MAX_BYTES + MAX_BASE_BYTES + 64 <= sizeof(struct topic_form),
               "any form fits");

static const char *compile(enum pattern_syntax syntax, struct text source, struct text base,
                           struct buffer *program, size_t *variables)
{
    const char *problem = NULL;
    if (source.length > PATTERN_MAX_BYTES)
        return "is longer than 4,096 bytes";
    if (syntax == PATTERN_URL) {
        problem = url_pattern_compile(source, base, program, variables);
    } else if (syntax == PATTERN_EXACT || !uri_template_compile(source, program, variables)) {
        buffer_clear(program);
        automaton_add_literal(program, source);
        *variables = 0;
    }
    if (!problem && *variables > PATTERN_MAX_VARIABLES)
        return "has more than 32 variables and wildcards";
    bool is_too_long = program->failed && program->length / 2 + 1 >= AUTOMATON_MAX_INSTRUCTIONS;
    return !problem && is_too_long ? "is too long once it is percent-encoded" : problem;
}

/* A URL has many spellings, which share no prefix, so a URL pattern needs the widest wildcard. */
static void append_selector(struct buffer *out, enum pattern_syntax syntax, struct text program)
{
    size_t start = out->length, end = start;
    if (syntax != PATTERN_URL)
        automaton_append_prefix(program, out);
    for (size_t i = start, slashes = 0; i < out->length && slashes < TOPIC_PREFIX_DEPTH; i++) {
        if (out->bytes[i] == '/') {
            slashes++;
            end = i + 1;
        }
    }
    out->length = end;
    buffer_append_text(out, TEXT("*"));
}

struct topic_pattern *topic_pattern_new(enum pattern_syntax syntax, struct text source,
                                        struct text base, struct error *error)
{
    base = syntax == PATTERN_URL ? base : TEXT("");
    struct buffer all = {0}, selector = {0};
    size_t variables = 0;
    const char *problem = compile(syntax, source, base, &all, &variables);
    size_t program_bytes = all.length;
    if (!problem && !all.failed)
        append_selector(&selector, syntax, buffer_text(&all));
    buffer_append_text(&all, buffer_text(&selector));
    buffer_printf(&all, "%d%.*s\n%.*s", (int)syntax, TEXT_FORMAT(source), TEXT_FORMAT(base));
    struct topic_pattern *pattern =
        problem || all.failed || selector.failed ? NULL : malloc(sizeof *pattern + all.length);
    if (pattern) {
        struct text stored = text_copy(pattern->storage, buffer_text(&all));
        pattern->references = 1;
        pattern->cost = 1 + (uint32_t)variables;
        pattern->syntax = syntax;
        pattern->program = (struct text){stored.bytes, program_bytes};
        pattern->selector = (struct text){stored.bytes + program_bytes, selector.length};
        pattern->identity = text_skip(stored, program_bytes + selector.length);
        pattern->source = (struct text){pattern->identity.bytes + 1, source.length};
        pattern->base = text_skip(stored, stored.length - base.length);
    } else {
        error_set(error, problem ? ERROR_BAD_REQUEST : ERROR_UNAVAILABLE, "%s",
                  problem ? problem : "cannot be compiled: out of memory");
    }
    buffer_free(&all);
    buffer_free(&selector);
    return pattern;
}

struct topic_pattern *topic_pattern_retain(struct topic_pattern *pattern)
{
    pattern->references++;
    return pattern;
}

void topic_pattern_release(struct topic_pattern *pattern)
{
    if (pattern && --pattern->references == 0)
        free(pattern);
}

struct text topic_pattern_form(struct text base, struct text topic, struct topic_form *space)
{
    if (base.length == 0)
        return topic;
    /* Within these limits the buffer never has to grow. */
    struct buffer out = {.bytes = space->bytes, .capacity = sizeof space->bytes};
    return topic.length <= TOPIC_MAX_BYTES && base.length <= MAX_BASE_BYTES &&
                   canonical_url_append(&out, topic, base)
               ? buffer_text(&out)
               : TEXT_ABSENT;
}

bool topic_pattern_matches_form(const struct topic_pattern *pattern, struct text form)
{
    return form.bytes && ((pattern->syntax != PATTERN_URL && text_equals(form, pattern->source)) ||
                          automaton_matches(pattern->program, form));
}

bool topic_pattern_matches(const struct topic_pattern *pattern, struct text topic)
{
    struct topic_form space;
    return topic_pattern_matches_form(pattern, topic_pattern_form(pattern->base, topic, &space));
}
