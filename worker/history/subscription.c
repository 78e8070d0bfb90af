/* Opens and closes subscriptions, and writes their openings and heartbeats. */
#include "worker/history/internal.h"

#include <assert.h>
#include <stdlib.h>

_Static_assert(SELECTORS_MAX < 1 << 10 && SELECTORS_MAX * (TOPIC_PREFIX_DEPTH + 2) < 1 << 14,
               "the counts fit in struct subscription");

struct catch_up *subscription_begin_catch_up(struct subscription *subscription)
{
    if (subscription->catch_up)
        return subscription->catch_up;
    struct catch_up *catch_up = calloc(1, sizeof *catch_up);
    if (!catch_up)
        return NULL;
    catch_up->subscription = subscription;
    list_init(&catch_up->parked);
    list_init(&catch_up->newest.link);
    subscription->catch_up = catch_up;
    return catch_up;
}

void subscription_end_catch_up(struct log_tail *log_tail, struct subscription *subscription)
{
    struct catch_up *catch_up = subscription->catch_up;
    if (!catch_up)
        return;
    list_remove(&catch_up->parked);
    if (catch_up->partial_event)
        partial_events_release(&log_tail->partial_events, catch_up->partial_event);
    newest_begin(log_tail, &catch_up->newest, 0, NEWEST_FILTER);
    free(catch_up);
    subscription->catch_up = NULL;
}

struct text subscription_give_id(struct log_tail *log_tail, struct subscription *subscription,
                                 char id[EVENT_ID_BYTES])
{
    subscription->client_position = subscription->cursor;
    return (struct text){id, log_reader_format_id(log_tail->log, subscription->cursor, id)};
}

/* Returns false if the key is NULL, because memory ran out. */
static bool add_key(struct subscription *subscription, struct selector_key *key)
{
    struct key_ref *ref = &subscription->refs[subscription->ref_count];
    ref->key = key;
    if (!ref->key)
        return false;
    list_init(&ref->waiting);
    ref->subscription = subscription;
    subscription->ref_count++;
    return true;
}

static bool add_ref(struct log_tail *log_tail, struct subscription *subscription, struct text stem,
                    enum key_kind kind)
{
    return add_key(subscription,
                   selector_keys_acquire(&log_tail->keys, stem, kind, log_tail->position));
}

static bool add_patterns(struct log_tail *log_tail, struct subscription *subscription,
                         const struct subscribe_options *options)
{
    for (size_t i = 0; options->patterns && i < options->selector_count; i++)
        if (options->patterns[i] &&
            !add_key(subscription, selector_keys_acquire_pattern(
                                       &log_tail->keys, options->patterns[i], log_tail->position)))
            return false;
    return true;
}

/* Finds the stems of the wildcards that cover a selector, down to TOPIC_PREFIX_DEPTH. Returns how
 * many there are. */
static size_t find_wildcards_above(struct text selector, struct text stems[TOPIC_PREFIX_DEPTH + 1])
{
    size_t count = 0;
    for (size_t length = 0; length <= selector.length && count <= TOPIC_PREFIX_DEPTH; length++) {
        if (length == 0 || selector.bytes[length - 1] == '/')
            stems[count++] = (struct text){selector.bytes, length};
    }
    return count;
}

static size_t count_refs(const struct subscribe_options *options)
{
    size_t count = options->selector_count;
    struct text stems[TOPIC_PREFIX_DEPTH + 1];
    for (size_t i = 0; options->reports_deletions && i < options->selector_count; i++)
        count += find_wildcards_above(options->selectors[i], stems);
    return count;
}

