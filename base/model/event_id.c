/* Formats and parses event ids. Formatting runs for every event, so it avoids printf. */
#include "base/model/event_id.h"

#include "base/util/random.h"

size_t event_id_format(struct event_id id, char out[EVENT_ID_BYTES])
{
    char scratch[EVENT_ID_BYTES];
    /* The id is built backwards from the end of `scratch`. */
    char *start = scratch + sizeof scratch;
    start -= text_decimal(id.number, start - DECIMAL_BYTES).length;
    *--start = '-';
    do
        *--start = hex_digit(id.epoch);
    while ((id.epoch /= 16) > 0);

    size_t length = (size_t)(scratch + sizeof scratch - start);
    memcpy(out, start, length);
    out[length] = '\0';
    return length;
}

bool event_id_parse(struct text text, struct event_id *out)
{
    struct text rest = text;
    struct text epoch;
    if (text.length == 0 || !text_split(&rest, '-', &epoch) || !text_to_u64(rest, &out->number))
        return false;
    out->epoch = 0;
    for (size_t i = 0; i < epoch.length; i++) {
        int digit = hex_value(epoch.bytes[i]);
        if (digit < 0)
            return false;
        out->epoch = out->epoch * 16 + (uint64_t)digit;
    }
    char again[EVENT_ID_BYTES];
    return out->epoch != 0 && text_equals(text, (struct text){again, event_id_format(*out, again)});
}

bool event_id_random_epoch(uint64_t *epoch)
{
    if (!random_fill(epoch, sizeof *epoch))
        return false;
    /* Set the highest bit of the range, so that all epochs have the same number of digits. */
    *epoch = *epoch % FIRST_CLUSTER_EPOCH | FIRST_CLUSTER_EPOCH / 2;
    return true;
}
