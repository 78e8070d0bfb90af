/* Runs random mixes of publishing, eviction, deletion, lost ranges, waits for the disk, lagging,
 * disconnecting, resuming and replays of every kind, and checks them against history_model.h.
 *
 * Each event must arrive once and in order, or be followed by a gap after it was lost. Each gap
 * must stand for a real loss. No batch may read more than its budget, and every replay must end. */
#include "tests/unit/support/counted_reads.h"
#include "tests/unit/worker/history_model.h"
#include "worker/api/events/encoder.h"

#define ROUNDS 900 /* set SEED to the first one */
#define STEPS 1500
#define CLIENTS 8
#define MAX_SELECTORS 3
#define MAX_FINAL_TURNS 5000
/* After this many gaps, a slow client may skip retained events. */
#define GAPS_BEFORE_SKIPPING 3

static const char *const SELECTORS[] = {
    "a",      "a/1",      "a/2/x",      "b",          "a/*",     "a/*",     "*",      "a/2/*",
    DEEP "*", DEEP "9/*", "a/latest/*", "a/latest/1", "a/few/*", "a/few/1", "a/all/1"};

/* What a client knows of its current stream. */
struct connection {
    struct subscription *subscription;
    uint64_t opened_at, start; /* the clock and the last position when it opened */
    bool is_replay, more;
    unsigned gaps, caught_ups;
    uint64_t gap_at, gap_position; /* the clock and the cursor of the last gap */
    uint64_t batch_at;             /* when the batch that began the current event was read */
    bool left_out[POSITIONS];      /* what the replay must not have */
};

struct client {
    struct text selectors[MAX_SELECTORS];
    struct subscribe_options options;
    struct events_format format;
    struct buffer unparsed;
    char id[EVENT_ID_BYTES];
    uint64_t position; /* of that id */
    struct connection connection;
};

static uint64_t round_number;
static struct history_model model;
static struct client clients[CLIENTS];
static struct {
    unsigned events, gaps, partial_events, deletions, conflated;
} seen;

static bool selects(const struct client *client, const char *topic);

/* Prints what is needed to understand a failure. */
static void describe(const struct client *client)
{
    const struct connection *connection = &client->connection;
    const struct subscribe_options *options = &client->options;
    print_error("round %lu: ", round_number);
    for (size_t i = 0; i < options->selector_count; i++)
        print_error("%.*s ", TEXT_FORMAT(client->selectors[i]));
    print_error(
        "replay=%d conflate=%d deleted=%d start=%lu@%lu cursor=%lu gaps=%u@%lu now=%lu@%lu\n",
        connection->is_replay ? (int)options->replay : 0, options->conflate,
        options->reports_deletions, connection->start, connection->opened_at, client->position,
        connection->gaps, connection->gap_at, model.last, model.clock);
    for (uint64_t position = client->position + 1, shown = 0; position <= model.last && shown < 40;
         position++) {
        const struct published *event = &model.published[position];
        if (event->deleted)
            print_error("%lu deletes %s\n", position, event->deleted);
        if ((selects(client, event->topics[0]) || selects(client, event->topics[1])) && ++shown)
            print_error("%lu %s %s evicted@%lu trimmed@%lu erased@%lu,%lu\n", position,
                        event->topics[0], event->topics[1] ? event->topics[1] : "",
                        event->evicted_at, event->trimmed_at, event->erased_at[0],
                        event->erased_at[1]);
    }
}

