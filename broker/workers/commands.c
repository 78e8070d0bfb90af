#include "broker/workers/commands.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"

#include <event2/event.h>
#include <stdlib.h>

#define MAX_OPEN_ORDERS 65536
#define SLOTS_PER_TURN 4096
/* Set in the request number of a CONFIG, so that even a late answer to one can be told apart. */
#define CONFIG_FLAG (UINT64_C(1) << 63)

struct order {
    struct list link;
    struct hash_node node; /* its hash is the request number */
    struct completion completion;
    uint64_t sent_ms;
    uint64_t count;
    bool awaited[CONFIG_MAX_WORKERS]; /* by seat */
    size_t awaited_count;

    enum end_reason reason; /* REASON_NONE for a configuration */
    struct stream_filter filter;
    struct {
        size_t worker_slot;
        uint32_t index;
        uint64_t count;
    } scan;       /* of a silent worker's slab */
    char texts[]; /* of the choice */
};

struct orders {
    struct supervisor *supervisor;
    struct list open; /* oldest first */
    struct hash_table by_request;
    struct event *overdue;
    uint64_t last_request;
    struct buffer scratch;
};

static void complete(struct orders *orders, struct order *order)
{
    struct completion completion = order->completion;
    struct outcome outcome = {.count = order->count};
    list_remove(&order->link);
    hash_table_remove(&orders->by_request, &order->node);
    free(order);
    completion.done(completion.owner, completion.tag, &outcome);
}

static void settle_worker_slot(struct orders *orders, struct order *order, size_t worker_slot,
                               uint64_t count)
{
    if (!order->awaited[worker_slot])
        return;
    order->awaited[worker_slot] = false;
    order->count += count;
    if (--order->awaited_count == 0)
        complete(orders, order);
}

static void schedule(struct orders *orders)
{
    if (list_is_empty(&orders->open))
        return;
    const struct order *oldest = container_of(orders->open.next, struct order, link);
    if (!loop_set_timer(orders->overdue,
                        clock_since(oldest->sent_ms + MESSAGE_TIMEOUT_MS, clock_monotonic_ms())))
        logging_error("cannot set a deadline for the workers' answers: out of memory");
}

static bool is_ended_by(const struct order *order, const struct stream_snapshot *stream)
{
    const struct stream_filter *filter = &order->filter;
    /* The worker may have obeyed already, with its answer queued behind publishes. */
    bool obeyed = stream->status.reason == order->reason &&
                  stream->state_history[stream->state_history_length - 1].at_ms >= order->sent_ms;
    return (stream->status.reason == REASON_NONE || obeyed) &&
           (!filter->by_handle || stream->handle.generation == filter->handle.generation) &&
           snapshot_matches(stream, filter->topic, filter->subject);
}

static bool is_chosen(struct orders *orders, const struct order *order,
                      const struct stream_table *stream_table, uint32_t index)
{
    struct stream_snapshot stream;
    return stream_table_snapshot(stream_table, index, &stream, &orders->scratch) &&
           is_ended_by(order, &stream);
}

/* One turn's share of answering for the first silent worker. */
static void answer_from_stream_table(struct orders *orders, struct order *order)
{
    while (!order->awaited[order->scan.worker_slot]) {
        order->scan.worker_slot++;
        order->scan.index = 0;
        order->scan.count = 0;
    }
    const struct stream_table *stream_table =
        supervisor_child(orders->supervisor, order->scan.worker_slot)->stream_table;
    if (order->filter.by_handle) {
        order->scan.count = is_chosen(orders, order, stream_table, order->filter.handle.index);
    } else if (order->reason != REASON_NONE) {
        uint32_t end = stream_table_high_water(stream_table);
        for (int i = 0; i < SLOTS_PER_TURN && order->scan.index < end; i++)
            order->scan.count += is_chosen(orders, order, stream_table, order->scan.index++);
        if (order->scan.index < end)
            return;
    }
    settle_worker_slot(orders, order, order->scan.worker_slot, order->scan.count);
}

static void on_overdue(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct orders *orders = context;
    if (list_is_empty(&orders->open))
        return;
    struct order *oldest = container_of(orders->open.next, struct order, link);
    if (clock_monotonic_ms() >= oldest->sent_ms + MESSAGE_TIMEOUT_MS)
        answer_from_stream_table(orders, oldest);
    schedule(orders);
}

static struct text keep_text(char *to, struct text text)
{
    return text.bytes ? (struct text){memcpy(to, text.bytes, text.length), text.length} : text;
}

