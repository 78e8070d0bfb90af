/* The values in Redis are: for an end, its id; for an idempotency key, "ID DIGEST"; and for a
 * timer, "DURATION MAX_AGE ID" in a hash, with its deadline in a sorted set. Release 1 neither
 * writes nor reads a timer's id, which is that of the entry that set it.
 *
 * A durable stream has "ID dGENERATION.VERSION" in the place of an end. That one value guards its
 * whole state, and the guard that every other publish has anyway keeps those off the stream.
 *
 * Redis and the log can disagree for good reasons, so the two are combined:
 * - Redis knows of state whose entries were trimmed before this node read them.
 * - The log knows of state that Redis has lost, or has let expire.
 * - Deleting a wildcard leaves the values of its topics in Redis. They are stale, and are removed
 *   when they are next read. */
#include "broker/cluster/redis_sequencer.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define FIRST_PROVISIONAL_POSITION (UINT64_C(1) << 62)
/* No node is this far behind. After it, the logs alone know the stream until its next record. */
#define DURABLE_VALUE_LIFETIME_MS (UINT64_C(30) * 86400000)

/* A topic that the transaction has a guard for. One guard covers all its operations. */
struct guarded_topic {
    struct text name;
    char *name_copy;  /* or NULL if the operation, which outlasts this, holds the name */
    uint32_t next;    /* one more than the index of the next in its bucket, or 0 */
    size_t end_value; /* one more than the index of the guard on its end, if it has one; or 0 */
    /* What Redis will hold after the writes so far. */
    uint64_t timer_ms[TOPIC_TIMER_COUNT];
    bool is_restarted[TOPIC_TIMER_COUNT];
};

static struct cell end_cell(struct text topic)
{
    return (struct cell){CELL_STRING, KEY_END_PREFIX, topic};
}

static struct cell key_cell(struct text key)
{
    return (struct cell){CELL_STRING, KEY_IDEMPOTENCY_PREFIX, key};
}

static struct cell timer_cell(enum topic_timer timer, struct text topic)
{
    return (struct cell){CELL_FIELD, KEY_FINISH_TIMERS + timer, topic};
}

static struct cell deadline_cell(enum topic_timer timer, struct text topic)
{
    return (struct cell){CELL_DEADLINE, KEY_FINISH_DEADLINES + timer, topic};
}

static const struct log_writer *writer_of(const struct redis_sequencer *sequencer)
{
    return sequencer->state->committed.writer;
}

static struct text fact(struct redis_sequencer *sequencer, struct cell cell)
{
    return facts_find(&sequencer->facts, sequencer->transaction.keys, cell);
}

/* Empties the scratch buffer, first failing the transaction if its last use ran out of memory. */
static struct buffer *fresh_scratch(struct redis_sequencer *sequencer)
{
    sequencer->transaction.failed = sequencer->transaction.failed || sequencer->scratch.failed;
    buffer_clear(&sequencer->scratch);
    return &sequencer->scratch;
}

/* The result is valid until the next call, and is NULL if out of memory. */
static struct guarded_topic *find_or_add_topic(struct redis_sequencer *sequencer, struct text name,
                                               bool *is_new)
{
    uint32_t *bucket =
        &sequencer->buckets[hash_text(&sequencer->facts.hash_key, name) % TOPIC_BUCKETS];
    struct guarded_topic *topics = (void *)sequencer->topics.bytes;
    *is_new = false;
    for (uint32_t at = *bucket; at > 0; at = topics[at - 1].next)
        if (text_equals(topics[at - 1].name, name))
            return &topics[at - 1];

    *is_new = true;
    struct guarded_topic *topic = (void *)buffer_reserve(&sequencer->topics, sizeof *topic);
    /* The rules also read forks and their sources, whose names they hold only for a moment. */
    struct text named = sequencer->operation->topics;
    bool is_lasting = (uintptr_t)name.bytes - (uintptr_t)named.bytes < named.length;
    char *copy = topic && !is_lasting ? malloc(name.length) : NULL;
    if (!topic || (!is_lasting && !copy)) {
        sequencer->transaction.failed = true;
        return NULL;
    }
    *topic = (struct guarded_topic){
        .name = copy ? text_copy(copy, name) : name, .name_copy = copy, .next = *bucket};
    sequencer->topics.length += sizeof *topic;
    *bucket = (uint32_t)(sequencer->topics.length / sizeof *topic);
    return topic;
}

