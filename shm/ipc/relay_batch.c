/* Encodes and decodes the batches of a relayed body. */
#include "shm/ipc/relay_batch.h"

#include "base/util/binary_codec.h"

void relay_batch_encode(const struct relay_batch *batch, struct buffer *out)
{
    binary_put_text(out, batch->publication);
    binary_put_u64(out, batch->first_number);
    binary_put_u64(out, batch->timer_ms);
    binary_put_u8(out, (uint8_t)batch->step);
    buffer_append_text(out, batch->events);
}

void relay_batch_append_event(struct buffer *out, const struct sse_event *event)
{
    binary_put_text(out, event->name);
    binary_put_text(out, event->data);
}

bool relay_batch_decode(struct text encoded, struct relay_batch *out)
{
    struct binary_reader in = {.rest = encoded};
    out->publication = binary_get_text(&in);
    out->first_number = binary_get_u64(&in);
    out->timer_ms = binary_get_u64(&in);
    out->step = binary_get_u8(&in);
    out->events = in.rest;
    struct text rest = in.rest;
    for (struct sse_event event; relay_batch_take_event(&rest, &event);)
        continue;
    return !in.failed && out->step <= RELAY_ABANDON && rest.length == 0;
}

bool relay_batch_take_event(struct text *events, struct sse_event *out)
{
    struct binary_reader in = {.rest = *events};
    out->name = binary_get_text(&in);
    out->data = binary_get_text(&in);
    if (in.failed || !out->data.bytes)
        return false;
    *events = in.rest;
    return true;
}
