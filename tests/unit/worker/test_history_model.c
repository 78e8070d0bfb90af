/* Any mix of publishing, eviction, holes, lagging, dropping and resuming, judged by a plain list of
 * what was published: each event comes once and in order, or a gap that is true stands for it. */
#include "base/model/topic.h"
#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"

#include <stdlib.h>

#define ROUNDS 60
#define STEPS 1500
#define POSITIONS 4096
#define CLIENTS 8
#define DEEP "1/2/3/4/5/6/7/8/"

static const char *const TOPICS[] = {"a", "a/1", "a/2", "a/2/x", "b", DEEP "9/x", DEEP "y"};
static const char *const SELECTORS[] = {"a",   "a/1", "a/2/x", "b",      "a/*",
                                        "a/*", "*",   "a/2/*", DEEP "*", DEEP "9/*"};

struct fact {
    const char *topics[2]; /* none for a position in a hole */
    unsigned class;
    size_t size;
    uint64_t evicted_at; /* by the world's clock; 0 while retained */
};

struct client {
    struct text selectors[3];
    struct subscribe_options subscribe_options;
    struct subscription *subscription;
    struct buffer unparsed;
    char id[EVENT_ID_BYTES];
    uint64_t position;      /* of that id */
    uint64_t gap_at;        /* when this stream was last told of a loss */
    uint64_t gap_position;  /* the cursor that it had then */
    bool excess[POSITIONS]; /* what replay=latest must leave out */
    bool more;
};

struct world {
    struct rig rig;
    uint64_t seed, clock, last;
    bool lost_ranges;
    struct fact facts[POSITIONS];
    struct client clients[CLIENTS];
    unsigned events, gaps, splits;
};

static uint32_t roll(struct world *world, size_t bound)
{
    return random_below(&world->seed, (uint32_t)bound);
}

static const char *first_match(const struct client *client, const struct fact *fact)
{
    for (size_t topic = 0; topic < 2 && fact->topics[topic]; topic++) {
        for (size_t i = 0; i < client->subscribe_options.selector_count; i++) {
            if (selector_covers(client->selectors[i], text_from(fact->topics[topic])))
                return fact->topics[topic];
        }
    }
    return NULL;
}

static bool is_due(const struct world *world, const struct client *client, uint64_t position)
{
    return first_match(client, &world->facts[position]) && !client->excess[position];
}

static void append_data(struct buffer *out, uint64_t position, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_append(out, &"abcdefghijklmnopqrstuvw"[(position + i) % 23], 1);
}

static void publish(struct world *world)
{
    struct fact fact = {0};
    fact.size = roll(world, 12) ? roll(world, 400) : 900 + roll(world, 3000);
    fact.topics[0] = TOPICS[roll(world, COUNT_OF(TOPICS))];
    fact.class = rig_class(text_from(fact.topics[0]));
    const char *second = TOPICS[roll(world, COUNT_OF(TOPICS))];
    struct buffer topics = {0}, data = {0};
    buffer_printf(&topics, "%s", fact.topics[0]);
    if (second != fact.topics[0] && roll(world, 3) == 0) {
        fact.topics[1] = second;
        buffer_printf(&topics, "\n%s", second);
    }
    append_data(&data, ++world->last, fact.size);
    assert_int_equal(rig_publish(&world->rig, buffer_text(&topics), buffer_text(&data)),
                     world->last);
    world->facts[world->last] = fact;
    buffer_free(&topics);
    buffer_free(&data);
}

static void evict(struct world *world)
{
    /* Each class keeps more than the last, and so retains entries from before that one's losses. */
    unsigned class = roll(world, RIG_CLASSES);
    uint64_t kept = roll(world, 10 + 40 * class);
    uint64_t through = world->last > kept ? world->last - kept : 0;
    rig_evict(&world->rig, class, through);
    for (uint64_t position = 1; position <= through; position++) {
        struct fact *fact = &world->facts[position];
        if (fact->topics[0] && fact->class == class && !fact->evicted_at)
            fact->evicted_at = world->clock;
    }
}

/* The client now believes that it has everything before `position`. */
static void check_skipped(const struct world *world, const struct client *client, uint64_t position)
{
    for (uint64_t skipped = client->position + 1; skipped < position; skipped++) {
        const struct fact *fact = &world->facts[skipped];
        if (!fact->topics[0] && client->subscribe_options.control)
            assert_true(client->gap_at && client->gap_position == client->position);
        if (!is_due(world, client, skipped))
            continue;
        assert_true(fact->evicted_at);
        assert_true(!client->subscribe_options.control || client->gap_at > fact->evicted_at);
    }
}