static void forget_topics(struct redis_sequencer *sequencer)
{
    struct guarded_topic *topics = (void *)sequencer->topics.bytes;
    for (size_t i = 0; i < sequencer->topics.length / sizeof *topics; i++)
        free(topics[i].name_copy);
    buffer_clear(&sequencer->topics);
}

/* Reading values */

static struct text first_word(struct text value)
{
    struct text word = value;
    text_split(&value, ' ', &word);
    return word;
}

static struct text last_word(struct text value)
{
    struct text word = value;
    while (text_split(&value, ' ', &word))
        continue;
    return word;
}

static uint64_t number_in(struct text word)
{
    uint64_t number;
    return text_to_u64(word, &number) ? number : 0;
}

/* A position for the id that a value starts with. It is good only for comparing with deletions. */
static uint64_t position_in(const struct redis_sequencer *sequencer, struct text value)
{
    struct event_id id;
    uint64_t position = 0;
    if (cluster_id_parse(first_word(value), &id) &&
        log_shared_resolve(log_writer_shared(writer_of(sequencer)), id, &position) == CURSOR_AHEAD)
        return FIRST_PROVISIONAL_POSITION - 1;
    return max_u64(position, 1);
}

static bool is_durable_value(struct text value)
{
    return text_starts_with(last_word(value), TEXT("d"));
}

/* Writes what follows the id in a durable stream's value. `dot` may be escaped for a pattern. */
static void append_durable_suffix(struct buffer *out, const struct durable_state *state,
                                  const char *dot)
{
    buffer_printf(out, " d%" PRIu64 "%s%" PRIu64, state->generation, dot, state->version);
}

/* True if the log has neither the entry that a durable stream's value names, nor a later one that
 * replaces it. `newest` is the position of the stream's last state or deletion in the log, or 0. */
static bool lacks_entry(const struct redis_sequencer *sequencer, struct text value, uint64_t newest)
{
    const struct log_shared *log = log_writer_shared(writer_of(sequencer));
    struct event_id id;
    uint64_t position;
    if (!cluster_id_parse(first_word(value), &id) ||
        !event_id_is_before(log_shared_id(log, newest), id))
        return false;
    /* If the log has read the entry, the stream was deleted so long ago that it is forgotten. */
    return log_shared_resolve(log, id, &position) != CURSOR_KNOWN ||
           !event_id_equals(log_shared_id(log, position), id) ||
           log_shared_in_lost_range(log, position);
}

/* Corrects a topic's committed state with what Redis has reported. */
static int apply_facts(struct redis_sequencer *sequencer, struct text name,
                       struct topic_state *state)
{
    uint64_t deletion;
    int errnum = pending_state_last_deletion(sequencer->state, name, &deletion);
    if (errnum)
        return errnum;
    struct text end = fact(sequencer, end_cell(name));
    /* Only the log has a durable stream's state, so the log must have all of its records. */
    if (is_durable_value(end) ? lacks_entry(sequencer, end, max_u64(state->settings, deletion))
                              : state->settings > 0 && !sequencer->attempt.is_caught_up)
        return ENODATA;
    if (end.length > 0 && !is_durable_value(end) && state->settings == 0 && state->end == 0 &&
        position_in(sequencer, end) >= deletion)
        state->end = position_in(sequencer, end);

    const struct log_shared *log = log_writer_shared(writer_of(sequencer));
    bool may_have_missed = log->lost_ranges_through > 0 || log->uncertain_through > 0;
    for (enum topic_timer timer = 0; timer < TOPIC_TIMER_COUNT; timer++) {
        struct text value = fact(sequencer, timer_cell(timer, name));
        uint64_t *timer_ms = &state->timer_ms[timer];
        /* A timer that the log lacks counts only if the node may have missed its entry. */
        bool is_missed = may_have_missed && position_in(sequencer, last_word(value)) >= deletion;
        if (sequencer->attempt.is_caught_up ? value.length > 0 && (*timer_ms > 0 || is_missed)
                                            : value.bytes != NULL)
            *timer_ms = number_in(first_word(value));
        state->exists = state->exists || *timer_ms > 0;
    }
    if (state->end > 0) {
        state->exists = true;
        state->timer_ms[TOPIC_TIMER_FINISH] = 0;
    }
    return 0;
}

/* Guards */

static size_t guard_exactly(struct redis_sequencer *sequencer, struct cell cell, struct text value)
{
    struct buffer *pattern = fresh_scratch(sequencer);
    buffer_append_text(pattern, TEXT("^"));
    for (size_t i = 0; i < value.length; i++) {
        if (!isalnum((unsigned char)value.bytes[i]))
            buffer_append_text(pattern, TEXT("%"));
        buffer_append(pattern, &value.bytes[i], 1);
    }
    buffer_append_text(pattern, TEXT("$"));
    return transaction_guard(&sequencer->transaction, cell, buffer_text(pattern));
}

