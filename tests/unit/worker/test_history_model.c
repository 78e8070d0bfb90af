/* Runs random mixes of publishing, eviction, lost ranges, lagging, disconnecting and resuming, and
 * checks them against a plain list of what was published. Each event must arrive once and in order,
 * or be covered by a gap, and each gap must stand for a real loss. */
#include "base/model/topic.h"
#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"
#include "worker/api/events/encoder.h"

#include <stdlib.h>

#define ROUNDS 60
#define STEPS 1500
#define POSITIONS 4096
#define CLIENTS 8
#define DEEP "1/2/3/4/5/6/7/8/"

static const char *const TOPICS[] = {"a", "a/1", "a/2", "a/2/x", "b", DEEP "9/x", DEEP "y"};
static const char *const SELECTORS[] = {"a",   "a/1", "a/2/x", "b",      "a/*",
                                        "a/*", "*",   "a/2/*", DEEP "*", DEEP "9/*"};

struct published {
    const char *topics[2]; /* none for a position in a lost range */
    unsigned class;
    size_t size;
    uint64_t evicted_at; /* by the model's clock; 0 while it is retained */
};

struct client {
    struct text selectors[3];
    struct subscribe_options options;
    struct events_format format;
    struct subscription *subscription;
    struct buffer unparsed;
    char id[EVENT_ID_BYTES];
    uint64_t position;          /* of that id */
    uint64_t gap_at;            /* when this stream was last told of a loss */
    uint64_t gap_position;      /* the cursor that it had then */
    bool superseded[POSITIONS]; /* what replay=latest must leave out */
    bool more;
};

struct model {
    struct history_fixture fixture;
    uint64_t seed, clock, last;
    bool lost_ranges;
    struct published published[POSITIONS];
    struct client clients[CLIENTS];
    unsigned events, gaps, partial_events;
};

static uint32_t random_up_to(struct model *model, size_t bound)
{
    return random_below(&model->seed, (uint32_t)bound);
}

static const char *first_match(const struct client *client, const struct published *published)
{
    for (size_t topic = 0; topic < 2 && published->topics[topic]; topic++) {
        for (size_t i = 0; i < client->options.selector_count; i++) {
            if (selector_covers(client->selectors[i], text_from(published->topics[topic])))
                return published->topics[topic];
        }
    }
    return NULL;
}

static bool is_due(const struct model *model, const struct client *client, uint64_t position)
{
    return first_match(client, &model->published[position]) && !client->superseded[position];
}

static void append_data(struct buffer *out, uint64_t position, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_append(out, &"abcdefghijklmnopqrstuvw"[(position + i) % 23], 1);
}

static void publish(struct model *model)
{
    struct published published = {0};
    published.size =
        random_up_to(model, 12) ? random_up_to(model, 400) : 900 + random_up_to(model, 3000);
    published.topics[0] = TOPICS[random_up_to(model, COUNT_OF(TOPICS))];
    published.class = history_fixture_class(text_from(published.topics[0]));
    const char *second = TOPICS[random_up_to(model, COUNT_OF(TOPICS))];
    struct buffer topics = {0}, data = {0};
    buffer_printf(&topics, "%s", published.topics[0]);
    if (second != published.topics[0] && random_up_to(model, 3) == 0) {
        published.topics[1] = second;
        buffer_printf(&topics, "\n%s", second);
    }
    append_data(&data, ++model->last, published.size);
    assert_int_equal(
        history_fixture_publish(&model->fixture, buffer_text(&topics), buffer_text(&data)),
        model->last);
    model->published[model->last] = published;
    buffer_free(&topics);
    buffer_free(&data);
}

static void evict(struct model *model)
{
    /* Each class keeps more than the one before, so it retains entries that are older than some
     * evicted ones. */
    unsigned class = random_up_to(model, HISTORY_FIXTURE_CLASSES);
    uint64_t kept = random_up_to(model, 10 + 40 * class);
    uint64_t through = model->last > kept ? model->last - kept : 0;
    history_fixture_evict(&model->fixture, class, through);
    for (uint64_t position = 1; position <= through; position++) {
        struct published *published = &model->published[position];
        if (published->topics[0] && published->class == class && !published->evicted_at)
            published->evicted_at = model->clock;
    }
}

/* The client now believes that it has everything before `position`. */
static void check_skipped(const struct model *model, const struct client *client, uint64_t position)
{
    for (uint64_t skipped = client->position + 1; skipped < position; skipped++) {
        const struct published *published = &model->published[skipped];
        if (!published->topics[0] && client->format.control)
            assert_true(client->gap_at && client->gap_position == client->position);
        if (!is_due(model, client, skipped))
            continue;
        assert_true(published->evicted_at);
        assert_true(!client->format.control || client->gap_at > published->evicted_at);
    }
}

