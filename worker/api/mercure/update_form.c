/* If a field other than `topic` is repeated, its first value counts. */
#include "worker/api/mercure/update_form.h"

#include "base/pattern/canonical_url.h"
#include "worker/api/mercure/cursor.h"
#include "worker/api/mercure/hub.h"

/* Where the field's value goes, or NULL for a field that has none to keep. */
static struct text *find_field(struct publication *publication, struct text name)
{
    const struct {
        const char *name;
        struct text *value;
    } fields[] = {
        {"data", &publication->data},
        {"type", &publication->event},
        {"id", &publication->update.id},
        {"retry", &publication->update.retry},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (text_equals(name, text_from(fields[i].name)))
            return fields[i].value;
    return NULL;
}

static bool read_fields(struct update_form *storage, struct publication *out, struct error *error)
{
    for (struct form_field field; form_next(&storage->form, &field);) {
        bool is_topic = text_equals(field.name, TEXT("topic"));
        struct text *value = find_field(out, field.name);
        if (field.bad_escape && (is_topic || value))
            return error_set(error, ERROR_BAD_REQUEST,
                             "%.*s has a %% that starts no escape; write it as %%25",
                             TEXT_FORMAT(field.name));
        if (is_topic && out->topic_count == SELECTORS_MAX)
            return error_set(error, ERROR_BAD_REQUEST, "there are more than 1,000 topics");
        if (is_topic)
            storage->topics[out->topic_count++] = field.value;
        else if (value && !value->bytes)
            *value = field.value;
        out->update.is_private |= text_equals(field.name, TEXT("private"));
    }
    return out->topic_count > 0 || error_set(error, ERROR_BAD_REQUEST,
                                             "no topic is given; send topic=TOPIC&data=DATA as "
                                             "application/x-www-form-urlencoded");
}

/* An escaped slash does not separate segments, so each segment is decoded by itself. */
static bool is_at_or_below(struct text reserved, struct text path, struct buffer *scratch)
{
    struct text segment, wanted;
    while (text_split(&reserved, '/', &wanted)) {
        if (!text_split(&path, '/', &segment))
            return false;
        buffer_clear(scratch);
        percent_decode(scratch, segment);
        if (!scratch->failed && !text_equals(buffer_text(scratch), wanted))
            return false;
    }
    return true;
}

/* True if the topic resolves to the reserved path or one below it, or if memory runs out. */
static bool is_reserved_url(struct text reserved, struct text topic, struct text base)
{
    struct topic_form space;
    struct text url[URL_COMPONENTS], hub[URL_COMPONENTS];
    canonical_url_split(topic_pattern_form(base, topic, &space), url);
    canonical_url_split(base, hub);
    struct buffer scratch = {0};
    /* With base_path, a relative topic resolves to a path below that. */
    const char *found = memmem(hub[URL_PATHNAME].bytes, hub[URL_PATHNAME].length, MERCURE_PATH,
                               strlen(MERCURE_PATH));
    struct text prefix = {hub[URL_PATHNAME].bytes,
                          found ? (size_t)(found - hub[URL_PATHNAME].bytes) : 0};
    bool is_reserved =
        is_at_or_below(reserved, url[URL_PATHNAME], &scratch) ||
        (text_starts_with(url[URL_PATHNAME], prefix) &&
         is_at_or_below(reserved, text_skip(url[URL_PATHNAME], prefix.length), &scratch));
    buffer_free(&scratch);
    return is_reserved;
}

static bool check_topic(struct text topic, enum mercure_version version, struct text base,
                        struct error *error)
{
    const char *problem = mercure_text_error(topic, version);
    if (problem || (problem = stored_topic_error(topic)))
        return error_set(error, ERROR_BAD_REQUEST, "topic %s", problem);
    /* 0.x does not resolve topics, and so allows "#general" or "mercure". But it must not let a
     * publisher forge the updates that a URL pattern takes for the hub's own. */
    struct text reserved = version == MERCURE_0 ? TEXT(SUBSCRIPTIONS_PATH) : TEXT(MERCURE_PATH);
    if ((version == MERCURE_0 &&
         memmem(topic.bytes, topic.length, MERCURE_PATH, strlen(MERCURE_PATH))) ||
        is_reserved_url(reserved, topic, base))
        return error_set(error, version == MERCURE_0 ? ERROR_FORBIDDEN : ERROR_BAD_REQUEST,
                         "topic is under " MERCURE_PATH ", which is reserved for the hub");
    return true;
}

static bool check_names(const struct publication *update, enum mercure_version version,
                        struct error *error)
{
    struct text id = update->update.id, type = update->event;
    const char *problem;
    if ((problem = mercure_text_error(id, version)))
        return error_set(error, ERROR_BAD_REQUEST, "id %s", problem);
    if (text_equals(id, TEXT(MERCURE_EARLIEST)) || text_starts_with(id, TEXT("#")))
        return error_set(error, ERROR_BAD_REQUEST, "id may not be \"earliest\", or start with #");
    if ((problem = mercure_text_error(type, version)))
        return error_set(error, ERROR_BAD_REQUEST, "type %s", problem);
    if (type.length > PUBLICATION_NAME_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "type is longer than %d bytes",
                         PUBLICATION_NAME_MAX_BYTES);
    if (text_starts_with(type, TEXT("broker.")))
        return error_set(error, ERROR_BAD_REQUEST,
                         "type may not start with \"broker.\", which is the broker's own");
    if (version == MERCURE_1 && text_equals(type, TEXT("mercure")))
        return error_set(error, ERROR_BAD_REQUEST,
                         "type may not be \"mercure\", which is the hub's own");
    return true;
}

bool update_form_read(struct update_form *storage, struct text body, enum mercure_version version,
                      struct text base, struct publication *out, struct error *error)
{
    *out = (struct publication){.topics = storage->topics};
    if (!form_start(&storage->form, body))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    if (!read_fields(storage, out, error))
        return false;
    out->update.is_public = !out->update.is_private;
    out->data = out->data.bytes ? out->data : TEXT("");
    struct text *optional[] = {&out->event, &out->update.id, &out->update.retry};
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (optional[i]->length == 0)
            *optional[i] = TEXT_ABSENT;
    for (size_t i = 0; i < out->topic_count; i++)
        if (!check_topic(out->topics[i], version, base, error))
            return false;
    return check_names(out, version, error);
}

void update_form_free(struct update_form *storage)
{
    form_free(&storage->form);
}