/* Guards an end or an idempotency key: by its reported value, or else by `guess`, which is a
 * pattern or absent. Returns one more than the index of the value, or 0 if there should be no
 * value. */
static size_t guard_string(struct redis_sequencer *sequencer, struct cell cell, struct text guess)
{
    struct transaction *transaction = &sequencer->transaction;
    struct text value = fact(sequencer, cell);
    if (value.bytes) {
        size_t index = guard_exactly(sequencer, cell, value);
        return value.length > 0 ? index + 1 : 0;
    }
    if (!guess.bytes) {
        transaction_guard_absent(transaction, cell);
        return 0;
    }
    /* A deletion that this node has not read could have made the value stale. A retry has read all
     * that were made before its operations arrived. */
    transaction->needs_deletions_read = !sequencer->attempt.is_retry;
    return transaction_guard(transaction, cell, guess) + 1;
}

static void stop_timer(struct redis_sequencer *sequencer, struct guarded_topic *topic,
                       enum topic_timer timer)
{
    transaction_remove(&sequencer->transaction, timer_cell(timer, topic->name));
    transaction_remove(&sequencer->transaction, deadline_cell(timer, topic->name));
    topic->timer_ms[timer] = 0;
    topic->is_restarted[timer] = false;
}

static void guard_timers(struct redis_sequencer *sequencer, struct guarded_topic *topic,
                         const struct topic_state *state)
{
    struct text values[TOPIC_TIMER_COUNT];
    bool has_any = false;
    for (enum topic_timer timer = 0; timer < TOPIC_TIMER_COUNT; timer++) {
        values[timer] = fact(sequencer, timer_cell(timer, topic->name));
        has_any = has_any || values[timer].bytes || state->timer_ms[timer] > 0;
    }
    if (!has_any)
        transaction_guard_no_timers(&sequencer->transaction, topic->name);
    for (enum topic_timer timer = 0; has_any && timer < TOPIC_TIMER_COUNT; timer++) {
        struct cell cell = timer_cell(timer, topic->name);
        struct text value = values[timer];
        topic->timer_ms[timer] =
            value.bytes ? number_in(first_word(value)) : state->timer_ms[timer];
        if (value.bytes || state->timer_ms[timer] == 0) {
            guard_exactly(sequencer, cell, value.bytes ? value : TEXT(""));
        } else {
            buffer_printf(fresh_scratch(sequencer), "^%" PRIu64 " ", state->timer_ms[timer]);
            transaction_guard(&sequencer->transaction, cell, buffer_text(&sequencer->scratch));
        }
        if (value.length > 0 && state->timer_ms[timer] == 0)
            stop_timer(sequencer, topic, timer);
    }
}

/* For an expiry: Redis's deadline says whether the timer has run out, because any node may have
 * restarted it. Only if Redis has lost the timer does the log decide. */
static void guard_deadline(struct redis_sequencer *sequencer, struct guarded_topic *topic,
                           struct topic_state *state)
{
    enum topic_timer timer = sequencer->operation->timer;
    struct cell cell = deadline_cell(timer, topic->name);
    struct text value = topic->is_restarted[timer] ? TEXT("later") : fact(sequencer, cell);
    if (!value.bytes)
        value = TEXT("due");
    if (!topic->is_restarted[timer])
        guard_exactly(sequencer, cell, value);

    uint64_t now_ms = sequencer->now_us / 1000;
    if (text_equals(value, TEXT("later")))
        state->written_ms = now_ms;
    else if (value.length > 0 && state->timer_ms[timer] == 0)
        stop_timer(sequencer, topic, timer);
    else if (value.length > 0)
        state->written_ms = min_u64(state->written_ms, now_ms - state->timer_ms[timer]);
}

static int guard_durable(struct redis_sequencer *sequencer, struct text name)
{
    struct durable_view view;
    int errnum = pending_state_durable(sequencer->state, name, &view);
    if (errnum)
        return errnum;
    struct buffer *guess = fresh_scratch(sequencer);
    append_durable_suffix(guess, &view.state, "%.");
    buffer_append_text(guess, TEXT("$"));
    guard_string(sequencer, end_cell(name), buffer_text(guess));
    return 0;
}