static void check_gap(struct model *model, struct client *client, bool certain)
{
    bool lost = false, unsure = false;
    for (uint64_t position = client->position + 1; position <= model->last; position++) {
        const struct published *published = &model->published[position];
        bool is_new_loss = published->evicted_at > client->gap_at;
        lost |= is_new_loss && is_due(model, client, position);
        unsure |= !published->topics[0];
        for (size_t i = 0; i < client->options.selector_count; i++)
            unsure |= is_new_loss && text_equals(client->selectors[i], TEXT(DEEP "9/*"));
    }
    assert_true(lost || (unsure && !certain));
    client->gap_at = model->clock;
    client->gap_position = client->position;
    model->gaps++;
}

static void check_event(struct model *model, const struct client *client, uint64_t position,
                        struct text lines)
{
    assert_true(position > client->position && is_due(model, client, position));
    const struct published *published = &model->published[position];
    struct buffer expected = {0};
    buffer_printf(&expected, "data: ");
    if (client->format.envelope)
        buffer_printf(&expected, "{\"topic\":\"%s\",\"data\":\"", first_match(client, published));
    append_data(&expected, position, published->size);
    buffer_printf(&expected, "%s", client->format.envelope ? "\"}" : "");
    assert_text_equal(lines, buffer_text(&expected));
    buffer_free(&expected);
    model->events++;
}

static void take_block(struct model *model, struct client *client, struct text block)
{
    if (text_starts_with(block, TEXT("retry: 0\n")))
        block = text_skip(block, TEXT("retry: 0\n").length);
    while (text_starts_with(block, TEXT(":\n")))
        block = (struct text){block.bytes + 2, block.length - 2};
    const char *id_line = memmem(block.bytes, block.length, "\nid: ", 5);
    if (!id_line)
        return;
    struct text lines = {block.bytes, (size_t)(id_line - block.bytes)};
    struct text id = {id_line + 5, block.length - lines.length - 5};
    uint64_t position = 0;
    assert_int_equal(log_reader_resolve(model->fixture.reader, id, &position), CURSOR_KNOWN);
    bool is_control = text_starts_with(lines, TEXT("event: broker."));
    if (!is_control)
        check_event(model, client, position, lines);
    else if (text_starts_with(lines, TEXT("event: broker.gap")))
        check_gap(model, client, memmem(lines.bytes, lines.length, "true", 4));
    if (text_starts_with(lines, TEXT("event: broker.open"))) {
        for (uint64_t skipped = client->position + 1; skipped <= position; skipped++)
            assert_false(is_due(model, client, skipped));
    } else {
        assert_true(position >= client->position);
        check_skipped(model, client, position + is_control);
    }
    client->position = position;
    memcpy(client->id, id.bytes, id.length);
    client->options.cursor = (struct text){client->id, id.length};
}

static void parse(struct model *model, struct client *client)
{
    for (;;) {
        struct text text = buffer_text(&client->unparsed);
        const char *end = memmem(text.bytes, text.length, "\n\n", 2);
        if (!end)
            return;
        take_block(model, client, (struct text){text.bytes, (size_t)(end - text.bytes)});
        buffer_consume(&client->unparsed, (size_t)(end - text.bytes) + 2);
    }
}

static void mark_superseded(const struct model *model, struct client *client)
{
    for (uint64_t position = 1; position <= model->last; position++)
        client->superseded[position] = true;
    for (size_t topic = 0; topic < COUNT_OF(TOPICS); topic++) {
        if (!first_match(client, &(struct published){.topics = {TOPICS[topic]}}))
            continue;
        for (uint64_t position = model->last; position > 0; position--) {
            const struct published *published = &model->published[position];
            if (!published->evicted_at &&
                (published->topics[0] == TOPICS[topic] || published->topics[1] == TOPICS[topic])) {
                client->superseded[position] = false;
                break;
            }
        }
    }
}

static void choose_options(struct model *model, struct client *client)
{
    client->options = (struct subscribe_options){
        .selectors = client->selectors,
        .replay = random_up_to(model, 3),
    };
    client->format = (struct events_format){
        .control = random_up_to(model, 6) > 0,
        .ping_events = random_up_to(model, 4) == 0,
        .envelope = random_up_to(model, 4) == 0,
    };
    client->options.encoder = events_encoder(client->format);
    for (size_t tries = 1 + random_up_to(model, 2) * random_up_to(model, 3); tries > 0; tries--) {
        struct text selector = text_from(SELECTORS[random_up_to(model, COUNT_OF(SELECTORS))]);
        bool is_new = true;
        for (size_t i = 0; i < client->options.selector_count; i++)
            is_new &= !text_equals(client->selectors[i], selector);
        if (is_new)
            client->selectors[client->options.selector_count++] = selector;
    }
    client->position = client->options.replay == REPLAY_NONE ? model->last : 0;
    if (client->options.replay == REPLAY_LATEST) {
        history_fixture_catch_up(&model->fixture);
        mark_superseded(model, client);
    }
}

