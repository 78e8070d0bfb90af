/* Each lane of the queue has at most one request in flight, and its own back-off. */
#include "broker/presence/webhooks.h"

#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "broker/presence/webhook_request.h"

#include <inttypes.h>
#include <stdlib.h>

#define TICK_MS 100
#define FIRST_DELAY_MS 250
#define LONGEST_DELAY_MS 30000
#define MAX_AGE_MS (UINT64_C(24) * 60 * 60 * 1000)
/* The sending node may see a change this much later than another node does. */
#define PROGRESS_MARGIN_MS 2000
#define REMOVED_PER_TURN 1024

_Static_assert(WEBHOOK_LANES <= WEBHOOK_CALLS, "every lane must be able to send");

struct lane {
    struct webhooks *webhooks;
    size_t index;
    struct outgoing_call *call;
    uint64_t sent_id;
    uint64_t delay_ms; /* 0 unless the last attempt failed */
    uint64_t retry_ms; /* monotonic */
};

struct webhooks {
    struct webhooks_options options;
    struct webhook_queue *queue;
    struct event *tick;
    struct lane lanes[WEBHOOK_LANES];
    uint64_t since_ms; /* wall time */
    uint64_t dropped;
    bool is_held;
};

static void run_soon(void *context)
{
    event_active(((struct webhooks *)context)->tick, EV_TIMEOUT, 0);
}

static void count_dropped(struct webhooks *webhooks, size_t count, const char *cause)
{
    webhooks->dropped += count;
    activity_add(ACTIVITY_WEBHOOKS_DROPPED, (int64_t)count);
    if (count > 0)
        degradation_report(DEGRADED_WEBHOOKS_DROPPED, "%s; %" PRIu64 " since the start", cause,
                           webhooks->dropped);
}

static void add(struct webhooks *webhooks, enum webhook_type type,
                const struct presence_member *member)
{
    const struct peers *peers = webhooks->options.peers;
    const struct webhook webhook = {.time_ms = clock_wall_ms(),
                                    .type = type,
                                    .is_unshared = !peers || !peers_are_reachable(peers),
                                    .member = *member};
    count_dropped(webhooks, webhook_queue_add(webhooks->queue, &webhook), "the queue is full");
}

void webhooks_add(struct webhooks *webhooks, const struct roster_change *change)
{
    if (change->has_joined && change->count == 1)
        add(webhooks, WEBHOOK_OCCUPIED, &change->member);
    add(webhooks, change->has_joined ? WEBHOOK_JOIN : WEBHOOK_LEAVE, &change->member);
    if (change->count == 0)
        add(webhooks, WEBHOOK_EMPTY, &change->member);
    run_soon(webhooks);
}

static void back_off(struct lane *lane, const char *cause)
{
    activity_count_result(ACTIVITY_WEBHOOK_CALLS, false);
    degradation_report(DEGRADED_WEBHOOKS_FAILING, "%s", cause);
    lane->delay_ms = min_u64(max_u64(2 * lane->delay_ms, FIRST_DELAY_MS), LONGEST_DELAY_MS);
    uint64_t jitter_ms = (uint64_t)random() % (lane->delay_ms / 4);
    lane->retry_ms = clock_monotonic_ms() + lane->delay_ms + jitter_ms;
}

/* The receiver has answered one lane, so it may well answer the others now. They still keep their
 * delays, and wait at least a little, in case it refuses only their webhooks. */
static void hasten_retries(struct webhooks *webhooks)
{
    uint64_t soon_ms = clock_monotonic_ms() + FIRST_DELAY_MS;
    for (struct lane *lane = webhooks->lanes; lane < webhooks->lanes + WEBHOOK_LANES; lane++)
        lane->retry_ms = min_u64(lane->retry_ms, soon_ms);
}

static void on_response(void *context, const struct outgoing_response *response)
{
    struct lane *lane = context;
    struct webhooks *webhooks = lane->webhooks;
    lane->call = NULL;
    if (response->status < 200 || response->status > 299) {
        back_off(lane, response->failure);
        return;
    }
    activity_count_result(ACTIVITY_WEBHOOK_CALLS, true);
    if (lane->delay_ms > 0)
        hasten_retries(webhooks);
    lane->delay_ms = 0;
    /* A full queue may have dropped the webhook meanwhile. */
    const struct webhook *first = webhook_queue_first(webhooks->queue, lane->index);
    if (first && first->id == lane->sent_id)
        webhook_queue_remove_first(webhooks->queue, lane->index);
    run_soon(webhooks);
}

