/* Creates durable streams, and forks them.
 *
 * A fork gets copies of the records that it inherits, with their offsets. It is then an ordinary
 * stream for readers, subscribers, budgets and erasure, and deleting its source really erases the
 * source. The price is that the master copies in one turn of its loop, hence FORK_MAX_BYTES. */
#include "broker/rules/durable/stream.h"

#include "base/util/binary_codec.h"
#include "base/util/rfc3339.h"

#include <errno.h>

/* The most that a fork's inherited records may take in the log. */
#define FORK_MAX_BYTES (16u << 20)

struct creation {
    struct run *run;
    const struct durable_request *request;
    struct durable_stream stream;
    struct durable_stream source; /* if the request names one */
    struct durable_state wanted;
    struct buffer inherited; /* for each whole record: its era, and its bytes as a text */
    struct buffer partial;   /* the part of one more record */
    uint64_t bytes;          /* what all of it counts against the budgets */
};

static bool read_source(struct creation *creation)
{
    const struct durable_request *request = creation->request;
    const struct durable_state *source = &creation->source.view.state;
    if (!durable_stream_read(creation->run, request->source, &creation->source))
        return false;
    if (!durable_stream_exists(&creation->source))
        return run_refuse(creation->run, ERROR_NOT_FOUND, "Stream-Forked-From: no such stream");
    if (source->flags & DURABLE_DELETED)
        return run_refuse(creation->run, ERROR_CONFLICT,
                          "Stream-Forked-From: that stream was deleted");
    return !request->content_type.bytes ||
           durable_types_match(request->content_type, source->content_type) ||
           run_refuse(creation->run, ERROR_CONFLICT, "Content-Type: a fork must have its source's");
}

/* The settings that the request asks for, with those that it inherits. */
static struct durable_state wanted_settings(const struct creation *creation)
{
    const struct durable_request *request = creation->request;
    const struct durable_state *source = &creation->source.view.state;
    struct durable_state wanted = {
        .flags = request->has_ttl ? DURABLE_HAS_TTL : 0,
        .ttl_s = request->ttl_s,
        .deadline = request->deadline,
        .content_type =
            request->content_type.bytes ? request->content_type : TEXT("application/octet-stream"),
        .source = request->source,
        .sub_offset = request->sub_offset,
    };
    if (!request->source.bytes)
        return wanted;
    wanted.source_generation = source->generation;
    wanted.content_type = source->content_type;
    if (!request->has_ttl && !request->deadline.bytes) {
        wanted.flags = source->flags & DURABLE_HAS_TTL;
        wanted.ttl_s = source->ttl_s;
        wanted.deadline = source->deadline;
    }
    return wanted;
}

static bool are_same_deadline(struct text a, struct text b)
{
    uint64_t a_us, b_us;
    return text_equals(a, b) ||
           (rfc3339_parse(a, &a_us) && rfc3339_parse(b, &b_us) && a_us == b_us);
}

static bool is_same_fork_offset(const struct durable_request *request, struct durable_offset stored)
{
    static const struct durable_offset start = {0};
    return !request->has_fork_offset || durable_offset_equals(request->fork_offset, stored) ||
           (durable_offset_equals(request->fork_offset, start) && stored.number == 0);
}

/* Returns the name of the first setting in which the existing stream differs, or NULL. */
static const char *find_difference(const struct creation *creation)
{
    const struct durable_state *have = &creation->stream.view.state, *want = &creation->wanted;
    if (!durable_types_match(have->content_type, want->content_type))
        return "Content-Type";
    if ((have->flags & DURABLE_HAS_TTL) != want->flags || have->ttl_s != want->ttl_s)
        return "Stream-TTL";
    if (!are_same_deadline(have->deadline, want->deadline))
        return "Stream-Expires-At";
    if (((have->flags & DURABLE_CLOSED) != 0) != creation->request->closes)
        return "Stream-Closed";
    if (!text_equals(have->source, want->source) ||
        have->source_generation != want->source_generation)
        return "Stream-Forked-From";
    if (!is_same_fork_offset(creation->request, have->fork_offset))
        return "Stream-Fork-Offset";
    return have->sub_offset != want->sub_offset ? "Stream-Fork-Sub-Offset" : NULL;
}

