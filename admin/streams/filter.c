/* Reads a stream filter from a request, and tests streams against it. */
#include "admin/streams/filter.h"

#include "admin/protocol/access.h"
#include "shm/streams/stream_id.h"

static const char *name_of_state(unsigned state)
{
    return state_name(state);
}

static const char *name_of_reason(unsigned reason)
{
    return reason_name(reason);
}

/* Converts a name to an enum value, from 1 to `count` - 1. An absent text gives 0, and an unknown
 * name is an error. */
static bool read_choice(const char *field, struct text text, const char *(*name_of)(unsigned),
                        unsigned count, unsigned *out, struct error *error)
{
    *out = 0;
    for (unsigned value = 1; value < count; value++)
        if (text_equals(text, text_from(name_of(value))))
            *out = value;
    if (*out != 0 || !text.bytes)
        return true;
    struct buffer names = {0};
    for (unsigned value = 1; value < count; value++)
        buffer_printf(&names, "%s%s", value > 1 ? ", " : "", name_of(value));
    error_set(error, ERROR_BAD_REQUEST, "\"%s\" must be one of %.*s", field,
              TEXT_FORMAT(buffer_text(&names)));
    buffer_free(&names);
    return false;
}

static bool keep_texts(struct filter *filter, struct text topic, struct text subject,
                       const struct admin_request *request)
{
    struct error *error = request->error;
    const char *topic_error = topic.bytes ? selector_error(topic) : NULL;
    if (topic_error)
        return error_set(error, ERROR_BAD_REQUEST, "\"topic\" %s", topic_error);
    if (subject.length > STORED_SUBJECT_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "\"subject\" is longer than any can be");
    struct buffer *storage = &filter->storage;
    buffer_append_text(storage, subject);
    if (topic.bytes)
        buffer_append_text(storage, topic);
    if (topic.bytes && !access_is_unlimited(request->caller))
        access_append_grants(storage, request->caller, GRANT_ADMIN);
    if (storage->failed)
        return error_set(error, ERROR_UNAVAILABLE, "the broker is out of memory");
    if (subject.bytes)
        filter->subject = (struct text){buffer_text(storage).bytes, subject.length};
    if (topic.bytes)
        filter->topic = text_skip(buffer_text(storage), subject.length);
    return true;
}

bool filter_read(struct filter *filter, struct admin_request *request)
{
    *filter = (struct filter){0};
    struct text id = {0}, state = {0}, reason = {0}, topic = {0}, subject = {0};
    unsigned state_value, reason_value;
    if (!admin_request_text(request, FIELD_ID, &id) ||
        !admin_request_text(request, FIELD_STATE, &state) ||
        !admin_request_text(request, FIELD_REASON, &reason) ||
        !admin_request_text(request, FIELD_TOPIC, &topic) ||
        !admin_request_text(request, FIELD_SUBJECT, &subject) ||
        !read_choice("state", state, name_of_state, STATE_COUNT, &state_value, request->error) ||
        !read_choice("reason", reason, name_of_reason, REASON_COUNT, &reason_value, request->error))
        return false;
    filter->state = state_value;
    filter->reason = reason_value;
    filter->by_id = id.bytes != NULL;
    if (filter->by_id && !stream_id_parse(id, &filter->serial, &filter->handle))
        filter->handle.index = UINT32_MAX;
    return keep_texts(filter, topic, subject, request);
}

void filter_free(struct filter *filter)
{
    buffer_free(&filter->storage);
    *filter = (struct filter){0};
}

bool filter_matches(const struct filter *filter, const struct stream_info *info)
{
    const struct stream_snapshot *stream = &info->stream;
    if (filter->by_id &&
        (filter->serial != info->serial || filter->handle.index != stream->handle.index ||
         filter->handle.generation != stream->handle.generation))
        return false;
    return (filter->state == STATE_FREE || filter->state == stream_info_state(info)) &&
           (filter->reason == REASON_NONE || filter->reason == stream->status.reason) &&
           snapshot_matches(stream, filter->topic, filter->subject);
}

void filter_save(const struct filter *filter, struct buffer *out)
{
    binary_put_u8(out, filter->by_id);
    binary_put_u64(out, filter->serial);
    binary_put_u32(out, filter->handle.index);
    binary_put_u32(out, filter->handle.generation);
    binary_put_u8(out, filter->state);
    binary_put_u8(out, filter->reason);
    binary_put_text(out, filter->topic);
    binary_put_text(out, filter->subject);
}

bool filter_restore(struct filter *filter, struct binary_reader *in)
{
    *filter = (struct filter){.by_id = binary_get_u8(in)};
    filter->serial = binary_get_u64(in);
    filter->handle.index = binary_get_u32(in);
    filter->handle.generation = binary_get_u32(in);
    filter->state = binary_get_u8(in);
    filter->reason = binary_get_u8(in);
    struct text topic = binary_get_text(in), subject = binary_get_text(in);
    char *space = buffer_reserve(&filter->storage, topic.length + subject.length + 1);
    if (!space)
        return false;
    filter->topic = text_copy(space, topic);
    filter->subject = text_copy(space + topic.length, subject);
    return !in->failed;
}