static void check_gap(struct world *world, struct client *client, bool certain)
{
    bool lost = false, unsure = false;
    for (uint64_t position = client->position + 1; position <= world->last; position++) {
        const struct fact *fact = &world->facts[position];
        bool is_news = fact->evicted_at > client->gap_at;
        lost |= is_news && is_due(world, client, position);
        unsure |= !fact->topics[0];
        for (size_t i = 0; i < client->subscribe_options.selector_count; i++)
            unsure |= is_news && text_equals(client->selectors[i], TEXT(DEEP "9/*"));
    }
    assert_true(lost || (unsure && !certain));
    client->gap_at = world->clock;
    client->gap_position = client->position;
    world->gaps++;
}

static void check_event(struct world *world, const struct client *client, uint64_t position,
                        struct text lines)
{
    assert_true(position > client->position && is_due(world, client, position));
    const struct fact *fact = &world->facts[position];
    struct buffer expected = {0};
    buffer_printf(&expected, "data: ");
    if (client->subscribe_options.envelope)
        buffer_printf(&expected, "{\"topic\":\"%s\",\"data\":\"", first_match(client, fact));
    append_data(&expected, position, fact->size);
    buffer_printf(&expected, "%s", client->subscribe_options.envelope ? "\"}" : "");
    assert_text_equal(lines, buffer_text(&expected));
    buffer_free(&expected);
    world->events++;
}

static void take_block(struct world *world, struct client *client, struct text block)
{
    while (text_starts_with(block, TEXT(":\n")))
        block = (struct text){block.bytes + 2, block.length - 2};
    const char *id_line = memmem(block.bytes, block.length, "\nid: ", 5);
    if (!id_line)
        return;
    struct text lines = {block.bytes, (size_t)(id_line - block.bytes)};
    struct text id = {id_line + 5, block.length - lines.length - 5};
    uint64_t position = 0;
    assert_int_equal(log_reader_resolve(world->rig.reader, id, &position), CURSOR_KNOWN);
    bool is_control = text_starts_with(lines, TEXT("event: broker."));
    if (!is_control)
        check_event(world, client, position, lines);
    else if (text_starts_with(lines, TEXT("event: broker.gap")))
        check_gap(world, client, memmem(lines.bytes, lines.length, "true", 4));
    if (text_starts_with(lines, TEXT("event: broker.open"))) {
        for (uint64_t skipped = client->position + 1; skipped <= position; skipped++)
            assert_false(is_due(world, client, skipped));
    } else {
        assert_true(position >= client->position);
        check_skipped(world, client, position + is_control);
    }
    client->position = position;
    memcpy(client->id, id.bytes, id.length);
    client->subscribe_options.cursor = (struct text){client->id, id.length};
}

static void parse(struct world *world, struct client *client)
{
    for (;;) {
        struct text text = buffer_text(&client->unparsed);
        const char *end = memmem(text.bytes, text.length, "\n\n", 2);
        if (!end)
            return;
        take_block(world, client, (struct text){text.bytes, (size_t)(end - text.bytes)});
        buffer_consume(&client->unparsed, (size_t)(end - text.bytes) + 2);
    }
}

static void mark_superseded(const struct world *world, struct client *client)
{
    for (uint64_t position = 1; position <= world->last; position++)
        client->excess[position] = true;
    for (size_t topic = 0; topic < COUNT_OF(TOPICS); topic++) {
        if (!first_match(client, &(struct fact){.topics = {TOPICS[topic]}}))
            continue;
        for (uint64_t position = world->last; position > 0; position--) {
            const struct fact *fact = &world->facts[position];
            if (!fact->evicted_at &&
                (fact->topics[0] == TOPICS[topic] || fact->topics[1] == TOPICS[topic])) {
                client->excess[position] = false;
                break;
            }
        }
    }
}

static void choose_interest(struct world *world, struct client *client)
{
    client->subscribe_options = (struct subscribe_options){
        .selectors = client->selectors,
        .replay = roll(world, 3),
        .control = roll(world, 6) > 0,
        .ping_events = roll(world, 4) == 0,
        .envelope = roll(world, 4) == 0,
    };
    for (size_t tries = 1 + roll(world, 2) * roll(world, 3); tries > 0; tries--) {
        struct text selector = text_from(SELECTORS[roll(world, COUNT_OF(SELECTORS))]);
        bool is_new = true;
        for (size_t i = 0; i < client->subscribe_options.selector_count; i++)
            is_new &= !text_equals(client->selectors[i], selector);
        if (is_new)
            client->selectors[client->subscribe_options.selector_count++] = selector;
    }
    client->position = client->subscribe_options.replay == REPLAY_NONE ? world->last : 0;
    if (client->subscribe_options.replay == REPLAY_LATEST) {
        rig_catch_up(&world->rig);
        mark_superseded(world, client);
    }
}

