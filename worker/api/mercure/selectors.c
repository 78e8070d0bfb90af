/* A request may mix the parameters of both versions, and then goes by the limits of 1.0. */
#include "worker/api/mercure/selectors.h"

#include "worker/api/mercure/hub.h"

#define MAX_SELECTORS_1 100

static const struct {
    const char *name;
    enum subscription_kind kind;
} parameters[] = {
    {"topic", SUBSCRIPTION_TOPIC},
    {"match", SUBSCRIPTION_EXACT},
    {"match_exact", SUBSCRIPTION_EXACT},
    {"match_urlpattern", SUBSCRIPTION_URL_PATTERN},
};

static void note_error(struct mercure_selectors *selectors, const char *message)
{
    if (selectors->error.code == ERROR_NONE)
        error_set(&selectors->error, ERROR_BAD_REQUEST, "%s", message);
}

static bool is_cursor(struct text name)
{
    return text_equals(name, TEXT("lastEventID")) || text_equals(name, TEXT("Last-Event-ID")) ||
           text_equals(name, TEXT("last_event_id"));
}

/* Returns false if the field is no selector. */
static bool add_selector(struct mercure_selectors *out, const struct form_field *field)
{
    size_t i = 0;
    while (i < COUNT_OF(parameters) && !text_equals(field->name, text_from(parameters[i].name)))
        i++;
    if (i == COUNT_OF(parameters))
        return false;
    if (parameters[i].kind != SUBSCRIPTION_TOPIC)
        out->version = MERCURE_1;
    if (field->bad_escape) {
        note_error(out, "a selector has a % that starts no escape; write it as %25");
    } else if (out->count == SELECTORS_MAX) {
        note_error(out, "there are more than 1,000 selectors");
    } else {
        out->texts[out->count] = field->value;
        out->kinds[out->count] = parameters[i].kind;
        out->patterns[out->count++] = NULL;
    }
    return true;
}

void mercure_selectors_read(struct mercure_selectors *out, struct text query)
{
    out->version = MERCURE_0;
    out->cursor = TEXT_ABSENT;
    out->error.code = ERROR_NONE;
    out->count = 0;
    if (!form_start(&out->form, query)) {
        error_set(&out->error, ERROR_UNAVAILABLE, "out of memory");
        return;
    }
    bool has_unknown_matcher = false;
    for (struct form_field field; form_next(&out->form, &field);) {
        if (add_selector(out, &field))
            continue;
        if (is_cursor(field.name) && out->cursor.length == 0)
            out->cursor = field.value;
        field.name.length = min_u64(field.name.length, strlen("match"));
        has_unknown_matcher |= text_equals_folded(field.name, TEXT("match"));
    }
    if (has_unknown_matcher && (out->version == MERCURE_1 || out->count == 0))
        note_error(out, "the only parameters that may start with \"match\" are match, match_exact "
                        "and match_urlpattern");
    if (out->version == MERCURE_1 && out->count > MAX_SELECTORS_1)
        note_error(out, "there are more than 100 selectors");
    if (out->count == 0)
        note_error(out, "no selector is given; write ?topic=TOPIC, or for 1.0 ?match=TOPIC");
}

static bool is_star(struct text text)
{
    return text_equals(text, TEXT("*"));
}

/* Only 0.x knows templates. Any other text that ends in a slash and a star is not a wildcard here.
 */
static bool needs_pattern(enum subscription_kind kind, struct text text)
{
    return !is_star(text) && (kind == SUBSCRIPTION_URL_PATTERN || stored_topic_error(text) ||
                              (kind == SUBSCRIPTION_TOPIC && memchr(text.bytes, '{', text.length)));
}

/* The same topic under two kinds is one selector for the history, and so is kept only once. */
static bool is_repeated(const struct mercure_selectors *selectors, size_t kept, size_t index)
{
    struct text text = selectors->texts[index];
    enum subscription_kind kind = selectors->kinds[index];
    for (size_t i = 0; i < kept; i++)
        if (text_equals(selectors->texts[i], text) &&
            (selectors->kinds[i] == kind ||
             (!selectors->patterns[i] && !needs_pattern(kind, text))))
            return true;
    return false;
}

static bool compile(struct mercure_selectors *selectors, size_t index, struct text base,
                    struct error *error)
{
    static const enum pattern_syntax syntaxes[] = {
        [SUBSCRIPTION_TOPIC] = PATTERN_URI_TEMPLATE,
        [SUBSCRIPTION_EXACT] = PATTERN_EXACT,
        [SUBSCRIPTION_URL_PATTERN] = PATTERN_URL,
    };
    struct text text = selectors->texts[index];
    enum subscription_kind kind = selectors->kinds[index];
    struct error cause;
    if (!needs_pattern(kind, text) ||
        (selectors->patterns[index] = topic_pattern_new(syntaxes[kind], text, base, &cause)))
        return true;
    text.length = min_u64(text.length, MERCURE_MAX_QUOTED_BYTES);
    return error_set(error, cause.code, "the selector \"%.*s\" %s", TEXT_FORMAT(text),
                     cause.message);
}

bool mercure_selectors_compile(struct mercure_selectors *selectors, struct text base,
                               struct error *error)
{
    if (selectors->error.code != ERROR_NONE) {
        *error = selectors->error;
        return false;
    }
    size_t kept = 0;
    for (size_t i = 0; i < selectors->count; i++) {
        const char *problem = selectors->texts[i].length == 0
                                  ? "is empty"
                                  : mercure_text_error(selectors->texts[i], selectors->version);
        if (problem)
            return error_set(error, ERROR_BAD_REQUEST, "a selector %s", problem);
        if (is_repeated(selectors, kept, i))
            continue;
        selectors->texts[kept] = selectors->texts[i];
        selectors->kinds[kept] = selectors->kinds[i];
        if (!compile(selectors, kept++, base, error))
            return false;
    }
    selectors->count = kept;
    return true;
}

void mercure_selectors_free(struct mercure_selectors *selectors)
{
    for (size_t i = 0; i < selectors->count; i++)
        topic_pattern_release(selectors->patterns[i]);
    form_free(&selectors->form);
}