static void describe(const struct creation *creation)
{
    struct durable_answer *answer = creation->run->operation->answer;
    durable_stream_describe(creation->run, &creation->stream);
    answer->type_length =
        text_copy(answer->content_type, creation->stream.view.state.content_type).length;
}

static void answer_existing(const struct creation *creation)
{
    const char *difference = find_difference(creation);
    if (difference)
        error_set(&creation->run->decision->refusal, ERROR_CONFLICT,
                  "the stream exists, and differs in %s", difference);
    else
        describe(creation);
}

static bool refuse_read(const struct creation *creation, enum durable_result result)
{
    if (result == DURABLE_GONE)
        return run_refuse(creation->run, ERROR_GONE,
                          "Stream-Forked-From: that stream has lost records");
    return run_refuse_unreadable(creation->run, EAGAIN);
}

/* Sets the fork's offset. Records that are not committed yet have no offset that a client could
 * know, so the committed view is enough. */
static bool find_fork_offset(struct creation *creation, struct durable_reader *reader)
{
    const struct durable_request *request = creation->request;
    struct durable_state *state = &creation->stream.view.state;
    enum durable_result result = durable_reader_open(reader);
    if (result != DURABLE_OK || reader->view.state.generation != state->source_generation)
        return refuse_read(creation, DURABLE_RETRY);
    result = durable_reader_seek(reader, request->has_fork_offset ? request->fork_offset
                                                                  : reader->view.state.tail);
    if (result == DURABLE_RETRY)
        return refuse_read(creation, result);
    if (result != DURABLE_OK)
        return run_refuse(creation->run, ERROR_BAD_REQUEST,
                          "Stream-Fork-Offset: the source has no such offset");
    state->fork_offset = reader->offset;
    state->origin = reader->view.state.origin;
    state->generation = max_u64(state->generation, reader->view.state.tail.era + 1);
    return true;
}

static bool copy_partial_record(struct creation *creation, struct durable_reader *reader)
{
    const struct durable_state *state = &creation->stream.view.state;
    struct text record;
    bool has_next = !durable_reader_is_at_tail(reader);
    enum durable_result result = has_next ? durable_reader_next(reader, &record) : DURABLE_OK;
    if (result != DURABLE_OK)
        return refuse_read(creation, result);
    if (!has_next ||
        !durable_append_prefix(&creation->partial, durable_content_of(state->content_type), record,
                               state->sub_offset))
        return run_refuse(creation->run, ERROR_BAD_REQUEST,
                          "Stream-Fork-Sub-Offset: the source's next record is not that long");
    creation->bytes +=
        durable_stream_record_bytes(creation->run, &creation->stream, creation->partial.length);
    return true;
}

static bool copy_inherited_records(struct creation *creation)
{
    const struct committed_state *committed = &creation->run->sequencer->state->committed;
    const struct durable_state *state = &creation->stream.view.state;
    struct durable_reader reader = {log_writer_reader(committed->writer),
                                    topic_table_reader(committed->table), .name = state->source};
    if (!find_fork_offset(creation, &reader))
        return false;
    uint64_t overhead = durable_stream_record_bytes(creation->run, &creation->stream, 0);
    enum durable_result result = durable_reader_seek(&reader, (struct durable_offset){0});
    while (result == DURABLE_OK && reader.offset.number < state->fork_offset.number) {
        struct text record;
        result = durable_reader_next(&reader, &record);
        if (result != DURABLE_OK)
            break;
        creation->bytes += overhead + record.length;
        if (creation->bytes > FORK_MAX_BYTES)
            return run_refuse(
                creation->run, ERROR_TOO_LARGE,
                "a fork can inherit at most 16 MiB of records; fork at an earlier offset");
        binary_put_u64(&creation->inherited, reader.offset.era);
        binary_put_text(&creation->inherited, record);
    }
    if (result != DURABLE_OK)
        return refuse_read(creation, result);
    if (state->sub_offset > 0 && !copy_partial_record(creation, &reader))
        return false;
    return !(creation->inherited.failed || creation->partial.failed) ||
           run_refuse_unreadable(creation->run, ENOMEM);
}

