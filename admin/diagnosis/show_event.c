/* Finds an event by its id or its idempotency key, and says when and by whom it was published. */
#include "admin/diagnosis/show_event.h"

#include "admin/context.h"
#include "admin/diagnosis/event_facts.h"
#include "admin/protocol/json_member.h"

#include <inttypes.h>

struct event_job {
    struct sliced_job job;
    struct event_facts facts;
};

static struct text unless_empty(const struct buffer *buffer)
{
    return buffer->length > 0 ? buffer_text(buffer) : TEXT_ABSENT;
}

static void append_publisher(struct buffer *out, const struct event_facts *facts)
{
    buffer_append_text(out, TEXT(",\"publisher\":{\"subject\":"));
    if (facts->subject.length > 0)
        buffer_append_json(out, buffer_text(&facts->subject));
    else
        buffer_append_text(out, TEXT("null"));
    json_member_append_text(out, "peer", unless_empty(&facts->peer));
    buffer_append_text(out, TEXT("}"));
}

static bool step(struct sliced_job *job, struct slice slice)
{
    (void)slice;
    struct event_facts *facts = &container_of(job, struct event_job, job)->facts;
    enum event_lookup lookup = event_facts_read(facts, job);
    if (lookup != EVENT_FOUND)
        return lookup == EVENT_FAILED;
    struct buffer *out = &job->answer;
    char id[EVENT_ID_BYTES];
    event_id_format(facts->id, id);
    buffer_printf(out, ",\"id\":\"%s\",\"retained\":%s", id, facts->is_retained ? "true" : "false");
    json_member_append_lines(out, "topics", buffer_text(&facts->topics));
    if (!facts->is_retained) {
        buffer_append_text(out, TEXT(",\"time_ms\":null,\"bytes\":null,\"publisher\":null"));
        return true;
    }
    buffer_printf(out, ",\"time_ms\":%" PRIu64 ",\"bytes\":%" PRIu64, facts->time_ms, facts->bytes);
    append_publisher(out, facts);
    return true;
}

static void release(struct sliced_job *job)
{
    event_facts_free(&container_of(job, struct event_job, job)->facts);
}

static bool read_request(const struct admin *admin, struct admin_request *request,
                         struct event_facts *facts)
{
    struct text id = TEXT_ABSENT, key = TEXT_ABSENT, topic = TEXT_ABSENT;
    struct error *error = request->error;
    if (!admin_request_text(request, FIELD_ID, &id) ||
        !admin_request_text(request, FIELD_KEY, &key) ||
        !admin_request_text(request, FIELD_TOPIC, &topic))
        return false;
    if ((id.bytes != NULL) == (key.bytes != NULL))
        return error_set(error, ERROR_BAD_REQUEST, "event needs either \"id\" or \"key\"");
    if (id.bytes)
        return event_facts_set_id(facts, "id", id, error);
    if (key.length == 0 || key.length > PUBLICATION_NAME_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "\"key\" must be 1 to %d bytes long",
                         PUBLICATION_NAME_MAX_BYTES);
    const char *problem = topic.bytes ? selector_error(topic) : NULL;
    if (problem)
        return error_set(error, ERROR_BAD_REQUEST, "\"topic\" %s", problem);
    return admin->master.find_key(admin->master.context, key, topic, &facts->position, error);
}

struct sliced_job *show_event(struct admin *admin, struct admin_request *request)
{
    struct event_facts facts = {0};
    struct event_job *event_job = read_request(admin, request, &facts)
                                      ? job_new(admin, sizeof *event_job, request->error)
                                      : NULL;
    if (!event_job)
        return NULL;
    event_job->job.step = step;
    event_job->job.release = release;
    event_job->facts = facts;
    return &event_job->job;
}
