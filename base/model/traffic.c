/* A window one period long slides over an entry's two counts, each taken as evenly spread. */
#include "base/model/traffic.h"

#include "base/os/handover.h"

#include <stdlib.h>

static bool has_name(const struct traffic_entry *entry, struct text name)
{
    return entry->period > 0 && text_equals((struct text){entry->name, entry->length}, name);
}

static double per_second(const uint64_t counts[2], uint64_t period, uint64_t now_ms)
{
    double periods_ago = (double)now_ms / TRAFFIC_PERIOD_MS - (double)period, count = 0;
    /* An entry from the future is left over from before the clock was set back. */
    for (int i = 0; i < 2 && periods_ago > -1; i++) {
        double share = 2 - i - periods_ago;
        count += (double)counts[i] * (share > 1 ? 1 : share > 0 ? share : 0);
    }
    return count * 1000 / TRAFFIC_PERIOD_MS;
}

static struct traffic_entry *find_or_replace(struct traffic *traffic, struct text name,
                                             uint64_t time_ms)
{
    struct traffic_entry *set =
        &traffic->entries[hash_text(&traffic->key, name) % TRAFFIC_SETS * TRAFFIC_WAYS];
    for (size_t way = 0; way < TRAFFIC_WAYS; way++)
        if (has_name(&set[way], name))
            return &set[way];

    struct traffic_entry *least = set;
    double least_rate = per_second(set->events, set->period, time_ms);
    for (size_t way = 1; way < TRAFFIC_WAYS; way++) {
        double rate = per_second(set[way].events, set[way].period, time_ms);
        if (rate < least_rate) {
            least = &set[way];
            least_rate = rate;
        }
    }
    least->period = 0;
    least->length = text_copy(least->name, name).length;
    return least;
}

void traffic_add(struct traffic *traffic, struct text name, uint64_t bytes, uint64_t time_ms)
{
    name.length = min_u64(name.length, TRAFFIC_NAME_BYTES);
    struct traffic_entry *entry = &traffic->entries[traffic->last];
    if (!has_name(entry, name)) {
        entry = find_or_replace(traffic, name, time_ms);
        traffic->last = (size_t)(entry - traffic->entries);
    }
    uint64_t period = time_ms / TRAFFIC_PERIOD_MS;
    /* In a cluster, the times come from several clocks, and may go back a little. */
    size_t index = period + 1 == entry->period;
    if (index == 0 && period != entry->period) {
        bool is_next = period == entry->period + 1;
        entry->events[1] = is_next ? entry->events[0] : 0;
        entry->bytes[1] = is_next ? entry->bytes[0] : 0;
        entry->events[0] = entry->bytes[0] = 0;
        entry->period = period;
    }
    entry->events[index]++;
    entry->bytes[index] += bytes;
}

static int compare_busiest_first(const void *first, const void *second)
{
    const struct traffic_rate *a = first, *b = second;
    int sign = (a->events < b->events) - (a->events > b->events);
    return sign ? sign : text_compare(a->name, b->name);
}

size_t traffic_busiest(const struct traffic *traffic, uint64_t now_ms,
                       struct traffic_rate out[TRAFFIC_ENTRIES])
{
    size_t count = 0;
    for (size_t i = 0; i < TRAFFIC_ENTRIES; i++) {
        const struct traffic_entry *entry = &traffic->entries[i];
        out[count] = (struct traffic_rate){{entry->name, entry->length},
                                           per_second(entry->events, entry->period, now_ms),
                                           per_second(entry->bytes, entry->period, now_ms)};
        count += out[count].events > 0;
    }
    qsort(out, count, sizeof *out, compare_busiest_first);
    return count;
}

void traffic_save(const struct traffic *traffic, struct buffer *out)
{
    handover_put_struct(out, traffic, sizeof *traffic);
}

void traffic_restore(struct traffic *traffic, struct binary_reader *in)
{
    handover_get_struct(in, traffic, sizeof *traffic);
}
