/* The table, and the commands that only pass something on to the host. */
#include "admin/commands/table.h"

#include "admin/commands/health.h"
#include "admin/commands/list_ended.h"
#include "admin/commands/list_streams.h"
#include "admin/commands/list_topics.h"
#include "admin/commands/paging.h"
#include "admin/commands/stats.h"
#include "admin/context.h"

#define DEFAULT_REVOCATION_MS ((uint64_t)24 * 60 * 60 * 1000)
#define SHOWN_NAME_BYTES 64

/* Without `data`, the host finishes the topics. */
static bool act_publish(struct admin *admin, struct call *call, struct reply *reply)
{
    struct text topics[SELECTORS_MAX];
    struct publication publication;
    if (!call_publication(call, &publication, topics))
        return false;
    publication.final |= !publication.data.bytes;
    admin->host.publish(admin->host.context, &publication, reply_completion(reply, REPLY_ID));
    return true;
}

static bool close_chosen(struct admin *admin, const struct filter *filter, struct reply *reply,
                         struct error *error)
{
    if (!filter->by_id && !filter->topic.bytes && !filter->subject.bytes)
        return error_set(error, ERROR_BAD_REQUEST,
                         "close needs at least one of \"id\", \"topic\" and \"subject\"");
    const struct worker_slot *worker_slot = books_worker_slot_from(&admin->books, filter->serial);
    if (filter->by_id && (!worker_slot || worker_slot->serial != filter->serial ||
                          filter->handle.index >= STREAM_TABLE_MAX_SLOTS)) {
        reply_succeed(reply, TEXT(",\"closed\":0"));
        return true;
    }
    struct stream_filter to_close = {filter->by_id, filter->handle, filter->topic, filter->subject};
    admin->host.close(admin->host.context, filter->serial, &to_close,
                      reply_completion(reply, REPLY_CLOSED));
    return true;
}

static bool act_close(struct admin *admin, struct call *call, struct reply *reply)
{
    struct filter filter;
    bool is_taken = filter_read(&filter, call) && close_chosen(admin, &filter, reply, call->error);
    filter_free(&filter);
    return is_taken;
}

static bool act_revoke(struct admin *admin, struct call *call, struct reply *reply)
{
    struct text subject = TEXT_ABSENT;
    uint64_t for_ms = DEFAULT_REVOCATION_MS;
    if (!call_text(call, FIELD_SUBJECT, &subject) || !call_duration(call, FIELD_FOR, &for_ms))
        return false;
    if (subject.length == 0 || subject.length > SUBJECT_MAX_BYTES)
        return error_set(call->error, ERROR_BAD_REQUEST, "\"subject\" must be 1 to %d bytes long",
                         SUBJECT_MAX_BYTES);
    admin->host.revoke(admin->host.context, subject, for_ms, reply_completion(reply, REPLY_CLOSED));
    return true;
}

static bool act_reload(struct admin *admin, struct call *call, struct reply *reply)
{
    (void)call;
    admin->host.reload(admin->host.context, reply_completion(reply, REPLY_PLAIN));
    return true;
}

static struct job *ask_stats(struct admin *admin, struct call *call)
{
    return census_take(admin, stats_write, call->error);
}

static struct job *ask_health(struct admin *admin, struct call *call)
{
    return census_take(admin, health_write, call->error);
}

#define LISTING_FIELDS (FILTER_FIELDS | PAGE_FIELDS)

static const struct command commands[] = {
    {"publish",
     FIELD_BIT(TOPIC) | FIELD_BIT(DATA) | FIELD_BIT(EVENT) | FIELD_BIT(KEY) | FIELD_BIT(FINAL) |
         FIELD_BIT(FINISH_AFTER),
     FIELD_BIT(TOPIC) | FIELD_BIT(DATA), .is_publishing = true, .act = act_publish},
    {"finish", FIELD_BIT(TOPIC), FIELD_BIT(TOPIC), .is_publishing = true, .act = act_publish},
    {"stats", .ask = ask_stats},
    {"health", .ask = ask_health},
    {"streams", LISTING_FIELDS, .ask = listing_streams},
    {"stuck", LISTING_FIELDS, .ask = listing_stuck},
    {"leaked", LISTING_FIELDS, .ask = listing_leaked},
    {"ended", LISTING_FIELDS | FIELD_BIT(REASON), .ask = ended_list},
    {"topics", PAGE_FIELDS | FIELD_BIT(PREFIX) | FIELD_BIT(SORT), .ask = topic_listing_begin},
    {"watch", FILTER_FIELDS, .is_watch = true},
    {"close", FIELD_BIT(ID) | FIELD_BIT(TOPIC) | FIELD_BIT(SUBJECT), .act = act_close},
    {"revoke", FIELD_BIT(SUBJECT) | FIELD_BIT(FOR), FIELD_BIT(SUBJECT), .act = act_revoke},
    {"reload", .act = act_reload},
};

static void refuse_name(struct text name, struct error *error)
{
    struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", commands[i].name);
    name.length = min_u64(name.length, SHOWN_NAME_BYTES);
    error_set(error, ERROR_UNKNOWN_COMMAND, "there is no command \"%.*s\"; there are %.*s",
              TEXT_FORMAT(name), TEXT_FORMAT(buffer_text(&known)));
    buffer_free(&known);
}

const struct command *command_find(struct call *call, bool is_publish_socket)
{
    struct text name = TEXT_ABSENT;
    if (!call_text(call, FIELD_CMD, &name))
        return NULL;
    if (!name.bytes) {
        error_set(call->error, ERROR_BAD_REQUEST,
                  "\"cmd\" is missing; a request looks like {\"cmd\":\"stats\"}");
        return NULL;
    }
    for (const struct command *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        if (!text_equals(name, text_from(command->name)))
            continue;
        if (is_publish_socket && !command->is_publishing) {
            error_set(call->error, ERROR_FORBIDDEN,
                      "this socket takes publish and finish alone; send %s to the admin socket",
                      command->name);
            return NULL;
        }
        return call_check_fields(call, name, command->fields, command->required) ? command : NULL;
    }
    refuse_name(name, call->error);
    return NULL;
}
