#include "bench/load/subscribers.h"

#include "bench/load/fail.h"

void subscribers_start(struct subscribers *group, struct loop *loop, const struct options *options,
                       bool churning)
{
    if (options->http2 && (churning || !options->reading))
        fail("churn and reading=0 need HTTP/1.1");
    *group = (struct subscribers){
        .loop = loop,
        .options = *options,
        .churning = churning,
        .opened_before = loop->tally.opened,
    };
}

bool subscribers_advance(struct subscribers *group)
{
    const struct options *options = &group->options;
    uint64_t opened = group->loop->tally.opened - group->opened_before;
    uint64_t most_opening = options->opening * (options->http2 ? options->http2 : 1);
    while (group->started < options->streams && group->started - opened < most_opening) {
        if (options->http2)
            subscriber_http2_open(group);
        else
            subscriber_http1_open(group);
    }
    return opened == options->streams;
}

struct receiver subscribers_next_receiver(struct subscribers *group)
{
    const struct options *options = &group->options;
    return (struct receiver){
        .topic = (uint32_t)(options->first_topic + group->started++ % options->topics),
        .bytes = (uint32_t)options->bytes,
    };
}
