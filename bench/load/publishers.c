#include "bench/load/publishers.h"

#include "base/util/clock.h"
#include "base/util/list.h"
#include "bench/load/fail.h"
#include "bench/load/response.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_REPLY_BYTES 65536
#define TIMER_SLACK_US 2000 /* epoll_wait counts in milliseconds, and may wake late */

struct publisher {
    struct link link;
    struct publishers *group;
    struct buffer replies;
    uint64_t sent, acknowledged;
    uint64_t next_topic; /* counted from options.first_topic */
};

struct publishers {
    struct loop *loop;
    struct options options;
    struct publisher *members; /* options.publishers of them */
    uint64_t started_us;
    uint64_t sent, acknowledged;
    bool sending;
    uint32_t next_sequence[OPTIONS_MAX_TOPIC];
};

static bool uses_admin_socket(const struct publishers *group)
{
    return group->options.address.storage.ss_family == AF_UNIX;
}

/* These two return the length of the acknowledgement that starts `bytes`; 0 if it is not whole. */
static size_t measure_admin_reply(struct text bytes)
{
    const char *end = memchr(bytes.bytes, '\n', bytes.length);
    if (!end)
        return 0;
    struct text line = {bytes.bytes, (size_t)(end - bytes.bytes)}, success = TEXT("\"ok\":true");
    if (!memmem(line.bytes, line.length, success.bytes, success.length))
        fail("a publish was refused: %.*s", TEXT_FORMAT(line));
    return line.length + 1;
}

static size_t measure_http_reply(struct text bytes)
{
    struct response_head head;
    if (!response_parse_head(bytes, &head) || bytes.length - head.length < head.content_length)
        return 0;
    if (head.status / 100 != 2 || head.chunked)
        fail("a publish was refused: %.*s", TEXT_FORMAT(bytes));
    return head.length + head.content_length;
}

static bool receive(struct link *link, struct text bytes)
{
    struct publisher *publisher = container_of(link, struct publisher, link);
    struct publishers *group = publisher->group;
    size_t (*measure)(struct text) =
        uses_admin_socket(group) ? measure_admin_reply : measure_http_reply;

    buffer_append_text(&publisher->replies, bytes);
    struct text rest = content_or_fail(&publisher->replies);
    for (size_t length; (length = measure(rest)) > 0;) {
        rest = (struct text){rest.bytes + length, rest.length - length};
        /* The one reply to a streamed body acknowledges all of its events. */
        uint64_t events = group->options.split ? publisher->sent : 1;
        group->acknowledged += events;
        if ((publisher->acknowledged += events) > publisher->sent)
            fail("more acknowledgements than events");
    }
    if (rest.length > MAX_REPLY_BYTES)
        fail("a reply has no end");
    buffer_consume(&publisher->replies, publisher->replies.length - rest.length);
    return true;
}

static void queue_event(struct publisher *publisher, uint64_t stamp_us)
{
    struct publishers *group = publisher->group;
    const struct options *options = &group->options;
    uint32_t topic = (uint32_t)(options->first_topic + publisher->next_topic);
    struct payload payload = {topic, group->next_sequence[topic]++, stamp_us};

    struct buffer *output = &publisher->link.output;
    if (uses_admin_socket(group)) {
        buffer_printf(output, "{\"cmd\":\"publish\",\"topic\":\"t%" PRIu32 "%s\",\"data\":\"",
                      topic, options->nested ? "/x" : "");
        payload_append(output, &payload, options->bytes);
        buffer_append_text(output, TEXT("\"}\n"));
    } else if (options->hub) {
        char fields[64];
        int length = snprintf(fields, sizeof fields, "topic=/shop/t%" PRIu32 "/1&data=", topic);
        buffer_printf(output,
                      "POST /.well-known/mercure HTTP/1.1\r\nHost: localhost\r\n"
                      "Authorization: Bearer %s\r\nContent-Length: %" PRIu64 "\r\n\r\n%s",
                      options->token, options->bytes + (uint64_t)length, fields);
        payload_append(output, &payload, options->bytes);
    } else if (options->split) {
        if (publisher->sent == 0)
            buffer_printf(output,
                          "POST /events?topic=t%" PRIu32 "&split=sse&final=1 HTTP/1.1\r\n"
                          "Host: localhost\r\nTransfer-Encoding: chunked\r\n\r\n",
                          topic);
        buffer_printf(output, "%" PRIx64 "\r\ndata: ", options->bytes + strlen("data: \n\n"));
        payload_append(output, &payload, options->bytes);
        buffer_append_text(output, TEXT("\n\n\r\n"));
    } else {
        buffer_printf(output,
                      "POST /events?topic=t%" PRIu32 " HTTP/1.1\r\n"
                      "Host: localhost\r\nContent-Length: %" PRIu64 "\r\n\r\n",
                      topic, options->bytes);
        payload_append(output, &payload, options->bytes);
    }

    publisher->sent++;
    group->sent++;
    publisher->next_topic += options->publishers;
    if (publisher->next_topic >= options->topics)
        publisher->next_topic %= options->publishers;
}