static int read_topic(void *context, struct text name, bool is_pending, struct topic_state *state)
{
    struct redis_sequencer *sequencer = context;
    int errnum =
        sequencer->attempt.is_retry && !is_pending ? apply_facts(sequencer, name, state) : 0;
    bool is_new;
    struct guarded_topic *topic = errnum ? NULL : find_or_add_topic(sequencer, name, &is_new);
    if (!topic)
        return errnum ? errnum : ENOMEM;
    if (is_new && state->settings > 0) {
        errnum = guard_durable(sequencer, name);
        guard_timers(sequencer, topic, state);
    } else if (is_new) {
        topic->end_value =
            guard_string(sequencer, end_cell(name), state->end > 0 ? TEXT(".") : TEXT_ABSENT);
        if (topic->end_value > 0 && state->end == 0)
            transaction_remove(&sequencer->transaction, end_cell(name));
        guard_timers(sequencer, topic, state);
    }
    const struct operation *operation = sequencer->operation;
    if (operation->kind == OPERATION_EXPIRE && text_equals(name, operation->topics))
        guard_deadline(sequencer, topic, state);
    return errnum;
}

static int read_key(void *context, struct text key, bool is_pending,
                    struct idempotency_match *match)
{
    struct redis_sequencer *sequencer = context;
    if (is_pending && match->position >= sequencer->first_position)
        return 0;
    struct text value = fact(sequencer, key_cell(key));
    if (value.length > 0) {
        struct text digest = text_skip(value, min_u64(first_word(value).length + 1, value.length));
        *match = (struct idempotency_match){position_in(sequencer, value), number_in(digest)};
    } else if (value.bytes && match->position > 0 &&
               log_writer_id(writer_of(sequencer), match->position).epoch !=
                   sequencer->attempt.epoch) {
        /* Redis may have lost the event with its key, and then other nodes lack it. */
        match->position = 0;
    }
    struct text guess = TEXT_ABSENT;
    if (match->position > 0) {
        buffer_printf(fresh_scratch(sequencer), " %" PRIu64 "$", match->digest);
        guess = buffer_text(&sequencer->scratch);
    }
    sequencer->key_value = guard_string(sequencer, key_cell(key), guess);
    return 0;
}

/* Writes */

struct planned_id redis_sequencer_add_entry(struct redis_sequencer *sequencer, struct text kind,
                                            struct text body)
{
    sequencer->next_position++;
    return (struct planned_id){.entry =
                                   transaction_append(&sequencer->transaction, kind, body) + 1};
}

static void write_deletion(struct redis_sequencer *sequencer, struct text selector, size_t entry)
{
    transaction_note_deletion(&sequencer->transaction, entry, selector);
    bool is_new;
    struct guarded_topic *topic =
        selector_is_wildcard(selector) ? NULL : find_or_add_topic(sequencer, selector, &is_new);
    if (!topic)
        return;
    transaction_remove(&sequencer->transaction, end_cell(selector));
    for (enum topic_timer timer = 0; timer < TOPIC_TIMER_COUNT; timer++)
        stop_timer(sequencer, topic, timer);
}

static void append(void *context, struct new_record *new)
{
    struct redis_sequencer *sequencer = context;
    struct record *record = &new->record;
    record->position = sequencer->next_position;
    struct text kind = cluster_encode_record(fresh_scratch(sequencer), new);
    size_t entry =
        redis_sequencer_add_entry(sequencer, kind, buffer_text(&sequencer->scratch)).entry - 1;

    struct durable_state durable;
    if (record->kind == RECORD_DELETE) {
        write_deletion(sequencer, record->topics, entry);
    } else if (durable_state_decode(record->settings, &durable)) {
        append_durable_suffix(fresh_scratch(sequencer), &durable, ".");
        transaction_set_id(&sequencer->transaction, end_cell(record->topics), entry,
                           buffer_text(&sequencer->scratch), DURABLE_VALUE_LIFETIME_MS);
    } else if (record->kind == RECORD_END) {
        transaction_set_id(&sequencer->transaction, end_cell(record->topics), entry, TEXT(""),
                           log_writer_max_age_ms(writer_of(sequencer), record->topics));
    } else if (record->key.bytes) {
        uint64_t max_age_ms = log_writer_max_age_ms(writer_of(sequencer), record->topics);
        struct buffer *suffix = fresh_scratch(sequencer);
        buffer_append_text(suffix, TEXT(" "));
        buffer_append_decimal(suffix, record->digest);
        transaction_set_id(&sequencer->transaction, key_cell(record->key), entry,
                           buffer_text(suffix), min_u64(max_age_ms, sequencer->key_lifetime_ms));
    }
}

