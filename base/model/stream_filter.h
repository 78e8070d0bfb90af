/* Selects the streams that a `close` or `revoke` applies to. */
#pragma once

#include "base/model/stream_handle.h"
#include "base/util/text.h"

/* A stream must meet every condition that is given. All zeros selects every stream. */
struct stream_filter {
    bool by_handle;
    struct stream_handle handle;
    struct text topic, subject; /* each may be absent */
};
