/* Warns of query parameters that a publish ignores, and of stars in its topics. */
#include "worker/api/events/publish_warnings.h"

#include "worker/api/events/parameters.h"

#define MAX_PARAMETER_WARNINGS 8
#define SHOWN_NAME_BYTES 40

/* Adds the sentence to the list, and frees it. */
static void add(struct buffer *out, struct buffer *sentence)
{
    if (out->length > 0)
        buffer_append_text(out, TEXT(","));
    buffer_append_json(out, buffer_text(sentence));
    buffer_free(sentence);
}

/* Names that are right on the admin socket or for a subscriber, but mean nothing here. */
static const char *find_advice(const char *name)
{
    static const char *const advice[][2] = {
        {"key", "send an idempotency key in the Idempotency-Key header"},
        {"idempotency_key", "send it in the Idempotency-Key header"},
        {"data", "the event's data is the request's body"},
        {"id", "the broker assigns each event's id"},
    };
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strcmp(name, advice[i][0]) == 0)
            return advice[i][1];
    return NULL;
}

static void warn_of_parameter(struct text name, struct buffer *out)
{
    char shown[SHOWN_NAME_BYTES + 1] = "";
    text_copy(shown, (struct text){name.bytes, min_u64(name.length, SHOWN_NAME_BYTES)});
    struct did_you_mean did_you_mean = {.word = shown};
    events_offer_publish_parameters(&did_you_mean);
    const char *advice = find_advice(shown);

    struct buffer sentence = {0};
    buffer_printf(&sentence, "the parameter \"%s\" is unknown, and was ignored", shown);
    if (advice)
        buffer_printf(&sentence, "; %s", advice);
    else if (did_you_mean.best)
        buffer_printf(&sentence, "; did you mean \"%s\"?", did_you_mean.best);
    add(out, &sentence);
}

static void warn_of_parameters(struct text query, struct buffer *out)
{
    struct form form;
    size_t count = 0;
    bool readable = form_start(&form, query);
    for (struct form_field field;
         readable && count < MAX_PARAMETER_WARNINGS && form_next(&form, &field);) {
        if (field.name.length > 0 && !events_is_publish_parameter(field.name)) {
            warn_of_parameter(field.name, out);
            count++;
        }
    }
    form_free(&form);
}

static void warn_of_first_star(const struct publication *publication, struct buffer *out)
{
    for (size_t i = 0; i < publication->topic_count; i++) {
        const char *warning = selector_warning(publication->topics[i]);
        if (warning) {
            struct buffer sentence = {0};
            buffer_printf(&sentence, "topic number %zu %s", i + 1, warning);
            add(out, &sentence);
            return;
        }
    }
}

void publish_warnings_append(const struct request *request, const struct publication *publication,
                             struct buffer *out)
{
    warn_of_parameters(request->query, out);
    warn_of_first_star(publication, out);
}