/* NULL if nobody waits, or there is no room to. */
static struct order *open_order(struct orders *orders, uint64_t request,
                                const struct stream_filter *filter, struct completion completion)
{
    if (!completion.done || orders->by_request.count >= MAX_OPEN_ORDERS)
        return NULL;
    struct order *order = malloc(sizeof *order + filter->topic.length + filter->subject.length);
    if (!order)
        return NULL;
    *order = (struct order){
        .completion = completion, .sent_ms = clock_monotonic_ms(), .filter = *filter};
    order->filter.topic = keep_text(order->texts, filter->topic);
    order->filter.subject = keep_text(order->texts + filter->topic.length, filter->subject);
    if (!hash_table_insert(&orders->by_request, &order->node, request)) {
        free(order);
        return NULL;
    }
    list_append(&orders->open, &order->link);
    return order;
}

static void await_worker_slot(struct order *order, size_t worker_slot)
{
    if (!order)
        return;
    order->awaited[worker_slot] = true;
    order->awaited_count++;
}

static void await_answers(struct orders *orders, struct order *order, struct completion completion)
{
    static const struct error no_room = {
        ERROR_OUTCOME_UNKNOWN, "the workers have been told, but there is no room to await them"};
    if (order && order->awaited_count == 0)
        complete(orders, order);
    else if (order)
        schedule(orders);
    else if (completion.done)
        completion.done(completion.owner, completion.tag, &(struct outcome){.error = &no_room});
}

void orders_end_streams(struct orders *orders, uint64_t serial, const struct stream_filter *filter,
                        enum end_reason reason, struct completion completion)
{
    uint64_t request = ++orders->last_request;
    struct order *order = open_order(orders, request, filter, completion);
    if (order)
        order->reason = reason;
    struct message_end message = {order ? request : 0, *filter, reason, clock_monotonic_ms()};
    for (size_t worker_slot = 0; worker_slot < supervisor_worker_slots(orders->supervisor);
         worker_slot++) {
        const struct child *child = supervisor_child(orders->supervisor, worker_slot);
        if (!child || !child->channel || (filter->by_handle && child->serial != serial))
            continue;
        message_send_end(child->channel, &message);
        await_worker_slot(order, worker_slot);
    }
    await_answers(orders, order, completion);
}

void orders_configure(struct orders *orders, struct text bundle, struct completion completion)
{
    struct message_config message = {++orders->last_request | CONFIG_FLAG, bundle};
    struct order *order =
        open_order(orders, message.request, &(struct stream_filter){0}, completion);
    for (size_t worker_slot = 0; worker_slot < supervisor_worker_slots(orders->supervisor);
         worker_slot++) {
        const struct child *child = supervisor_child(orders->supervisor, worker_slot);
        if (!child || !child->channel)
            continue;
        message_send_config(child->channel, &message);
        await_worker_slot(order, worker_slot);
    }
    await_answers(orders, order, completion);
}

bool orders_take_answer(struct orders *orders, const struct child *child, struct text body)
{
    struct message_done message;
    if (!message_decode_done(body, &message))
        return false;
    if ((message.request & CONFIG_FLAG) && message.count != 1)
        supervisor_kill(orders->supervisor, child, "could not apply the new configuration");
    struct hash_node *node = hash_table_first(&orders->by_request, message.request);
    if (node)
        settle_worker_slot(orders, container_of(node, struct order, node), child->worker_slot,
                           message.count);
    return true;
}

void orders_excuse(struct orders *orders, size_t worker_slot)
{
    list_for_each (link, &orders->open)
        settle_worker_slot(orders, container_of(link, struct order, link), worker_slot, 0);
}

struct orders *orders_new(struct event_base *base, struct supervisor *supervisor)
{
    struct orders *orders = malloc(sizeof *orders);
    if (!orders)
        return NULL;
    *orders =
        (struct orders){.supervisor = supervisor, .overdue = evtimer_new(base, on_overdue, orders)};
    list_init(&orders->open);
    if (!orders->overdue) {
        free(orders);
        return NULL;
    }
    return orders;
}

void orders_free(struct orders *orders)
{
    if (!orders)
        return;
    for (struct list *link; (link = list_take(&orders->open));)
        complete(orders, container_of(link, struct order, link));
    hash_table_free(&orders->by_request, NULL);
    event_free(orders->overdue);
    buffer_free(&orders->scratch);
    free(orders);
}
