/* One stream over HTTP/1.1. The body may be chunked, or run until the connection closes. */
#include "base/util/list.h"
#include "bench/load/fail.h"
#include "bench/load/response.h"
#include "bench/load/subscribers.h"

#include <inttypes.h>
#include <stdlib.h>

struct subscriber {
    struct link link;
    struct receiver receiver;
    struct response_chunks chunks;
    struct buffer head;
    bool chunked, churning, reading;
};

static bool receive_body(struct link *link, struct text bytes)
{
    struct subscriber *subscriber = container_of(link, struct subscriber, link);
    struct tally *tally = &link->loop->tally;
    if (!subscriber->chunked) {
        receiver_feed(&subscriber->receiver, tally, bytes);
        return true;
    }
    while (bytes.length > 0)
        receiver_feed(&subscriber->receiver, tally,
                      response_take_chunk(&subscriber->chunks, &bytes));
    return true;
}

static bool receive_head(struct link *link, struct text bytes)
{
    struct subscriber *subscriber = container_of(link, struct subscriber, link);
    buffer_append_text(&subscriber->head, bytes);
    struct text all = content_or_fail(&subscriber->head);
    struct response_head head;
    if (!response_parse_head(all, &head))
        return true;
    if (head.status != 200)
        fail("a subscriber was refused: %.*s", TEXT_FORMAT(all));

    link->loop->tally.opened++;
    link->receive = receive_body;
    subscriber->chunked = head.chunked;
    receive_body(link, (struct text){all.bytes + head.length, all.length - head.length});
    buffer_free(&subscriber->head);

    if (subscriber->churning) {
        link_close(link);
        buffer_free(&subscriber->receiver.partial_line);
        free(subscriber);
        return false;
    }
    if (!subscriber->reading)
        link_stop_reading(link);
    return true;
}

void subscriber_http1_open(struct subscribers *group)
{
    const struct options *options = &group->options;
    struct subscriber *subscriber = allocate_or_fail(1, sizeof *subscriber);
    subscriber->receiver = subscribers_next_receiver(group);
    subscriber->churning = group->churning;
    subscriber->reading = options->reading;

    struct link *link = &subscriber->link;
    link_open(link, group->loop, options, receive_head);
    /* What comes before and after the topic's number, for each value of `hub`. */
    static const char *const targets[][2] = {
        {"/events?topic=t", ""},
        {"/.well-known/mercure?topic=/shop/t", "/1"},
        {"/.well-known/mercure?topic=/%7Bshop%7D/t", "/%7Bid%7D"},
        {"/.well-known/mercure?match_urlpattern=/:shop/t", "/:id"},
    };
    buffer_printf(&link->output,
                  "GET %s%" PRIu32 "%s HTTP/1.1\r\n"
                  "Host: localhost\r\nAccept: text/event-stream\r\n",
                  targets[options->hub][0], subscriber->receiver.topic, targets[options->hub][1]);
    if (options->cursor[0])
        buffer_printf(&link->output, "Last-Event-ID: %s\r\n", options->cursor);
    buffer_append_text(&link->output, TEXT("\r\n"));
    link_flush(link);
}
