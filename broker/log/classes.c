/* Maps retention classes to segment lists, and gives each list its size and age limits. List 0
 * belongs to the default class, the last list holds the deletions of all classes, and the one
 * before it the durable streams. A class keeps its list across reloads and restarts. In this file,
 * `taken` is a bit mask of the lists that the configured classes use. */
#include "broker/log/writer_internal.h"

#include "base/model/topic.h"

/* Deletions get a sixteenth of history.max_bytes, besides the other budgets. */
#define DELETION_BUDGET_DIVISOR 16

uint8_t log_writer_list_for(const struct log_writer *writer, struct text topics)
{
    const struct config *config = writer->config;
    struct text topic;
    if (config->history.class_count == 0 || !text_split(&topics, '\n', &topic))
        return 0;
    for (size_t i = 0; i < config->history.class_count; i++)
        if (config_texts_cover(config->history.classes[i].topics, topic))
            return writer->list_of_class[i];
    return 0;
}

struct log_limits log_writer_limits(const struct log_writer *writer, unsigned list_index)
{
    const struct segment_list_state *state = &writer->lists[list_index].state;
    return (struct log_limits){state->max_bytes, state->max_age_ms, state->keep};
}

uint64_t log_writer_max_age_ms(const struct log_writer *writer, struct text topic)
{
    return writer->lists[log_writer_list_for(writer, topic)].state.max_age_ms;
}

/* A class is identified by its first selector, so that it keeps its segment list when the classes
 * are reordered in the configuration. */
static uint64_t class_hash(const struct config_class *class)
{
    static const struct hash_key key = {{0}};
    return hash_text(&key, class->topics.count > 0 ? class->topics.items[0] : TEXT("")) | 1;
}

static uint8_t find_list_of_class(const struct log_writer *writer, uint32_t taken, uint64_t name)
{
    for (uint8_t i = 1; i < LOG_SEGMENT_LISTS; i++)
        if (!(taken >> i & 1) && writer->lists[i].state.class_hash == name)
            return i;
    return 0;
}

/* Picks a list for a new class: an empty one if possible, or else the one that was written to
 * longest ago. */
static uint8_t find_spare_list(const struct log_writer *writer, uint32_t taken)
{
    uint8_t best = 0;
    for (uint8_t i = 1; i < LOG_SEGMENT_LISTS; i++) {
        const struct segment_list *list = &writer->lists[i];
        if (taken >> i & 1)
            continue;
        if (list->count == 0 && list->appended == list->state.last)
            return i;
        if (best == 0 || list->appended < writer->lists[best].appended)
            best = i;
    }
    return best;
}

/* When a class is removed, its list keeps its limits until it is empty. If those limits were lost
 * with the head file, the list gets the largest limits of any configured class. */
static void set_limits_of_unused_lists(struct log_writer *writer, uint32_t taken)
{
    struct segment_list_state most = {0};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        if (taken >> i & 1 && i != LOG_DURABLE_LIST) {
            most.max_bytes = max_u64(most.max_bytes, writer->lists[i].state.max_bytes);
            most.max_age_ms = max_u64(most.max_age_ms, writer->lists[i].state.max_age_ms);
        }
    }
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list_state *state = &writer->lists[i].state;
        if (state->max_bytes == 0) {
            state->max_bytes = most.max_bytes;
            state->max_age_ms = most.max_age_ms;
        }
    }
}

/* In format 1, this list may have belonged to a class, whose events keep their limits. */
static void set_deletion_limits(struct segment_list_state *state, const struct config *config,
                                uint64_t longest_max_age_ms)
{
    if (state->class_hash != 0)
        return;
    state->max_bytes = config->history.max_bytes / DELETION_BUDGET_DIVISOR;
    state->max_age_ms = longest_max_age_ms;
}

/* Streams stay stored while the protocol is off, and the list keeps its last limits. A node of a
 * cluster may get records without ever having served it. */
static void set_durable_limits(struct segment_list_state *state, const struct config *config)
{
    if (config->durable_streams.path)
        state->max_bytes = config->durable_streams.max_bytes;
    state->class_hash = 0;
    state->keep = KEEP_ALL;
}

void log_writer_configure(struct log_writer *writer, const struct config *config)
{
    writer->config = config;
    if (writer->always_synced && !config->history.sync_always)
        writer->always_synced = writer->head_marked_open = false;
    writer->lists[0].state.max_bytes = config->history.max_bytes;
    writer->lists[0].state.max_age_ms = config->history.max_age_ms;

    const struct config_class *classes = config->history.classes;
    uint32_t taken = 1 | UINT32_C(1) << LOG_DELETION_LIST | UINT32_C(1) << LOG_DURABLE_LIST;
    for (size_t i = 0; i < config->history.class_count; i++) {
        writer->list_of_class[i] = find_list_of_class(writer, taken, class_hash(&classes[i]));
        taken |= UINT32_C(1) << writer->list_of_class[i];
    }
    for (size_t i = 0; i < config->history.class_count; i++) {
        if (writer->list_of_class[i] == 0)
            writer->list_of_class[i] = find_spare_list(writer, taken);
        taken |= UINT32_C(1) << writer->list_of_class[i];
        struct segment_list_state *state = &writer->lists[writer->list_of_class[i]].state;
        state->class_hash = class_hash(&classes[i]);
        state->max_bytes = classes[i].max_bytes;
        state->max_age_ms = classes[i].max_age_ms;
        state->keep = classes[i].keep;
    }
    set_limits_of_unused_lists(writer, taken);
    set_durable_limits(&writer->lists[LOG_DURABLE_LIST].state, config);

    uint64_t longest_ms = config->history.max_age_ms;
    for (size_t i = 0; i < config->history.class_count; i++)
        longest_ms = max_u64(longest_ms, classes[i].max_age_ms);
    writer->shared->longest_max_age_ms = longest_ms;
    set_deletion_limits(&writer->lists[LOG_DELETION_LIST].state, config, longest_ms);
    for (uint32_t lists = taken | writer->shared->lists_used; lists; lists &= lists - 1)
        log_apply_keep(writer, &writer->lists[__builtin_ctz(lists)]);
    writer->eviction_due_us = 0;
}
