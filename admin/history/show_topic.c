/* Reads the topic's row, and then counts its subscribers in the stream tables. */
#include "admin/history/show_topic.h"

#include "admin/history/readers.h"
#include "admin/streams/iterator.h"

#include <inttypes.h>

struct topic_job {
    struct sliced_job job;
    uint64_t waiting_since_ms;
    struct stream_iterator iterator;
    struct buffer scratch;
    uint64_t subscribers;
    struct text topic;
    char storage[];
};

static const char *state_of(const struct topic_row *row)
{
    if (row->end)
        return row->flags & TOPIC_ABANDONED ? "abandoned" : "finished";
    return row->created ? "open" : "unknown";
}

static void write_row(struct buffer *out, const struct topic_row *row, const struct log_reader *log)
{
    buffer_printf(out,
                  ",\"state\":\"%s\",\"events\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"last_id\":",
                  state_of(row), row->events, row->bytes);
    char id[EVENT_ID_BYTES];
    if (row->created && row->last_event)
        buffer_append_json(out, (struct text){id, log_reader_format_id(log, row->last_event, id)});
    else
        buffer_append_text(out, TEXT("null"));
}

static bool count_stream(void *context, const struct iterator_item *item)
{
    struct topic_job *topic_job = context;
    struct stream_snapshot stream;
    topic_job->subscribers += stream_table_snapshot(item->worker->stream_table, item->index,
                                                    &stream, &topic_job->scratch) &&
                              stream.status.reason == REASON_NONE &&
                              any_selector_covers(stream.selectors, topic_job->topic);
    topic_job->job.answer.failed |= topic_job->scratch.failed;
    return true;
}

static bool step(struct sliced_job *job, struct slice slice)
{
    struct topic_job *topic_job = container_of(job, struct topic_job, job);
    if (job->answer.length == 0) {
        struct selection readers;
        struct topic_row row;
        if (!history_readers_lend(job, &readers))
            return true;
        if (topic_reader_row(readers.topics, topic_job->topic, &row) != INDEX_OK)
            return history_readers_retry(job, &topic_job->waiting_since_ms);
        write_row(&job->answer, &row, readers.log);
    }
    if (iterator_run(&topic_job->iterator, job->admin, slice, count_stream, topic_job) !=
        ITERATOR_DONE)
        return false;
    buffer_printf(&job->answer, ",\"subscribers\":%" PRIu64, topic_job->subscribers);
    return true;
}

static void release(struct sliced_job *job)
{
    buffer_free(&container_of(job, struct topic_job, job)->scratch);
}

struct sliced_job *show_topic(struct admin *admin, struct admin_request *request)
{
    struct text topic = TEXT_ABSENT;
    if (!admin_request_text(request, FIELD_TOPIC, &topic))
        return NULL;
    const char *error_text = selector_is_wildcard(topic)
                                 ? "is a wildcard; the command topics lists several topics"
                                 : topic_error(topic);
    if (error_text) {
        error_set(request->error, ERROR_BAD_REQUEST, "\"topic\" %s", error_text);
        return NULL;
    }
    struct topic_job *topic_job = job_new(admin, sizeof *topic_job + topic.length, request->error);
    if (!topic_job)
        return NULL;
    topic_job->job.step = step;
    topic_job->job.release = release;
    topic_job->iterator.scope = SCOPE_ALL;
    topic_job->topic = text_copy(topic_job->storage, topic);
    return &topic_job->job;
}