static void reconnect(struct model *model, uint32_t owner)
{
    struct client *client = &model->clients[owner];
    subscription_close(model->fixture.log_tail, client->subscription);
    buffer_clear(&client->unparsed);
    memset(client->superseded, 0, sizeof client->superseded);
    if (client->options.cursor.length == 0 || random_up_to(model, 3) == 0)
        choose_options(model, client);
    client->gap_at = 0;
    client->more = true;
    model->fixture.wakes[owner] = 0;
    client->subscription =
        history_fixture_subscribe(&model->fixture, &client->options, owner, &client->unparsed);
    parse(model, client);
}

/* Reads a batch as a stream does: only when it was woken, or the last batch had `more`. Returns
 * false if neither is so. */
static bool serve(struct model *model, uint32_t owner)
{
    struct client *client = &model->clients[owner];
    assert_in_range(model->fixture.wakes[owner] + client->more, 0, 1);
    if (!client->more && !model->fixture.wakes[owner])
        return false;
    model->fixture.wakes[owner] = 0;
    size_t before = client->unparsed.length;
    size_t limit = random_up_to(model, 4) ? 1024 : 1024 + random_up_to(model, 8000);
    struct batch batch;
    subscription_read_batch(model->fixture.log_tail, client->subscription, limit, &client->unparsed,
                            &batch);
    assert_false(batch.failed || batch.finished);
    assert_in_range(client->unparsed.length - before, 0, limit);
    client->more = batch.more;
    model->partial_events += subscription_is_mid_event(client->subscription);
    unsigned events = model->events;
    parse(model, client);
    assert_int_equal(model->events - events, batch.events);
    return true;
}

static void send_heartbeat(struct model *model, struct client *client)
{
    if (subscription_is_mid_event(client->subscription))
        return;
    subscription_heartbeat(model->fixture.log_tail, client->subscription, &client->unparsed);
    parse(model, client);
}

static void run_next_step(struct model *model)
{
    uint32_t owner = random_up_to(model, CLIENTS);
    uint32_t choice = random_up_to(model, 100);
    model->clock++;
    if (choice < 32) {
        publish(model);
    } else if (choice < 38) {
        evict(model);
    } else if (choice < 50) {
        assert_int_not_equal(log_tail_poll(model->fixture.log_tail, 1 + random_up_to(model, 10)),
                             LOG_TAIL_FAILED);
    } else if (choice < 54) {
        reconnect(model, owner);
    } else if (choice < 60) {
        send_heartbeat(model, &model->clients[owner]);
    } else if (choice == 60 && model->lost_ranges) {
        uint64_t count = 1 + random_up_to(model, 3);
        history_fixture_make_lost_range(&model->fixture, count);
        model->last += count;
        publish(model);
    } else {
        /* Some clients are quick, and some are slow. */
        for (uint32_t batches = 1 + owner / 2; batches > 0; batches--, model->clock++)
            serve(model, owner);
    }
}

static void run_round(struct model *model)
{
    history_fixture_open(&model->fixture, false);
    for (uint32_t owner = 0; owner < CLIENTS; owner++)
        reconnect(model, owner);
    for (size_t step = 0; step < STEPS; step++)
        run_next_step(model);
    history_fixture_catch_up(&model->fixture);
    for (uint32_t owner = 0; owner < CLIENTS; owner++) {
        struct client *client = &model->clients[owner];
        do
            model->clock++;
        while (serve(model, owner));
        check_skipped(model, client, model->last + 1);
        subscription_close(model->fixture.log_tail, client->subscription);
        buffer_free(&client->unparsed);
    }
    history_fixture_close(&model->fixture);
}

static void each_event_arrives_once_and_in_order_or_is_covered_by_a_correct_gap(void **state)
{
    (void)state;
    static struct model model;
    unsigned events = 0, gaps = 0, partial_events = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        memset(&model, 0, sizeof model);
        model.seed = round;
        model.lost_ranges = round % 3 == 0;
        run_round(&model);
        events += model.events;
        gaps += model.gaps;
        partial_events += model.partial_events;
    }
    print_message("%u events, %u gaps, %u batches that ended inside an event\n", events, gaps,
                  partial_events);
    assert_true(events > 100 * ROUNDS && gaps > ROUNDS && partial_events > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_event_arrives_once_and_in_order_or_is_covered_by_a_correct_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