static bool add_refs(struct log_tail *log_tail, struct subscription *subscription,
                     const struct subscribe_options *options)
{
    struct text *selectors = log_tail->selectors;
    size_t plain_count = 0;
    for (size_t i = 0; i < options->selector_count; i++)
        if (!options->patterns || !options->patterns[i])
            selectors[plain_count++] = options->selectors[i];
    selection_sort(selectors, plain_count);
    for (size_t i = 0; i < plain_count; i++) {
        bool is_wildcard = selector_is_wildcard(selectors[i]);
        struct text stem = {selectors[i].bytes, selectors[i].length - is_wildcard};
        if (!add_ref(log_tail, subscription, stem, is_wildcard ? KEY_WILDCARD : KEY_TOPIC))
            return false;
        subscription->has_deep_wildcard |= selector_is_deep(selectors[i]);
    }
    if (!add_patterns(log_tail, subscription, options))
        return false;
    subscription->selector_count = subscription->ref_count & 0x3ff;
    for (size_t i = 0; options->reports_deletions && i < plain_count; i++) {
        struct text stems[TOPIC_PREFIX_DEPTH + 1];
        for (size_t count = find_wildcards_above(selectors[i], stems); count > 0; count--) {
            if (!add_ref(log_tail, subscription, stems[count - 1], KEY_DELETION))
                return false;
        }
    }
    return true;
}

static enum grants_kind kind_of(const struct read_grants *grants)
{
    if (!grants)
        return GRANTS_NONE;
    return grants == read_grants_all() ? GRANTS_ALL : GRANTS_OWN;
}

static size_t size_for(const struct subscribe_options *options)
{
    return sizeof(struct subscription) + count_refs(options) * sizeof(struct key_ref) +
           (kind_of(options->grants) == GRANTS_OWN ? sizeof(struct read_grants *) : 0);
}

/* Call this after the last ref has been added. */
static void add_grants(struct subscription *subscription, struct read_grants *grants)
{
    subscription->grants_kind = kind_of(grants);
    void *after_refs = &subscription->refs[subscription->ref_count];
    if (subscription->grants_kind == GRANTS_OWN)
        *(struct read_grants **)after_refs = read_grants_retain(grants);
}

/* A replay's opening has an id from which the client gets the whole replay, so it must wait until
 * the start is known. */
static void write_or_defer_opening(struct log_tail *log_tail, struct subscription *subscription,
                                   struct text cursor, const struct subscription_start *start,
                                   struct buffer *out)
{
    struct catch_up *catch_up = subscription->catch_up;
    if (cursor.length == 0 && catch_up && catch_up->is_replay) {
        assert(start->stream_id.length < sizeof catch_up->stream_id);
        text_copy(catch_up->stream_id, start->stream_id);
        catch_up->retry_ms = start->retry_ms;
        catch_up->opening_is_due = true;
        return;
    }
    char id[EVENT_ID_BYTES];
    const struct encoder_opening opening = {
        .stream_id = start->stream_id,
        .id = cursor.length > 0 ? cursor_to_repeat(cursor)
                                : subscription_give_id(log_tail, subscription, id),
        .retry_ms = start->retry_ms,
    };
    subscription->encoder->open(subscription->encoder, &opening, out);
}

void subscription_write_opening_if_due(struct log_tail *log_tail, struct subscription *subscription,
                                       struct buffer *out)
{
    struct catch_up *catch_up = subscription->catch_up;
    if (!catch_up || !catch_up->opening_is_due)
        return;
    catch_up->opening_is_due = false;
    char id[EVENT_ID_BYTES];
    const struct encoder_opening opening = {
        .stream_id = text_from(catch_up->stream_id),
        .id = catch_up->stage == STAGE_SENDING ? subscription_give_id(log_tail, subscription, id)
                                               : TEXT(""),
        .retry_ms = catch_up->retry_ms,
    };
    subscription->encoder->open(subscription->encoder, &opening, out);
}