static void send_webhook(struct lane *lane, const struct webhook *webhook)
{
    const struct webhooks_options *options = &lane->webhooks->options;
    struct buffer headers = {0}, body = {0};
    struct error error = {ERROR_UNAVAILABLE, "out of memory"};
    if (webhook_request_write(webhook, options->config->presence.webhook_secret, clock_wall_ms(),
                              &headers, &body)) {
        const struct outgoing_request request = {.endpoint = {.kind = ENDPOINT_WEBHOOK},
                                                 .headers = buffer_text(&headers),
                                                 .body = buffer_text(&body)};
        lane->call = outgoing_send(options->outgoing, &request, on_response, lane, &error);
    }
    lane->sent_id = webhook->id;
    if (!lane->call)
        back_off(lane, error.message);
    buffer_free(&headers);
    buffer_free(&body);
}

/* True if the senior node has seen the change too, and so will send it. */
static bool is_left_to(struct webhook_progress senior, const struct webhook *webhook)
{
    return senior.since_ms > 0 && senior.since_ms <= webhook->time_ms && !webhook->is_unshared;
}

static void advance(struct lane *lane, struct webhook_progress senior)
{
    struct webhooks *webhooks = lane->webhooks;
    for (int i = 0; i < REMOVED_PER_TURN; i++) {
        const struct webhook *first = webhook_queue_first(webhooks->queue, lane->index);
        if (!first || is_left_to(senior, first)) {
            lane->delay_ms = lane->retry_ms = 0;
            if (!first || first->time_ms + PROGRESS_MARGIN_MS >= senior.through_ms)
                return;
        } else if (clock_since(clock_wall_ms(), first->time_ms) >= MAX_AGE_MS) {
            count_dropped(webhooks, 1, "they were not delivered within a day");
        } else {
            if (clock_monotonic_ms() >= lane->retry_ms &&
                webhook_queue_first_is_saved(webhooks->queue, lane->index))
                send_webhook(lane, first);
            return;
        }
        webhook_queue_remove_first(webhooks->queue, lane->index);
    }
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct webhooks *webhooks = context;
    const struct peers *peers = webhooks->options.peers;
    struct webhook_progress senior =
        peers ? peers_senior_sender(peers) : (struct webhook_progress){0};
    bool is_failing = false;
    for (struct lane *lane = webhooks->lanes; lane < webhooks->lanes + WEBHOOK_LANES; lane++) {
        if (!lane->call && !webhooks->is_held)
            advance(lane, senior);
        is_failing |= lane->delay_ms > 0;
    }
    if (!is_failing)
        degradation_clear(DEGRADED_WEBHOOKS_FAILING);
    webhook_queue_save(webhooks->queue, webhooks->options.config->history.erase_within_ms);
}

struct webhook_progress webhooks_progress(const struct webhooks *webhooks)
{
    struct webhook_progress progress = {webhooks->since_ms, clock_wall_ms()};
    for (size_t lane = 0; lane < WEBHOOK_LANES; lane++) {
        const struct webhook *first = webhook_queue_first(webhooks->queue, lane);
        if (first)
            progress.through_ms = min_u64(progress.through_ms, first->time_ms);
    }
    return progress;
}

void webhooks_hold(struct webhooks *webhooks, bool is_held)
{
    webhooks->is_held = is_held;
}

void webhooks_configure(struct webhooks *webhooks, const struct config *config)
{
    webhooks->options.config = config;
    hasten_retries(webhooks);
}

struct webhooks *webhooks_open(const struct webhooks_options *options, struct error *error)
{
    error_set(error, ERROR_UNAVAILABLE, "cannot start webhooks: out of memory");
    struct webhooks *webhooks = malloc(sizeof *webhooks);
    if (!webhooks)
        return NULL;
    *webhooks = (struct webhooks){
        .options = *options,
        .tick = event_new(options->base, -1, EV_PERSIST, on_tick, webhooks),
        .since_ms = clock_wall_ms(),
    };
    for (size_t i = 0; i < WEBHOOK_LANES; i++)
        webhooks->lanes[i] = (struct lane){.webhooks = webhooks, .index = i};
    if (webhooks->tick && loop_set_timer(webhooks->tick, TICK_MS))
        webhooks->queue = webhook_queue_open(options->base, options->folder, options->roster,
                                             (struct callback){run_soon, webhooks}, error);
    if (webhooks->queue)
        return webhooks;
    webhooks_close(webhooks);
    return NULL;
}

void webhooks_close(struct webhooks *webhooks)
{
    if (!webhooks)
        return;
    for (size_t i = 0; i < WEBHOOK_LANES; i++)
        outgoing_cancel(webhooks->lanes[i].call);
    webhook_queue_close(webhooks->queue);
    if (webhooks->tick)
        event_free(webhooks->tick);
    free(webhooks);
}
