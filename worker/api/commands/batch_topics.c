/* This only decides what to ask. The master checks each line against the answer. */
#include "worker/api/commands/batch_topics.h"

#include "base/commands/table.h"
#include "base/model/topic.h"
#include "base/util/json_load.h"

/* `named` is a string or an array of them. Anything else gives an absent text. */
static struct text topic_at(const json_t *named, size_t index)
{
    return text_from(
        json_string_value(json_is_array(named) ? json_array_get(named, index) : named));
}

static bool add_line(json_t *names, const json_t *line, const struct config *config)
{
    struct error ignored;
    struct text name = text_from(json_string_value(json_object_get(line, "cmd")));
    const struct command_spec *command = name.bytes ? command_spec_find(name, &ignored) : NULL;
    const json_t *named = json_object_get(line, "topic");
    size_t count = json_is_array(named) ? json_array_size(named) : json_is_string(named);
    if (!command || !(command->access & ACCESS_BIT(SUBSCRIBE)) || count > config->limits.selectors)
        return true;

    bool needs_token = !(command->access & ACCESS_BIT(PUBLIC));
    for (size_t i = 0; i < count; i++) {
        if (!topic_at(named, i).bytes || selector_error(topic_at(named, i)))
            return true;
        needs_token =
            needs_token || !config_texts_cover(config->auth.public_selectors, topic_at(named, i));
    }
    for (size_t i = 0; needs_token && i < count; i++)
        if (json_object_set_new(names, topic_at(named, i).bytes, json_null()) != 0)
            return false;
    return true;
}

bool batch_topics_read(struct batch_topics *out, struct text body, const struct config *config)
{
    *out = (struct batch_topics){.names = json_object()};
    bool ok = out->names != NULL;
    for (struct text line; ok && body.length > 0 && text_split(&body, '\n', &line);) {
        json_t *fields = json_load_text(line, JSON_DECODE_INT_AS_REAL, NULL);
        ok = add_line(out->names, fields, config);
        json_decref(fields);
    }
    for (void *at = json_object_iter(out->names); at; at = json_object_iter_next(out->names, at)) {
        struct text topic = text_from(json_object_iter_key(at));
        buffer_append(&out->texts, &topic, sizeof topic);
        out->count++;
    }
    return ok && !out->texts.failed;
}

void batch_topics_free(struct batch_topics *topics)
{
    json_decref(topics->names);
    buffer_free(&topics->texts);
}
