/* The table of the functions that implement the commands. Those that only pass a command on to the
 * master are in this file too. */
#include "admin/commands/dispatch.h"

#include "admin/commands/health.h"
#include "admin/commands/list_ended.h"
#include "admin/commands/list_members.h"
#include "admin/commands/list_streams.h"
#include "admin/commands/list_topics.h"
#include "admin/commands/stats.h"
#include "admin/context.h"
#include "admin/diagnosis/busiest.h"
#include "admin/diagnosis/list_refused.h"
#include "admin/diagnosis/show_event.h"
#include "admin/diagnosis/why.h"
#include "admin/history/list_events.h"
#include "admin/history/show_topic.h"
#include "admin/protocol/access.h"
#include "admin/protocol/json_member.h"
#include "admin/streams/filter.h"
#include "admin/streams/worker_totals.h"

#include <assert.h>

#define DEFAULT_REVOCATION_MS ((uint64_t)24 * 60 * 60 * 1000)

static bool submit(struct admin *admin, struct admin_request *request, enum publication_kind kind,
                   struct reply *reply, enum reply_shape shape)
{
    struct text topics[SELECTORS_MAX];
    struct publication publication;
    if (!admin_request_publication(request, &publication, topics))
        return false;
    publication.kind = kind;
    if (request->caller)
        publication.peer = request->caller->peer;
    if (request->caller && request->caller->claims)
        publication.subject = request->caller->claims->subject;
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
    if (subject.length == 0 || subject.length > STORED_SUBJECT_MAX_BYTES)
        return error_set(request->error, ERROR_BAD_REQUEST,
                         "\"subject\" must be 1 to %d bytes long", STORED_SUBJECT_MAX_BYTES);
    admin->master.revoke(admin->master.context, subject, for_ms,
                         reply_completion(reply, REPLY_CLOSED));
    return true;
}

static bool execute_backup(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    struct text dir = TEXT_ABSENT;
    if (!admin_request_text(request, FIELD_DIR, &dir))
        return false;
    admin->master.backup(admin->master.context, dir, reply_completion(reply, REPLY_BYTES));
    return true;
}

static bool execute_reload(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    (void)request;
    admin->master.reload(admin->master.context, reply_completion(reply, REPLY_PLAIN));
    return true;
}

static bool execute_pass(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    char pass[OPERATOR_PASS_BYTES];
    if (!admin->master.issue_pass(admin->master.context, pass))
        return error_set(request->error, ERROR_UNAVAILABLE, "the kernel gives no random bytes");
    struct buffer members = {0};
    json_member_append_string(&members, "token", pass);
    json_member_append_text(&members, "base_path",
                            text_from(admin->config->base_path ? admin->config->base_path : ""));
    bool is_written = !members.failed;
    if (is_written)
        reply_succeed(reply, buffer_text(&members));
    buffer_free(&members);
    return is_written ||
           error_set(request->error, ERROR_UNAVAILABLE, "the broker is out of memory");
}

static bool execute_upgrade(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    (void)request;
    admin->master.upgrade(admin->master.context, reply_completion(reply, REPLY_UPGRADED));
    return true;
}

static struct sliced_job *create_stats_job(struct admin *admin, struct admin_request *request)
{
    return stats_snapshot_job_new(admin, stats_write, request->error);
}

static struct sliced_job *create_health_job(struct admin *admin, struct admin_request *request)
{
    return stats_snapshot_job_new(admin, health_write, request->error);
}

/* Each command has one of the two functions. `execute` passes the command to the master, which
 * finishes `reply` at once or later. `create_job` returns a job that builds the reply in slices. On
 * failure they return false or NULL, and set the request's error. */
static const struct implementation {
    const char *name;
    bool (*execute)(struct admin *admin, struct admin_request *request, struct reply *reply);
    struct sliced_job *(*create_job)(struct admin *admin, struct admin_request *request);
} implementations[] = {
    {"publish", .execute = execute_publish},   {"finish", .execute = execute_publish},
    {"touch", .execute = execute_touch},       {"delete", .execute = execute_delete},
    {"topic", .create_job = show_topic},       {"history", .create_job = list_events},
    {"topics", .create_job = list_topics},     {"health", .create_job = create_health_job},
    {"stats", .create_job = create_stats_job}, {"streams", .create_job = list_streams},
    {"stuck", .create_job = list_stuck},       {"leaked", .create_job = list_leaked},
    {"ended", .create_job = list_ended},       {"close", .execute = execute_close},
    {"revoke", .execute = execute_revoke},     {"presence", .execute = list_members},
    {"reload", .execute = execute_reload},     {"refused", .create_job = list_refused},
    {"event", .create_job = show_event},       {"publishers", .create_job = list_publishers},
    {"why", .create_job = explain_delivery},   {"pass", .execute = execute_pass},
    {"upgrade", .execute = execute_upgrade},   {"backup", .execute = execute_backup},
};

static void on_job_finished(void *owner, struct sliced_job *job)
{
    struct running_command *running = owner;
    if (job->answer.failed)
        reply_fail(running->reply,
                   &(struct error){ERROR_UNAVAILABLE, "the broker is out of memory"});
    else if (job->error)
        reply_fail(running->reply, job->error);
    else
        reply_succeed(running->reply, buffer_text(&job->answer));
    job_free(job);
    running->job = NULL;
}

static const struct implementation *implementation_of(const struct command_spec *command)
{
    const struct implementation *found = implementations;
    while (strcmp(found->name, command->name) != 0) {
        found++;
        assert(found < implementations + COUNT_OF(implementations));
    }
    return found;
}

struct sliced_job *command_create_job(struct admin *admin, const struct command_spec *command,
                                      struct admin_request *request)
{
    return implementation_of(command)->create_job(admin, request);
}

static bool has_star(struct json_value value)
{
    return value.raw.length > 0 && memchr(value.raw.bytes, '*', value.raw.length);
}

/* Looks at the strings as they were written, since a field can be decoded only once. */
static void warn_of_literal_stars(const struct admin_request *request, struct reply *reply)
{
    if (has_star(request->fields[FIELD_PREFIX]))
        reply_warn(reply, "prefix", "has a \"*\" that is taken literally; a prefix needs none");
    if (!has_star(request->fields[FIELD_TOPIC]))
        return;
    struct json_scanner scanner = json_scan_start(request->fields[FIELD_TOPIC].raw);
    (void)json_scan_take(&scanner, '[');
    struct json_value topic;
    while (json_scan_value(&scanner, &topic) && topic.kind == JSON_KIND_STRING) {
        const char *problem =
            selector_warning((struct text){topic.raw.bytes + 1, topic.raw.length - 2});
        if (problem)
            reply_warn(reply, "topic", problem);
        (void)json_scan_take(&scanner, ',');
    }
}

bool command_start(struct admin *admin, const struct command_spec *command,
                   struct admin_request *request, struct reply *reply,
                   struct running_command *running)
{
    const struct implementation *found = implementation_of(command);
    warn_of_literal_stars(request, reply);
    if (found->execute)
        return found->execute(admin, request, reply);
    *running = (struct running_command){found->create_job(admin, request), reply};
    if (running->job)
        job_start(running->job, on_job_finished, running);
    return running->job != NULL;
}

void command_cancel(struct running_command *running)
{
    if (!running->job)
        return;
    job_free(running->job);
    running->job = NULL;
    reply_succeed(running->reply, TEXT(""));
}