#define check(condition)                \
    do {                                \
        if (!(condition)) {             \
            describe(client);           \
            fail_msg("%s", #condition); \
        }                               \
    } while (0)

static bool selects(const struct client *client, const char *topic)
{
    for (size_t i = 0; topic && i < client->options.selector_count; i++) {
        if (selector_covers(client->selectors[i], text_from(topic)))
            return true;
    }
    return false;
}

static bool has_deep_wildcard(const struct client *client)
{
    for (size_t i = 0; i < client->options.selector_count; i++) {
        if (text_equals(client->selectors[i], TEXT(DEEP "9/*")))
            return true;
    }
    return false;
}

static bool is_due(const struct client *client, uint64_t position)
{
    const struct published *published = &model.published[position];
    return (selects(client, published->topics[0]) || selects(client, published->topics[1])) &&
           !client->connection.left_out[position];
}

/* When the event had been deleted under all of its selected topics, or 0. */
static uint64_t erased_at(const struct client *client, const struct published *published)
{
    uint64_t last = 0;
    for (size_t i = 0; i < 2; i++) {
        if (selects(client, published->topics[i]))
            last = max_u64(last, published->erased_at[i] ? published->erased_at[i] : UINT64_MAX);
    }
    return last == UINT64_MAX ? 0 : last;
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a && b ? min_u64(a, b) : a + b;
}

/* When the event was lost to this stream, or 0. An open stream still gets trimmed events. */
static uint64_t lost_at(const struct client *client, uint64_t position)
{
    const struct published *published = &model.published[position];
    uint64_t trimmed_at =
        published->trimmed_at < client->connection.opened_at ? published->trimmed_at : 0;
    return earlier(earlier(published->evicted_at, trimmed_at), erased_at(client, published));
}

static bool is_superseded(const struct client *client, uint64_t position, uint64_t through)
{
    const struct published *published = &model.published[position];
    for (size_t i = 0; i < 2; i++) {
        bool counts = !published->erased_at[i] || erased_at(client, published);
        if (selects(client, published->topics[i]) && counts &&
            !has_successor(&model, published->topics[i], position, through))
            return false;
    }
    return true;
}

/* True if a lost or unsent event needs no gap. */
static bool may_be_skipped(const struct client *client, uint64_t position)
{
    const struct connection *connection = &client->connection;
    const struct published *published = &model.published[position];
    if (erased_at(client, published) && client->options.reports_deletions)
        return true;
    bool in_replay = connection->is_replay && position <= connection->start;
    /* A wildcard remembers evictions on a topic that was deleted since, and the topic does not. */
    if (in_replay && erased_at(client, published) &&
        erased_at(client, published) < connection->opened_at)
        return true;
    for (uint64_t later = position + 1; in_replay && later <= connection->start; later++) {
        /* It would be beyond max_events even if it had not been evicted. */
        const struct published *newer = &model.published[later];
        if (newer->topics[0] == published->topics[0] && newer->trimmed_at &&
            newer->trimmed_at < connection->opened_at)
            return true;
    }
    bool wants_newest =
        in_replay ? client->options.replay == REPLAY_LATEST : client->options.conflate;
    if (wants_newest && is_superseded(client, position, model.last)) {
        seen.conflated += !in_replay;
        return !in_replay || published->evicted_at || published->trimmed_at;
    }
    return false;
}

/* The client now believes that it has everything before `position`. */
static void check_skipped(const struct client *client, uint64_t position)
{
    const struct connection *connection = &client->connection;
    for (uint64_t skipped = client->position + 1; skipped < position; skipped++) {
        const struct published *published = &model.published[skipped];
        bool precedes_replay =
            client->position == 0 && connection->is_replay && client->options.replay != REPLAY_ALL;
        if (!published->topics[0] && !published->deleted && client->format.control &&
            !precedes_replay)
            check(connection->gap_at > 0);
        if (!is_due(client, skipped) || may_be_skipped(client, skipped))
            continue;
        if (connection->gaps >= GAPS_BEFORE_SKIPPING &&
            connection->gap_position == client->position)
            continue;
        check(lost_at(client, skipped) > 0);
        /* A kept event that is replaced is merged into an earlier gap. */
        if (published->class == LATEST_CLASS && published->evicted_at && connection->gaps > 0)
            continue;
        check(!client->format.control || connection->gap_at > lost_at(client, skipped));
    }
}

static void check_gap(struct client *client, uint64_t position, bool is_certain)
{
    struct connection *connection = &client->connection;
    unsigned deletions = 0;
    /* A client that is skipping ahead is before the end of its last gap, so any eviction counts. */
    bool is_new = false,
         is_possible = has_deep_wildcard(client) || connection->gaps >= GAPS_BEFORE_SKIPPING;
    for (uint64_t later = client->position + 1; later <= model.last; later++) {
        const struct published *published = &model.published[later];
        uint64_t lost = is_due(client, later) ? lost_at(client, later) : 0;
        is_new |= lost > connection->gap_at;
        deletions += published->deleted != NULL;
        /* A deleted event may be reported twice if it is then evicted, or its topic deleted again.
         */
        is_new |= lost > 0 && published->last_deleted_at &&
                  max_u64(published->evicted_at, published->last_deleted_at) > connection->gap_at;
        is_new |= is_due(client, later) && connection->gaps > GAPS_BEFORE_SKIPPING - 1 &&
                  later <= position;
        bool is_selected =
            selects(client, published->topics[0]) || selects(client, published->topics[1]);
        is_possible |= (is_selected && (lost_at(client, later) || published->trimmed_at ||
                                        published->erased_at[0] || published->erased_at[1])) ||
                       (!published->topics[0] && !published->deleted);
    }
    /* The index may take one deletion for an event that the next one has hidden. */
    is_new |= deletions >= 2;
    check(is_new || !is_certain);
    check(is_new || is_possible);
    connection->gap_at = model.clock;
    connection->gap_position = client->position;
    connection->gaps++;
    seen.gaps++;
}

static void check_event(const struct client *client, uint64_t position, struct text lines)
{
    const struct published *published = &model.published[position];
    check(position > client->position && is_due(client, position));
    uint64_t erased = erased_at(client, published);
    check(erased == 0 || erased > client->connection.batch_at);
    bool first_is_erased =
        published->erased_at[0] && published->erased_at[0] < client->connection.batch_at;
    struct buffer expected = {0};
    buffer_printf(&expected, "data: ");
    if (client->format.envelope)
        buffer_printf(&expected, "{\"topic\":\"%s\",\"data\":\"",
                      published->topics[first_is_erased || !selects(client, published->topics[0])]);
    append_data(&expected, position, published->size);
    buffer_printf(&expected, "%s", client->format.envelope ? "\"}" : "");
    assert_text_equal(lines, buffer_text(&expected));
    buffer_free(&expected);
    seen.events++;
}

/* A deletion's notice has its id, unless it is not the last for that deletion. */
static void check_deletion(const struct client *client, uint64_t position)
{
    check(client->options.reports_deletions);
    check(model.published[position].deleted || model.published[position + 1].deleted);
    check(!client->connection.is_replay || position >= client->connection.start);
    seen.deletions++;
}

static void take_block(struct client *client, struct text block)
{
    if (text_starts_with(block, TEXT("retry: 0\n")))
        block = text_skip(block, TEXT("retry: 0\n").length);
    while (text_starts_with(block, TEXT(":\n")))
        block = text_skip(block, 2);
    const char *id_line = memmem(block.bytes, block.length, "\nid: ", 5);
    if (!id_line)
        return;
    struct text lines = {block.bytes, (size_t)(id_line - block.bytes)};
    struct text id = {id_line + 5, block.length - lines.length - 5};
    uint64_t position = 0;
    check(log_reader_resolve(model.fixture.reader, id, &position) == CURSOR_KNOWN);
    bool is_control = text_starts_with(lines, TEXT("event: broker."));
    if (!is_control)
        check_event(client, position, lines);
    else if (text_starts_with(lines, TEXT("event: broker.gap")))
        check_gap(client, position, memmem(lines.bytes, lines.length, "true", 4));
    else if (text_starts_with(lines, TEXT("event: broker.deleted")))
        check_deletion(client, position);
    else if (text_starts_with(lines, TEXT("event: broker.caught_up")))
        check(client->connection.caught_ups++ == 0 && position == client->connection.start);
    check(position >= client->position);
    check_skipped(client, position + is_control);
    client->position = position;
    client->options.cursor = text_copy(client->id, id);
}

static void parse(struct client *client)
{
    for (;;) {
        struct text text = buffer_text(&client->unparsed);
        const char *end = memmem(text.bytes, text.length, "\n\n", 2);
        if (!end)
            return;
        take_block(client, (struct text){text.bytes, (size_t)(end - text.bytes)});
        buffer_consume(&client->unparsed, (size_t)(end - text.bytes) + 2);
    }
}

static void mark_left_out(struct client *client)
{
    uint64_t wanted = client->options.replay_count;
    for (uint64_t position = model.last; position > 0; position--) {
        const struct published *published = &model.published[position];
        bool is_hidden =
            !is_due(client, position) || published->trimmed_at || erased_at(client, published);
        bool *left_out = &client->connection.left_out[position];
        if (client->options.replay == REPLAY_ALL)
            *left_out =
                is_hidden && (!published->evicted_at ||
                              published->evicted_at >
                                  earlier(published->trimmed_at, erased_at(client, published)));
        else if (is_hidden || published->evicted_at)
            *left_out = true;
        else if (client->options.replay == REPLAY_LATEST)
            *left_out = is_superseded(client, position, model.last);
        else if (!(*left_out = wanted == 0))
            wanted--;
    }
}

static void choose_options(struct client *client)
{
    client->format = (struct events_format){
        .control = random_up_to(&model, 6) > 0,
        .ping_events = random_up_to(&model, 4) == 0,
        .envelope = random_up_to(&model, 4) == 0,
    };
    client->options = (struct subscribe_options){
        .selectors = client->selectors,
        .replay = random_up_to(&model, 4),
        .replay_count = 1 + random_up_to(&model, 30),
        .conflate = random_up_to(&model, 4) == 0,
        .reports_caught_up = client->format.control && random_up_to(&model, 3) == 0,
        .reports_deletions = client->format.control && random_up_to(&model, 3) == 0,
        .encoder = events_encoder(client->format),
    };
    for (size_t tries = 1 + random_up_to(&model, 2) * random_up_to(&model, MAX_SELECTORS);
         tries > 0; tries--) {
        struct text selector = text_from(SELECTORS[random_up_to(&model, COUNT_OF(SELECTORS))]);
        bool is_new = true;
        for (size_t i = 0; i < client->options.selector_count; i++)
            is_new &= !text_equals(client->selectors[i], selector);
        if (is_new)
            client->selectors[client->options.selector_count++] = selector;
    }
    client->position = client->options.replay == REPLAY_NONE ? model.last : 0;
}

/* Reads a batch as a stream does: only when it was woken, or the last batch had `more`. Returns
 * false if neither is so. */
static bool serve(uint32_t owner)
{
    struct client *client = &clients[owner];
    struct connection *connection = &client->connection;
    check(model.fixture.wakes[owner] + connection->more <= 1);
    if (!connection->more && !model.fixture.wakes[owner])
        return false;
    model.fixture.wakes[owner] = 0;
    model.clock++;
    if (!subscription_is_mid_event(connection->subscription))
        connection->batch_at = model.clock;
    const struct batch_limits limits = {
        .bytes = random_up_to(&model, 4) ? 1024 : 1024 + random_up_to(&model, 8000),
        .work = random_up_to(&model, 3) ? 1024 : 1 + random_up_to(&model, 20),
    };
    size_t before = client->unparsed.length;
    struct batch batch;
    counted_reads.count = 0;
    subscription_read_batch(model.fixture.log_tail, connection->subscription, limits,
                            &client->unparsed, &batch);
    check(!batch.failed && !batch.finished);
    check(client->unparsed.length - before <= limits.bytes);
    check(counted_reads.count <= batch.work && batch.work <= limits.work + BATCH_WORK_SLACK);
    connection->more = batch.more;
    seen.partial_events += subscription_is_mid_event(connection->subscription);
    unsigned events = seen.events;
    parse(client);
    check(seen.events - events == batch.events);
    return true;
}

static void poll_log(size_t budget)
{
    counted_reads.count = 0;
    log_tail_retry(model.fixture.log_tail);
    assert_int_not_equal(log_tail_poll(model.fixture.log_tail, budget), LOG_TAIL_FAILED);
    assert_in_range(counted_reads.count, 0, 2 * budget);
}

static void reconnect(uint32_t owner)
{
    struct client *client = &clients[owner];
    struct connection *connection = &client->connection;
    subscription_close(model.fixture.log_tail, connection->subscription);
    buffer_clear(&client->unparsed);
    *connection =
        (struct connection){.opened_at = ++model.clock, .start = model.last, .more = true};
    if (client->options.cursor.length == 0 || random_up_to(&model, 3) == 0)
        choose_options(client);
    connection->is_replay =
        client->options.cursor.length == 0 && client->options.replay != REPLAY_NONE;
    if (connection->is_replay)
        mark_left_out(client);
    model.fixture.wakes[owner] = 0;
    connection->subscription =
        history_fixture_subscribe(&model.fixture, &client->options, owner, &client->unparsed);
    parse(client);
    /* The model knows what a replay holds only if nothing is hidden while it finds its start. */
    uint32_t retry_one_in = counted_reads.retry_one_in;
    counted_reads.retry_one_in = 0;
    struct batch batch;
    subscription_read_batch(model.fixture.log_tail, connection->subscription,
                            (struct batch_limits){1024, 4096}, &client->unparsed, &batch);
    counted_reads.retry_one_in = retry_one_in;
    connection->more = batch.more;
    connection->batch_at = ++model.clock;
    parse(client);
}

static void send_heartbeat(struct client *client)
{
    struct subscription *subscription = client->connection.subscription;
    if (subscription_is_mid_event(subscription))
        return;
    subscription_heartbeat(model.fixture.log_tail, subscription, &client->unparsed);
    parse(client);
}

static void run_next_step(uint64_t round)
{
    uint32_t owner = random_up_to(&model, CLIENTS);
    uint32_t choice = random_up_to(&model, 200);
    model.clock++;
    if (choice < 64)
        model_publish(&model);
    else if (choice < 78)
        model_evict(&model);
    else if (choice < 104)
        poll_log(1 + random_up_to(&model, 10));
    else if (choice < 112)
        reconnect(owner);
    else if (choice < 122)
        send_heartbeat(&clients[owner]);
    else if (choice == 122 && round % 3 == 0)
        model_lose(&model);
    else if (choice == 123 && round % 4 < 2)
        history_fixture_maintain(&model.fixture);
    else if (choice < 127 && round % 2 == 0)
        model_delete(&model, SELECTORS[random_up_to(&model, COUNT_OF(SELECTORS))]);
    else /* Some clients are quick, and some are slow. */
        for (uint32_t batches = 1 + owner / 2; batches > 0; batches--)
            serve(owner);
}

/* Every client must catch up, although reads go on failing. */
static void finish_round(void)
{
    unsigned turns = 0;
    for (bool busy = true; busy;) {
        assert_in_range(turns++, 0, MAX_FINAL_TURNS);
        log_tail_retry(model.fixture.log_tail);
        busy = log_tail_poll(model.fixture.log_tail, 100) != LOG_TAIL_CAUGHT_UP;
        for (uint32_t owner = 0; owner < CLIENTS; owner++)
            busy |= serve(owner);
    }
    for (struct client *client = clients; client < clients + CLIENTS; client++) {
        check_skipped(client, model.last + 1);
        check(client->connection.caught_ups == client->options.reports_caught_up);
        subscription_close(model.fixture.log_tail, client->connection.subscription);
        buffer_free(&client->unparsed);
    }
}

static void run_round(uint64_t round)
{
    memset(&model, 0, sizeof model);
    memset(clients, 0, sizeof clients);
    model.seed = counted_reads.seed = round_number = round;
    counted_reads.fixture = &model.fixture;
    counted_reads.retry_one_in = round % 5 < 2 ? 30 : 0;
    history_fixture_open(&model.fixture, false);
    for (uint32_t owner = 0; owner < CLIENTS; owner++)
        reconnect(owner);
    for (size_t step = 0; step < STEPS; step++)
        run_next_step(round);
    finish_round();
    history_fixture_close(&model.fixture);
}

static void each_event_arrives_once_and_in_order_or_is_covered_by_a_correct_gap(void **state)
{
    (void)state;
    /* These reach cases that the other rounds miss. A conflating stream finds that a listed event
     * has been trimmed and dropped, or that a deleted event is readable under another topic. */
    static const uint64_t rare_rounds[] = {10480, 14406, 17321};
    for (size_t i = 0; i < COUNT_OF(rare_rounds); i++)
        run_round(rare_rounds[i]);
    for (uint64_t round = first_seed(); round < first_seed() + ROUNDS; round++)
        run_round(round);
    print_message("%u events, %u gaps, %u deletions, %u conflated, %u sent in parts\n", seen.events,
                  seen.gaps, seen.deletions, seen.conflated, seen.partial_events);
    assert_true(seen.events > 100 * ROUNDS && seen.gaps > ROUNDS && seen.deletions > ROUNDS &&
                seen.conflated > ROUNDS && seen.partial_events > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_event_arrives_once_and_in_order_or_is_covered_by_a_correct_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