static bool has_room(const struct publisher *publisher)
{
    const struct publishers *group = publisher->group;
    const struct options *options = &group->options;
    return (options->split || publisher->sent - publisher->acknowledged < options->window) &&
           (!options->audience ||
            group->sent - group->loop->tally.fully_delivered < options->window);
}

static uint64_t next_due_us(const struct publishers *group)
{
    uint64_t rate = group->options.rate;
    return group->started_us + (rate ? group->sent * 1000000 / rate : 0);
}

/* A paced event that has had to wait for room counts its latency from when it was due. Otherwise a
 * slow server could hide its delay by holding the publisher back. */
static uint64_t next_stamp_us(const struct publishers *group, uint64_t now_us)
{
    uint64_t latest_us = next_due_us(group) + TIMER_SLACK_US;
    return group->options.rate && latest_us < now_us ? latest_us : now_us;
}

static bool is_due(const struct publishers *group, uint64_t now_us)
{
    return group->sent < group->options.events && next_due_us(group) <= now_us;
}

/* Each event is a write of its own, as it is for producers that are separate programs. */
static void send_in_turn(struct publishers *group, uint64_t now_us)
{
    for (size_t i = 0; i < group->options.publishers && is_due(group, now_us); i++) {
        struct publisher *publisher = &group->members[group->sent % group->options.publishers];
        if (!has_room(publisher))
            return;
        queue_event(publisher, next_stamp_us(group, now_us));
        link_flush(&publisher->link);
    }
}

static void send_where_there_is_room(struct publishers *group, uint64_t now_us)
{
    for (size_t i = 0; i < group->options.publishers; i++) {
        struct publisher *publisher = &group->members[i];
        uint64_t before = group->sent;
        while (is_due(group, now_us) && has_room(publisher))
            queue_event(publisher, next_stamp_us(group, now_us));
        if (group->sent > before)
            link_flush(&publisher->link);
    }
}

int publishers_advance(struct publishers *group)
{
    if (!group->sending)
        return -1;
    const struct options *options = &group->options;
    uint64_t now_us = clock_monotonic_us();
    if (options->in_turn)
        send_in_turn(group, now_us);
    else
        send_where_there_is_room(group, now_us);
    if (group->sent == options->events ||
        (options->milliseconds && now_us - group->started_us >= options->milliseconds * 1000))
        publishers_stop(group);

    uint64_t wait_us = clock_since(next_due_us(group), now_us);
    if (group->sending && options->split && wait_us == 0)
        return 0;
    return group->sending && wait_us ? (int)((wait_us + 999) / 1000) : -1;
}

static void disconnect(struct publishers *group)
{
    for (size_t i = 0; i < group->options.publishers; i++) {
        if (group->members[i].link.fd >= 0)
            link_close(&group->members[i].link);
        buffer_free(&group->members[i].replies);
    }
    free(group->members);
}

void publishers_start(struct publishers *group, const struct options *options)
{
    if (!publishers_are_done(group))
        fail("the previous publish has not finished");
    if (options->topics < options->publishers)
        fail("topics: each publisher needs one of its own");
    if (options->split &&
        (!options->in_turn || !options->rate || options->topics != options->publishers))
        fail("split: needs in_turn, a rate, and one topic for each publisher");
    if (options->audience && options->topics > 1)
        fail("audience: works with one topic only");

    disconnect(group);
    group->options = *options;
    group->members = allocate_or_fail(options->publishers, sizeof *group->members);
    for (size_t i = 0; i < options->publishers; i++) {
        group->members[i] = (struct publisher){.group = group, .next_topic = i};
        link_open(&group->members[i].link, group->loop, options, receive);
    }
    tally_track_audience(&group->loop->tally, options->audience);
    group->sent = group->acknowledged = 0;
    group->started_us = clock_monotonic_us();
    group->sending = true;
}

struct publishers *publishers_new(struct loop *loop)
{
    struct publishers *group = allocate_or_fail(1, sizeof *group);
    group->loop = loop;
    return group;
}

void publishers_stop(struct publishers *group)
{
    for (size_t i = 0; group->sending && group->options.split && i < group->options.publishers;
         i++) {
        struct publisher *publisher = &group->members[i];
        if (publisher->sent > 0) {
            buffer_append_text(&publisher->link.output, TEXT("0\r\n\r\n"));
            link_flush(&publisher->link);
        }
    }
    group->sending = false;
}

bool publishers_are_done(const struct publishers *group)
{
    return !group->sending && group->acknowledged == group->sent;
}

uint64_t publishers_acknowledged(const struct publishers *group)
{
    return group->acknowledged;
}
