/* Writes a subscription's name, and derives its document from that name. */
#include "shm/presence/subscriptions.h"

#include "base/pattern/canonical_url.h"

void subscription_append_name(struct buffer *out, enum subscription_kind kind, struct text selector,
                              struct text subscriber)
{
    static const char *const starts[] = {
        [SUBSCRIPTION_TOPIC] = "0/",
        [SUBSCRIPTION_EXACT] = "1/exact/",
        [SUBSCRIPTION_URL_PATTERN] = "1/urlpattern/",
    };
    buffer_append_text(out, text_from(starts[kind]));
    percent_encode(out, selector);
    buffer_append_text(out, TEXT("/"));
    percent_encode(out, subscriber);
}

void subscription_append_id(struct buffer *out, const struct config *config, struct text path)
{
    struct buffer id = {0};
    buffer_printf(&id, "%s" SUBSCRIPTIONS_PATH "%.*s", config->base_path ? config->base_path : "",
                  TEXT_FORMAT(path));
    buffer_append_text(out, TEXT("\"id\":"));
    buffer_append_json(out, buffer_text(&id));
    out->failed |= id.failed;
    buffer_free(&id);
}

/* Appends a member whose value is the next segment of the name. */
static void append_segment(struct buffer *out, const char *member, struct text *rest)
{
    struct buffer decoded = {0};
    struct text segment = TEXT("");
    text_split(rest, '/', &segment);
    percent_decode(&decoded, segment);
    buffer_printf(out, ",\"%s\":", member);
    buffer_append_json(out, buffer_text(&decoded));
    out->failed |= decoded.failed;
    buffer_free(&decoded);
}

void subscription_append_json(struct buffer *out, const struct config *config,
                              const struct presence_member *member, bool is_active)
{
    bool is_old = subscription_version(member) == MERCURE_0;
    struct text rest = member->subject, version;
    text_split(&rest, '/', &version);
    buffer_append_text(out, is_old ? TEXT("{" SUBSCRIPTION_CONTEXT ",\"type\":\"Subscription\",")
                                   : TEXT("{\"type\":\"subscription\","));
    subscription_append_id(out, config, text_skip(member->subject, version.length));
    if (!is_old)
        append_segment(out, "match_type", &rest);
    append_segment(out, is_old ? "topic" : "match", &rest);
    append_segment(out, "subscriber", &rest);
    buffer_printf(out, ",\"active\":%s", is_active ? "true" : "false");
    if (member->info.length > 0)
        buffer_printf(out, ",\"payload\":%.*s", TEXT_FORMAT(member->info));
    buffer_append_text(out, TEXT("}"));
}
