#include "bench/load/receiver.h"

#include "bench/load/fail.h"

#include <inttypes.h>

#define MAX_LINE_BYTES (1u << 17)

static bool take_prefix(struct text *line, struct text prefix)
{
    if (!text_starts_with(*line, prefix))
        return false;
    *line = (struct text){line->bytes + prefix.length, line->length - prefix.length};
    return true;
}

static void note_heartbeat(struct receiver *receiver, struct tally *tally)
{
    tally->heartbeating += !receiver->had_heartbeat;
    receiver->had_heartbeat = true;
}

static void read_name(struct receiver *receiver, struct tally *tally, struct text name)
{
    receiver->in_control_event = true;
    if (text_equals(name, TEXT("broker.ping")))
        note_heartbeat(receiver, tally);
    else if (!text_equals(name, TEXT("broker.open")) && !tally->streams_may_end)
        fail("topic %" PRIu32 ": got %.*s where event %" PRIu32 " was due", receiver->topic,
             TEXT_FORMAT(name), receiver->next_sequence);
}

static void read_data(struct receiver *receiver, struct text data)
{
    if (receiver->in_control_event)
        return;
    if (receiver->has_payload || !payload_parse(data, receiver->bytes, &receiver->payload))
        fail("topic %" PRIu32 ": damaged data: %.*s", receiver->topic, TEXT_FORMAT(data));
    receiver->has_payload = true;
}

static void end_event(struct receiver *receiver, struct tally *tally)
{
    const struct payload *payload = &receiver->payload;
    if (receiver->has_payload) {
        if (payload->topic != receiver->topic)
            fail("topic %" PRIu32 ": got an event of topic %" PRIu32, receiver->topic,
                 payload->topic);
        if (payload->sequence != receiver->next_sequence)
            fail("topic %" PRIu32 ": got event %" PRIu32 " where event %" PRIu32 " was due",
                 receiver->topic, payload->sequence, receiver->next_sequence);
        receiver->next_sequence++;
        tally_deliver(tally, payload);
    }
    receiver->has_payload = receiver->in_control_event = false;
}

static void read_line(struct receiver *receiver, struct tally *tally, struct text line)
{
    if (line.length == 0)
        end_event(receiver, tally);
    else if (take_prefix(&line, TEXT("data: ")))
        read_data(receiver, line);
    else if (take_prefix(&line, TEXT("event: ")))
        read_name(receiver, tally, line);
    else if (text_equals(line, TEXT(":")))
        note_heartbeat(receiver, tally);
}

static struct text extend_partial_line(struct receiver *receiver, struct text bytes)
{
    if (receiver->partial_line.length + bytes.length > MAX_LINE_BYTES)
        fail("topic %" PRIu32 ": a line has no end", receiver->topic);
    buffer_append_text(&receiver->partial_line, bytes);
    return content_or_fail(&receiver->partial_line);
}

void receiver_feed(struct receiver *receiver, struct tally *tally, struct text bytes)
{
    while (bytes.length > 0) {
        const char *end = memchr(bytes.bytes, '\n', bytes.length);
        if (!end) {
            extend_partial_line(receiver, bytes);
            return;
        }
        struct text line = {bytes.bytes, (size_t)(end - bytes.bytes)};
        bytes = (struct text){end + 1, bytes.length - line.length - 1};
        if (receiver->partial_line.length == 0) {
            read_line(receiver, tally, line);
        } else {
            read_line(receiver, tally, extend_partial_line(receiver, line));
            buffer_free(&receiver->partial_line);
        }
    }
}
