/* Lists refusals in one step, since there are at most REFUSALS_KEPT. The cursor is the time of the
 * last one listed, and how many with that time have been passed. */
#include "admin/diagnosis/list_refused.h"

#include "admin/diagnosis/refusals.h"
#include "admin/protocol/json_member.h"
#include "admin/streams/search.h"

#include <inttypes.h>
#include <stdio.h>

struct cursor {
    uint64_t monotonic_us, passed;
};

struct refused_listing {
    struct sliced_job job;
    size_t limit;
    struct cursor after;
    unsigned code;     /* ERROR_NONE matches any */
    bool wants_stream; /* filtered by a stream's id or state, which no refusal has */
    struct search search;
    struct text subject, topic;
    char storage[];
};

static bool has_topic(const struct refusal *refusal, struct text wanted)
{
    for (struct text rest = text_from(refusal->request.topics), topic;
         text_split(&rest, '\n', &topic);)
        if (text_equals(topic, wanted))
            return true;
    return false;
}

static bool has_text(const struct refusal *refusal, const struct search *search)
{
    const struct request_summary *request = &refusal->request;
    char peer[ADDRESS_TEXT_BYTES], status[sizeof "65535"];
    request_summary_format_peer(request, peer);
    (void)snprintf(status, sizeof status, "%u", refusal->kind.status);
    const char *code = refusal_code_name(refusal->kind.code);
    const char *values[] = {status,           code,          refusal->message, peer,
                            request->subject, request->path, request->topics};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (search_matches(search, text_from(values[i])))
            return true;
    return false;
}

static bool matches(const struct refused_listing *listing, const struct refusal *refusal)
{
    return !listing->wants_stream &&
           (listing->code == ERROR_NONE || listing->code == refusal->kind.code) &&
           (!listing->subject.bytes || refusal_has_subject(refusal, listing->subject)) &&
           (!listing->topic.bytes || has_topic(refusal, listing->topic)) &&
           has_text(refusal, &listing->search);
}

static void append_row(struct buffer *out, const struct refusal *refusal)
{
    const struct request_summary *request = &refusal->request;
    char peer[ADDRESS_TEXT_BYTES];
    request_summary_format_peer(request, peer);
    buffer_printf(out, "{\"time_ms\":%" PRIu64 ",\"status\":%u,\"code\":\"%s\"", refusal->wall_ms,
                  refusal->kind.status, refusal_code_name(refusal->kind.code));
    json_member_append_text(out, "message", text_from(refusal->message));
    json_member_append_string(out, "peer", peer);
    json_member_append_string(out, "method", request->method);
    json_member_append_string(out, "path", request->path);
    json_member_append_string(out, "subject", request->subject_verified ? request->subject : "");
    json_member_append_string(out, "claimed_subject",
                              request->subject_verified ? "" : request->subject);
    json_member_append_lines(out, "topics", text_from(request->topics));
    buffer_append_text(out, TEXT("}"));
}

static bool is_past(struct cursor at, struct cursor after)
{
    return at.monotonic_us != after.monotonic_us ? at.monotonic_us < after.monotonic_us
                                                 : at.passed > after.passed;
}

static bool step(struct sliced_job *job, struct slice slice)
{
    (void)slice;
    const struct refused_listing *listing = container_of(job, struct refused_listing, job);
    struct buffer *out = &job->answer;
    struct refusal_walk walk;
    struct cursor at = {0}, last = {0};
    size_t rows = 0;
    refusal_walk_begin(&walk, job->admin);
    buffer_append_text(out, TEXT(",\"requests\":["));
    for (struct refusal refusal; refusal_walk_next(&walk, &refusal);) {
        at = (struct cursor){refusal.monotonic_us,
                             refusal.monotonic_us == at.monotonic_us ? at.passed + 1 : 1};
        if (!is_past(at, listing->after) || !matches(listing, &refusal))
            continue;
        if (rows == listing->limit) {
            buffer_printf(out, "],\"next\":\"%" PRIu64 "-%" PRIu64 "\"", last.monotonic_us,
                          last.passed);
            return true;
        }
        buffer_append(out, ",", rows++ > 0);
        append_row(out, &refusal);
        last = at;
    }
    buffer_append_text(out, TEXT("],\"next\":null"));
    return true;
}

static bool read_cursor(struct text after, struct cursor *out, struct error *error)
{
    *out = (struct cursor){.monotonic_us = UINT64_MAX};
    struct text time;
    return after.length == 0 ||
           (text_split(&after, '-', &time) && text_to_u64(time, &out->monotonic_us) &&
            text_to_u64(after, &out->passed)) ||
           admin_request_refuse_cursor(error);
}

struct sliced_job *list_refused(struct admin *admin, struct admin_request *request)
{
    struct text subject = TEXT_ABSENT, topic = TEXT_ABSENT, code = TEXT_ABSENT, after = TEXT_ABSENT;
    struct text id = TEXT_ABSENT, state = TEXT_ABSENT;
    struct search search;
    size_t limit = REFUSALS_KEPT;
    struct cursor cursor;
    if (!admin_request_text(request, FIELD_SUBJECT, &subject) ||
        !admin_request_text(request, FIELD_TOPIC, &topic) ||
        !admin_request_text(request, FIELD_CODE, &code) ||
        !admin_request_text(request, FIELD_ID, &id) ||
        !admin_request_text(request, FIELD_STATE, &state) || !search_read(&search, request) ||
        !admin_request_text(request, FIELD_AFTER, &after) ||
        !admin_request_limit(request, REFUSALS_KEPT, &limit) ||
        !read_cursor(after, &cursor, request->error))
        return NULL;
    if (code.bytes && refusal_code_find(code) == ERROR_NONE) {
        error_set(request->error, ERROR_BAD_REQUEST,
                  "\"code\" must be an error code, such as unauthorized, or else overloaded, "
                  "shutdown or tls_handshake");
        return NULL;
    }
    struct refused_listing *listing =
        job_new(admin, sizeof *listing + subject.length + topic.length, request->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->limit = limit;
    listing->after = cursor;
    listing->wants_stream = id.bytes || state.bytes;
    listing->search = search;
    listing->code = refusal_code_find(code);
    listing->subject = text_copy(listing->storage, subject);
    listing->topic = text_copy(listing->storage + subject.length, topic);
    return &listing->job;
}