static void reconnect(struct world *world, uint32_t owner)
{
    struct client *client = &world->clients[owner];
    subscription_close(world->rig.log_tail, client->subscription);
    buffer_clear(&client->unparsed);
    memset(client->excess, 0, sizeof client->excess);
    if (client->subscribe_options.cursor.length == 0 || roll(world, 3) == 0)
        choose_interest(world, client);
    client->gap_at = 0;
    client->more = true;
    world->rig.wakes[owner] = 0;
    client->subscription = subscription_open(world->rig.log_tail, &client->subscribe_options, owner,
                                             TEXT("s"), 0, &client->unparsed);
    assert_non_null(client->subscription);
    parse(world, client);
}

/* Fills as a stream does: only when woken, or told that there is more. False if it was not. */
static bool serve(struct world *world, uint32_t owner)
{
    struct client *client = &world->clients[owner];
    assert_in_range(world->rig.wakes[owner] + client->more, 0, 1);
    if (!client->more && !world->rig.wakes[owner])
        return false;
    world->rig.wakes[owner] = 0;
    size_t before = client->unparsed.length;
    size_t limit = roll(world, 4) ? 1024 : 1024 + roll(world, 8000);
    struct fill fill;
    subscription_fill(world->rig.log_tail, client->subscription, limit, &client->unparsed, &fill);
    assert_false(fill.failed || fill.finished);
    assert_in_range(client->unparsed.length - before, 0, limit);
    client->more = fill.more;
    world->splits += subscription_is_split(client->subscription);
    unsigned events = world->events;
    parse(world, client);
    assert_int_equal(world->events - events, fill.events);
    return true;
}

static void beat(struct world *world, struct client *client)
{
    if (subscription_is_split(client->subscription))
        return;
    subscription_heartbeat(world->rig.log_tail, client->subscription, &client->unparsed);
    parse(world, client);
}

static void take_step(struct world *world)
{
    uint32_t owner = roll(world, CLIENTS);
    uint32_t filter = roll(world, 100);
    world->clock++;
    if (filter < 32) {
        publish(world);
    } else if (filter < 38) {
        evict(world);
    } else if (filter < 50) {
        assert_int_not_equal(log_tail_poll(world->rig.log_tail, 1 + roll(world, 10)),
                             LOG_TAIL_FAILED);
    } else if (filter < 54) {
        reconnect(world, owner);
    } else if (filter < 60) {
        beat(world, &world->clients[owner]);
    } else if (filter == 60 && world->lost_ranges) {
        uint64_t count = 1 + roll(world, 3);
        rig_make_lost_range(&world->rig, count);
        world->last += count;
        publish(world);
    } else {
        /* Some clients are quick, and some are slow. */
        for (uint32_t fills = 1 + owner / 2; fills > 0; fills--, world->clock++)
            serve(world, owner);
    }
}

static void run_round(struct world *world)
{
    rig_open(&world->rig, false);
    for (uint32_t owner = 0; owner < CLIENTS; owner++)
        reconnect(world, owner);
    for (size_t step = 0; step < STEPS; step++)
        take_step(world);
    rig_catch_up(&world->rig);
    for (uint32_t owner = 0; owner < CLIENTS; owner++) {
        struct client *client = &world->clients[owner];
        do
            world->clock++;
        while (serve(world, owner));
        check_skipped(world, client, world->last + 1);
        subscription_close(world->rig.log_tail, client->subscription);
        buffer_free(&client->unparsed);
    }
    rig_close(&world->rig);
}

static void each_event_comes_once_and_in_order_or_a_true_gap_stands_for_it(void **state)
{
    (void)state;
    static struct world world;
    unsigned events = 0, gaps = 0, splits = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        memset(&world, 0, sizeof world);
        world.seed = round;
        world.lost_ranges = round % 3 == 0;
        run_round(&world);
        events += world.events;
        gaps += world.gaps;
        splits += world.splits;
    }
    print_message("%u events, %u gaps, %u fills that split an event\n", events, gaps, splits);
    assert_true(events > 100 * ROUNDS && gaps > ROUNDS && splits > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_event_comes_once_and_in_order_or_a_true_gap_stands_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