struct subscription *subscription_open(struct log_tail *log_tail,
                                       const struct subscribe_options *options,
                                       const struct subscription_start *start, struct buffer *out)
{
    assert(options->selector_count > 0 && options->selector_count <= SELECTORS_MAX);
    assert(start->owner < 1U << SUBSCRIPTION_OWNER_BITS);
    struct subscription *subscription = calloc(1, size_for(options));
    if (!subscription)
        return NULL;
    subscription->owner = start->owner;
    subscription->state = SUBSCRIPTION_AWAKE;
    subscription->encoder = options->encoder;
    subscription->conflates = options->conflate;
    subscription->reports_deletions = options->reports_deletions;
    bool has_refs = add_refs(log_tail, subscription, options);
    add_grants(subscription, options->grants);
    if (!has_refs || !start_position_begin(log_tail, subscription, options, start->now_ms)) {
        subscription_close(log_tail, subscription);
        return NULL;
    }
    write_or_defer_opening(log_tail, subscription, options->cursor, start, out);
    return subscription;
}

void subscription_close(struct log_tail *log_tail, struct subscription *subscription)
{
    if (!subscription)
        return;
    subscription_end_catch_up(log_tail, subscription);
    for (size_t i = 0; i < subscription->ref_count; i++) {
        struct key_ref *ref = &subscription->refs[i];
        if (ref->key->references == 1 && ref->key == log_tail->batch_cache.cache_key.key)
            log_tail->batch_cache.cache_key.key = NULL;
        list_remove(&ref->waiting);
        selector_keys_release(&log_tail->keys, ref->key);
    }
    read_grants_release(subscription_grants(subscription));
    free(subscription);
}

uint64_t subscription_client_position(const struct subscription *subscription)
{
    return subscription->client_position;
}

const struct encoder *subscription_encoder(const struct subscription *subscription)
{
    return subscription->encoder;
}

void subscription_select(struct batch_builder *builder, bool all)
{
    struct log_tail *log_tail = builder->log_tail;
    const struct subscription *subscription = builder->subscription;
    all |= subscription->cursor < log_tail->unseen_through;
    for (size_t i = subscription->selector_count; i < subscription->ref_count; i++)
        all |= subscription->refs[i].key->last > subscription->cursor;
    size_t count = 0;
    builder->matching_cost = 0;
    builder->last_selected = all ? UINT64_MAX : 0;
    for (size_t i = 0; i < subscription->selector_count; i++) {
        const struct selector_key *key = subscription->refs[i].key;
        if (all || key->last > subscription->cursor) {
            builder->matching_cost +=
                key->kind == KEY_PATTERN ? selector_key_pattern(key)->cost : 0;
            builder->last_selected = max_u64(builder->last_selected, key->last);
            log_tail->patterns[count] = selector_key_pattern(key);
            log_tail->selectors[count++] = selector_key_text(key);
            builder->only_key = key;
        }
    }
    if (all || count != 1)
        builder->only_key = NULL;
    builder->selection = (struct selection){
        .log = log_tail->log,
        .topics = log_tail->topics,
        .selectors = log_tail->selectors,
        .count = count,
        .has_deep_wildcard = subscription->has_deep_wildcard,
        .patterns = builder->matching_cost > 0 ? log_tail->patterns : NULL,
        .grants = subscription_grants(subscription),
    };
}

void subscription_note_blocked(struct subscription *subscription)
{
    subscription->behind |= subscription->state != SUBSCRIPTION_ASLEEP;
}

bool subscription_is_mid_event(const struct subscription *subscription)
{
    return subscription->catch_up && subscription->catch_up->partial_event;
}

void subscription_heartbeat(struct log_tail *log_tail, struct subscription *subscription,
                            struct buffer *out)
{
    assert(!subscription_is_mid_event(subscription));
    const struct encoder *encoder = subscription->encoder;
    if (subscription->state != SUBSCRIPTION_ASLEEP) {
        subscription_write_opening_if_due(log_tail, subscription, out);
        encoder->heartbeat(encoder, TEXT(""), false, out);
        return;
    }
    subscription->cursor = max_u64(subscription->cursor, log_tail->woken_through);
    bool id_is_new = subscription->cursor > subscription->client_position;
    char id[EVENT_ID_BYTES];
    encoder->heartbeat(encoder, subscription_give_id(log_tail, subscription, id), id_is_new, out);
}
