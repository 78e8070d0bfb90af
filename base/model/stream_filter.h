/* Selects the streams that a `close` or `revoke` applies to. */
#pragma once

#include "base/model/stream_handle.h"
#include "base/util/text.h"

/* A stream must meet every condition that is given. All zeros selects every stream. */
struct stream_filter {
    bool by_handle;
    struct stream_handle handle;
    /* Each may be absent. `topic` is a selector that the stream subscribed with. Grants may follow
     * it, each after an LF; every selector of the stream must then lie within one of them. A 1.0.0
     * node of a cluster takes all this for one selector, and so safely matches no stream. */
    struct text topic, subject;
};

/* The filter's `topic` without the grants that may follow it. */
static inline struct text stream_filter_selector(const struct stream_filter *filter)
{
    struct text rest = filter->topic, selector = TEXT_ABSENT;
    text_split(&rest, '\n', &selector);
    return selector;
}