static void restart_timer(struct redis_sequencer *sequencer, struct guarded_topic *topic,
                          enum topic_timer timer, uint64_t timer_ms)
{
    if (timer_ms != topic->timer_ms[timer]) {
        /* Release 1 reads the max_age when it finishes the topic. */
        buffer_printf(fresh_scratch(sequencer), "%" PRIu64 " %" PRIu64 " ", timer_ms,
                      log_writer_max_age_ms(writer_of(sequencer), topic->name));
        transaction_set_field(&sequencer->transaction, timer_cell(timer, topic->name),
                              buffer_text(&sequencer->scratch),
                              sequencer->transaction.entry_count - 1);
    } else if (topic->is_restarted[timer]) {
        return;
    }
    transaction_set_deadline(&sequencer->transaction, deadline_cell(timer, topic->name), timer_ms);
    topic->timer_ms[timer] = timer_ms;
    topic->is_restarted[timer] = true;
}

static void wrote_topic(void *context, const struct record *record, struct text name,
                        const struct topic_state *state)
{
    struct redis_sequencer *sequencer = context;
    bool is_new;
    struct guarded_topic *topic = find_or_add_topic(sequencer, name, &is_new);
    bool restarts_timers = record->settings.bytes ? record->ttl_ms > 0 : record->kind != RECORD_END;
    for (enum topic_timer timer = 0; topic && timer < TOPIC_TIMER_COUNT; timer++) {
        if (state->timer_ms[timer] == 0 && topic->timer_ms[timer] > 0)
            stop_timer(sequencer, topic, timer);
        else if (state->timer_ms[timer] > 0 && restarts_timers)
            restart_timer(sequencer, topic, timer, state->timer_ms[timer]);
    }
}

/* The transaction */

void redis_sequencer_begin(struct redis_sequencer *sequencer, struct attempt attempt)
{
    sequencer->next_position = max_u64(sequencer->next_position, FIRST_PROVISIONAL_POSITION);
    sequencer->first_position = sequencer->next_position;
    sequencer->attempt = attempt;
    if (!attempt.is_retry)
        facts_clear(&sequencer->facts);
    if (sequencer->topics.length > 0)
        memset(sequencer->buckets, 0, sizeof sequencer->buckets);
    forget_topics(sequencer);
    if (sequencer->scratch.capacity > (1u << 16))
        buffer_free(&sequencer->scratch);
    buffer_clear(&sequencer->scratch);
    transaction_clear(&sequencer->transaction);
}

static struct planned_id plan_id(struct redis_sequencer *sequencer, const struct decision *decision)
{
    if (decision->position >= sequencer->first_position)
        return (struct planned_id){.entry = decision->position - sequencer->first_position + 1};
    struct planned_id planned = {.value = sequencer->key_value};
    if (decision->finished_topic.bytes) {
        bool is_new;
        struct guarded_topic *topic =
            find_or_add_topic(sequencer, decision->finished_topic, &is_new);
        planned.value = topic ? topic->end_value : 0;
    }
    if (planned.value == 0 && decision->position > 0 &&
        decision->position <= log_writer_shared(writer_of(sequencer))->committed)
        planned.id = log_writer_id(writer_of(sequencer), decision->position);
    return planned;
}

struct planned_id redis_sequencer_add(struct redis_sequencer *sequencer,
                                      const struct operation *operation, uint64_t now_us,
                                      struct decision *decision)
{
    sequencer->operation = operation;
    sequencer->now_us = now_us;
    sequencer->key_value = 0;
    struct sequencer hooks = {sequencer->state, sequencer, append,
                              read_topic,       read_key,  wrote_topic};
    rules_apply(&hooks, operation, now_us, decision);
    fresh_scratch(sequencer);
    return plan_id(sequencer, decision);
}

struct event_id planned_id_resolve(struct planned_id planned,
                                   const struct transaction_result *result)
{
    if (planned.entry > 0)
        return (struct event_id){result->first_entry.epoch,
                                 result->first_entry.number + planned.entry - 1};
    struct event_id id;
    if (planned.value > 0 && planned.value <= result->values->elements &&
        cluster_id_parse(first_word(redis_reply_text(result->values->element[planned.value - 1])),
                         &id))
        return id;
    return planned.id;
}

void redis_sequencer_free(struct redis_sequencer *sequencer)
{
    transaction_free(&sequencer->transaction);
    facts_clear(&sequencer->facts);
    forget_topics(sequencer);
    buffer_free(&sequencer->topics);
    buffer_free(&sequencer->scratch);
}
