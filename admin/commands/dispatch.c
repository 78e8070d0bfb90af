/* The table of admin commands, and the handlers of those that are only passed on to the master:
 * publish, finish, close, revoke and reload. */
#include "admin/commands/table.h"

#include "admin/commands/health.h"
#include "admin/commands/list_ended.h"
#include "admin/commands/list_streams.h"
#include "admin/commands/list_topics.h"
#include "admin/commands/paging.h"
#include "admin/commands/stats.h"
#include "admin/context.h"
#include "admin/streams/worker_totals.h"

#define DEFAULT_REVOCATION_MS ((uint64_t)24 * 60 * 60 * 1000)
#define SHOWN_NAME_BYTES 64

static bool submit(struct admin *admin, struct admin_request *request, enum publication_kind kind,
                   struct reply *reply, enum reply_shape shape)
{
    struct text topics[SELECTORS_MAX];
    struct publication publication;
    if (!admin_request_publication(request, &publication, topics))
        return false;
    publication.kind = kind;
    publication.final |= kind == PUBLICATION_PUBLISH && !publication.data.bytes;
    admin->master.publish(admin->master.context, &publication, reply_completion(reply, shape));
    return true;
}

/* Handles both `publish` and `finish`. A publication without `data` only finishes its topics. */
static bool execute_publish(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    return submit(admin, request, PUBLICATION_PUBLISH, reply, REPLY_ID);
}

static bool execute_touch(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    return submit(admin, request, PUBLICATION_TOUCH, reply, REPLY_PLAIN);
}

static bool execute_delete(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    return submit(admin, request, PUBLICATION_DELETE, reply, REPLY_DELETED);
}

static bool close_matching(struct admin *admin, const struct filter *filter, struct reply *reply,
                           struct error *error)
{
    if (!filter->by_id && !filter->topic.bytes && !filter->subject.bytes)
        return error_set(error, ERROR_BAD_REQUEST,
                         "close needs at least one of \"id\", \"topic\" and \"subject\"");
    const struct worker_entry *worker = worker_totals_next_worker(admin->totals, filter->serial);
    if (filter->by_id && (!worker || worker->serial != filter->serial ||
                          filter->handle.index >= STREAM_TABLE_MAX_SLOTS)) {
        reply_succeed(reply, TEXT(",\"closed\":0"));
        return true;
    }
    struct stream_filter to_close = {filter->by_id, filter->handle, filter->topic, filter->subject};
    admin->master.close(admin->master.context, filter->serial, &to_close,
                        reply_completion(reply, REPLY_CLOSED));
    return true;
}

static bool execute_close(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    struct filter filter;
    bool is_accepted =
        filter_read(&filter, request) && close_matching(admin, &filter, reply, request->error);
    filter_free(&filter);
    return is_accepted;
}

static bool execute_revoke(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    struct text subject = TEXT_ABSENT;
    uint64_t for_ms = DEFAULT_REVOCATION_MS;
    if (!admin_request_text(request, FIELD_SUBJECT, &subject) ||
        !admin_request_duration(request, FIELD_FOR, &for_ms))
        return false;
    if (subject.length == 0 || subject.length > SUBJECT_MAX_BYTES)
        return error_set(request->error, ERROR_BAD_REQUEST,
                         "\"subject\" must be 1 to %d bytes long", SUBJECT_MAX_BYTES);
    admin->master.revoke(admin->master.context, subject, for_ms,
                         reply_completion(reply, REPLY_CLOSED));
    return true;
}

static bool execute_reload(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    (void)request;
    admin->master.reload(admin->master.context, reply_completion(reply, REPLY_PLAIN));
    return true;
}

static struct job *create_stats_job(struct admin *admin, struct admin_request *request)
{
    return stats_snapshot_job_new(admin, stats_write, request->error);
}

static struct job *create_health_job(struct admin *admin, struct admin_request *request)
{
    return stats_snapshot_job_new(admin, health_write, request->error);
}

#define LISTING_FIELDS (FILTER_FIELDS | PAGE_FIELDS)

static const struct command commands[] = {
    {"publish",
     FIELD_BIT(TOPIC) | FIELD_BIT(DATA) | FIELD_BIT(EVENT) | FIELD_BIT(KEY) | FIELD_BIT(FINAL) |
         FIELD_BIT(FINISH_AFTER) | FIELD_BIT(FIRST) | FIELD_BIT(TTL),
     FIELD_BIT(TOPIC) | FIELD_BIT(DATA), .is_publishing = true, .execute = execute_publish},
    {"finish", FIELD_BIT(TOPIC), FIELD_BIT(TOPIC), .is_publishing = true,
     .execute = execute_publish},
    {"touch", FIELD_BIT(TOPIC) | FIELD_BIT(FINISH_AFTER), FIELD_BIT(TOPIC), .is_publishing = true,
     .execute = execute_touch},
    {"delete", FIELD_BIT(TOPIC), FIELD_BIT(TOPIC), .execute = execute_delete},
    {"stats", .create_job = create_stats_job},
    {"health", .create_job = create_health_job},
    {"streams", LISTING_FIELDS, .create_job = list_streams},
    {"stuck", LISTING_FIELDS, .create_job = list_stuck},
    {"leaked", LISTING_FIELDS, .create_job = list_leaked},
    {"ended", LISTING_FIELDS | FIELD_BIT(REASON), .create_job = list_ended},
    {"topics", PAGE_FIELDS | FIELD_BIT(PREFIX) | FIELD_BIT(SORT), .create_job = list_topics},
    {"watch", FILTER_FIELDS, .is_watch = true},
    {"close", FIELD_BIT(ID) | FIELD_BIT(TOPIC) | FIELD_BIT(SUBJECT), .execute = execute_close},
    {"revoke", FIELD_BIT(SUBJECT) | FIELD_BIT(FOR), FIELD_BIT(SUBJECT), .execute = execute_revoke},
    {"reload", .execute = execute_reload},
};

static void refuse_unknown_command(struct text name, struct error *error)
{
    struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", commands[i].name);
    name.length = min_u64(name.length, SHOWN_NAME_BYTES);
    error_set(error, ERROR_UNKNOWN_COMMAND, "there is no command \"%.*s\"; there are %.*s",
              TEXT_FORMAT(name), TEXT_FORMAT(buffer_text(&known)));
    buffer_free(&known);
}

const struct command *command_find(struct admin_request *request, bool is_publish_socket)
{
    struct text name = TEXT_ABSENT;
    if (!admin_request_text(request, FIELD_CMD, &name))
        return NULL;
    if (!name.bytes) {
        error_set(request->error, ERROR_BAD_REQUEST,
                  "\"cmd\" is missing; a request looks like {\"cmd\":\"stats\"}");
        return NULL;
    }
    for (const struct command *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        if (!text_equals(name, text_from(command->name)))
            continue;
        if (is_publish_socket && !command->is_publishing) {
            error_set(
                request->error, ERROR_FORBIDDEN,
                "this socket takes only publish, finish and touch; send %s to the admin socket",
                command->name);
            return NULL;
        }
        return admin_request_check_fields(request, name, command->fields, command->required)
                   ? command
                   : NULL;
    }
    refuse_unknown_command(name, request->error);
    return NULL;
}
