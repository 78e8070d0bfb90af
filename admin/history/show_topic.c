/* Reads the topic's row, and then counts its subscribers in the stream tables.
 *
 * The row includes private events. If the topic has had any and the caller may not read them, the
 * job reads the topic's events in between, and counts only the others. */
#include "admin/history/show_topic.h"

#include "admin/history/readers.h"
#include "admin/history/walk.h"
#include "admin/protocol/access.h"
#include "admin/streams/iterator.h"

#include <inttypes.h>

enum stage {
    STAGE_ROW,
    STAGE_RECOUNT, /* without the private events */
    STAGE_SUBSCRIBERS,
};

struct topic_job {
    struct sliced_job job;
    enum stage stage;
    uint64_t waiting_since_ms;
    bool may_read_private;
    struct topic_row row; /* as the caller may see it */
    struct walk walk;
    struct stream_iterator iterator;
    struct buffer scratch;
    uint64_t subscribers;
    struct text topic;
    char storage[];
};

static enum walk_result read_row(struct topic_job *topic_job, const struct selection *selection)
{
    struct topic_row *row = &topic_job->row;
    if (topic_reader_row(selection->topics, topic_job->topic, row) != INDEX_OK)
        return WALK_RETRY;
    if (topic_job->may_read_private || !(row->flags & TOPIC_HAS_PRIVATE) || !row->created)
        return WALK_END;
    topic_job->stage = STAGE_RECOUNT;
    topic_job->walk = (struct walk){.after = max_u64(row->created, row->first_readable) - 1,
                                    .through = row->last_event};
    row->events = row->bytes = row->last_event = 0;
    /* The record that created the topic is gone, and may have been private. */
    if (max_u64(row->evicted, row->trimmed) >= row->created)
        row->created = 0;
    return WALK_AGAIN;
}

/* The row keeps a `created` only if the caller could know of the topic without a private event. */
static enum walk_result recount_event(struct topic_job *topic_job,
                                      const struct selection *selection)
{
    uint64_t position;
    enum walk_result result = walk_peek(&topic_job->walk, selection, &position);
    if (result != WALK_FOUND)
        return result;
    struct log_entry entry;
    struct text topic;
    enum selected selected = selection_read(selection, position, &entry, &topic);
    if (selected == SELECTED_RETRY)
        return WALK_RETRY;
    topic_job->walk.taken++;
    struct topic_row *row = &topic_job->row;
    if (selected == SELECTED_READABLE && !entry.is_end) {
        row->created = row->created ? row->created : position;
        row->events++;
        row->bytes += entry.record->length;
        row->last_event = position;
    } else if (position == row->created) {
        row->created = 0;
    }
    return WALK_AGAIN;
}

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
    struct selection selection = {.selectors = &topic_job->topic, .count = 1};
    if (topic_job->stage != STAGE_SUBSCRIBERS && !history_readers_lend(job, &selection))
        return true;
    while (topic_job->stage != STAGE_SUBSCRIBERS) {
        enum walk_result result =
            (topic_job->stage == STAGE_ROW ? read_row : recount_event)(topic_job, &selection);
        if (result == WALK_RETRY)
            return history_readers_retry(job, &topic_job->waiting_since_ms);
        topic_job->waiting_since_ms = 0;
        if (result == WALK_END) {
            write_row(&job->answer, &topic_job->row, selection.log);
            topic_job->stage = STAGE_SUBSCRIBERS;
        } else if (slice_is_over(slice)) {
            return false;
        }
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
    topic_job->may_read_private = access_may_read_private(request->caller, topic);
    topic_job->iterator.scope = SCOPE_ALL;
    topic_job->topic = text_copy(topic_job->storage, topic);
    return &topic_job->job;
}