static void write_inherited_record(struct creation *creation, uint64_t era, struct text record)
{
    struct durable_offset *tail = &creation->stream.view.state.tail;
    *tail = (struct durable_offset){era, tail->number + 1};
    durable_note_split_characters(&creation->stream.view.state, record);
    struct new_record new = {{.kind = RECORD_EVENT, .continues = true}, .data = record};
    durable_stream_write(creation->run, &creation->stream, new, false);
}

/* Every record but the last is valid only with the next, so a crash leaves all or nothing. */
static void write_records(struct creation *creation, struct text body)
{
    const struct run *run = creation->run;
    const struct durable_request *request = creation->request;
    struct durable_state *state = &creation->stream.view.state;
    bool is_fork = request->source.bytes != NULL, has_more = body.length > 0 || request->closes;
    struct record first = {
        .kind = RECORD_SETTINGS, .is_first = true, .continues = is_fork || has_more};
    state->tail = (struct durable_offset){state->origin, 0};
    durable_stream_write(run, &creation->stream, (struct new_record){.record = first}, true);

    for (struct binary_reader items = {.rest = buffer_text(&creation->inherited)};
         items.rest.length > 0;) {
        uint64_t era = binary_get_u64(&items);
        write_inherited_record(creation, era, binary_get_text(&items));
    }
    if (creation->partial.length > 0)
        write_inherited_record(creation, state->generation, buffer_text(&creation->partial));
    if (is_fork) {
        creation->source.view.state.forks++;
        struct record count = {.kind = RECORD_SETTINGS, .continues = has_more};
        durable_stream_write(run, &creation->source, (struct new_record){.record = count}, false);
    }
    durable_stream_extend(run, &creation->stream, body, request->closes, TEXT_ABSENT);
}

static void create_new(struct creation *creation)
{
    struct run *run = creation->run;
    struct durable_state *state = &creation->stream.view.state;
    struct text body = run->operation->data;
    *state = creation->wanted;
    if (body.length > 0 && durable_content_of(state->content_type) == CONTENT_JSON) {
        if (!durable_check_json(run, body))
            return;
        body.length = durable_json_messages(body).length > 0 ? body.length : 0;
    }
    /* A cluster decides on a whole batch with one time. */
    uint64_t *last_generation = &run->sequencer->state->last_generation;
    state->generation = state->origin = max_u64(run->now_us, *last_generation + 1);
    if (creation->request->source.bytes && !copy_inherited_records(creation))
        return;
    creation->bytes += DURABLE_STREAM_COST_BYTES;
    if (body.length > 0)
        creation->bytes +=
            durable_stream_record_bytes(creation->run, &creation->stream, body.length);
    if (!durable_stream_check_room(run, creation->bytes))
        return;

    *last_generation = state->generation;
    write_records(creation, body);
    durable_stream_charge(run, creation->bytes);
    describe(creation);
    run->operation->answer->flags |= ANSWER_IS_NEW;
}

static bool check_name_is_usable(const struct creation *creation)
{
    const struct durable_stream *stream = &creation->stream;
    if (!durable_stream_exists(stream))
        return !stream->topic.state.exists ||
               run_refuse(
                   creation->run, ERROR_CONFLICT,
                   "another protocol has a topic of this name; delete it, or choose another");
    return !(stream->view.state.flags & DURABLE_DELETED) ||
           run_refuse(creation->run, ERROR_CONFLICT,
                      "the stream was deleted, and keeps its name until its forks are gone");
}

void durable_create(struct run *run, const struct durable_request *request)
{
    struct creation creation = {.run = run, .request = request};
    if (!durable_stream_read(run, run->operation->topics, &creation.stream) ||
        !check_name_is_usable(&creation) || (request->source.bytes && !read_source(&creation)))
        return;
    creation.wanted = wanted_settings(&creation);
    if (durable_stream_exists(&creation.stream))
        answer_existing(&creation);
    else
        create_new(&creation);
    buffer_free(&creation.inherited);
    buffer_free(&creation.partial);
}
