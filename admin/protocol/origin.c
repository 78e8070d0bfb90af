/* Nearly all commands succeed, so the texts are only copied, and are decoded for a refusal. */
#include "admin/protocol/origin.h"

#include "base/util/json_scanner.h"

/* A topic that does not end within this much of the JSON is left out. */
#define KEPT_TOPICS_BYTES 2048
/* This is one byte more than a record takes, which shows whether a character is cut. */
#define KEPT_SUBJECT_BYTES sizeof((struct request_summary){0}.subject)

static struct command_origin cut(const struct command_origin *origin)
{
    if (!origin->log)
        return (struct command_origin){0};
    struct command_origin kept = *origin;
    kept.subject.length = min_u64(kept.subject.length, KEPT_SUBJECT_BYTES);
    kept.topics.length = min_u64(kept.topics.length, KEPT_TOPICS_BYTES);
    return kept;
}

size_t command_origin_bytes(const struct command_origin *origin)
{
    struct command_origin kept = cut(origin);
    return kept.peer.length + kept.subject.length + kept.topics.length;
}

struct command_origin command_origin_copy(const struct command_origin *origin, char *storage)
{
    struct command_origin copy = cut(origin);
    copy.peer = text_copy(storage, copy.peer);
    copy.subject = text_copy(storage + copy.peer.length, copy.subject);
    copy.topics = text_copy(storage + copy.peer.length + copy.subject.length, copy.topics);
    return copy;
}

static void add_topics(struct request_summary *request, struct text json)
{
    struct json_scanner scanner = json_scan_start(json);
    (void)json_scan_take(&scanner, '[');
    struct json_value value;
    while (json_scan_value(&scanner, &value) && value.kind == JSON_KIND_STRING) {
        char bytes[KEPT_TOPICS_BYTES], *space = bytes;
        struct text topic;
        if (json_scan_decode_string(value.raw, &space, &topic))
            request_summary_add_topic(request, topic);
        (void)json_scan_take(&scanner, ',');
    }
}

void command_origin_record_refusal(const struct command_origin *origin, const struct error *error)
{
    struct command_origin kept = cut(origin);
    if (!kept.log)
        return;
    struct request_summary request = {.subject_verified = true};
    request.has_client = kept.peer.length > 0 && ip_parse(kept.peer, &request.client);
    REFUSAL_SET(request.method, text_from(kept.method));
    REFUSAL_SET(request.path, text_from(kept.path));
    REFUSAL_SET(request.subject, kept.subject);
    if (kept.topics.length > 0)
        add_topics(&request, kept.topics);
    refusal_log_record(kept.log, refusal_kind_of(error->code), text_from(error->message), &request);
}
