/* A stream with live readers has one entry and one timer, however many they are. A renewal that is
 * lost, or that memory does not allow, is made up for by the next. */
#include "worker/api/durable/renewal.h"

#include "base/os/loop.h"
#include "base/util/list.h"
#include "base/util/random.h"
#include "worker/api/durable/write.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"

#include <stdlib.h>

/* This also bounds how long an entry outlives its last reader. */
#define LONGEST_PERIOD_MS 10000

struct durable_renewals {
    struct hash_key hash_key;
    struct hash_table streams;
};

struct watched_stream {
    struct hash_node node;
    struct worker *worker;
    struct event *timer;
    size_t length;
    char name[];
};

static struct text name_of(const struct hash_node *node)
{
    const struct watched_stream *stream = container_of(node, struct watched_stream, node);
    return (struct text){stream->name, stream->length};
}

static void free_stream(struct hash_node *node)
{
    struct watched_stream *stream = container_of(node, struct watched_stream, node);
    if (stream->timer)
        event_free(stream->timer);
    free(stream);
}

static void ignore_answer(void *owner, const struct error *error, struct text answer)
{
    (void)owner, (void)error, (void)answer;
}

static void renew_if_due(struct worker *worker, const struct durable_reader *reader)
{
    if (clock_since(clock_wall_ms(), reader->row.written_ms) <
        durable_renewal_interval_ms(&reader->view.state))
        return;
    struct master_publish *publish = durable_publish_begin(
        worker, &(struct durable_request){.verb = DURABLE_RENEW},
        (struct publication){&reader->name, .topic_count = 1}, ignore_answer, NULL);
    if (publish)
        master_publish_submit(publish);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct watched_stream *stream = context;
    struct worker *worker = stream->worker;
    struct durable_reader reader;
    log_tail_prepare_durable(worker->log_tail, name_of(&stream->node), &reader);
    enum durable_result result = log_tail_has_subscribers(worker->log_tail, reader.name)
                                     ? durable_reader_open(&reader)
                                     : DURABLE_MISSING;
    if (result == DURABLE_OK && (reader.view.state.flags & DURABLE_HAS_TTL)) {
        renew_if_due(worker, &reader);
    } else if (result != DURABLE_RETRY) {
        hash_table_remove(&worker->route_state->durable_renewals->streams, &stream->node);
        free_stream(&stream->node);
    }
}

/* The stream may have been created again with another TTL, so the period is set each time. */
static void watch(struct worker *worker, struct text name, uint64_t ttl_s)
{
    struct durable_renewals *renewals = worker->route_state->durable_renewals;
    uint64_t hash = hash_text(&renewals->hash_key, name);
    uint64_t period_ms = min_u64(ttl_s, LONGEST_PERIOD_MS / 250) * 250;
    struct hash_node *node = hash_table_find(&renewals->streams, hash, name, name_of);
    if (node) {
        (void)loop_set_timer(container_of(node, struct watched_stream, node)->timer, period_ms);
        return;
    }
    struct watched_stream *stream = malloc(sizeof *stream + name.length);
    if (!stream)
        return;
    *stream = (struct watched_stream){.worker = worker, .length = name.length};
    text_copy(stream->name, name);
    stream->timer = event_new(worker->base, -1, EV_PERSIST, on_timer, stream);
    if (!stream->timer || !loop_set_timer(stream->timer, period_ms) ||
        !hash_table_insert(&renewals->streams, &stream->node, hash))
        free_stream(&stream->node);
}

void durable_note_read(struct worker *worker, const struct durable_reader *reader, bool is_live)
{
    uint64_t ttl_s = reader->view.state.ttl_s;
    if (ttl_s == 0)
        return;
    renew_if_due(worker, reader);
    if (is_live)
        watch(worker, reader->name, ttl_s);
}

bool durable_renewals_start(struct worker *worker)
{
    struct durable_renewals *renewals = calloc(1, sizeof *renewals);
    worker->route_state->durable_renewals = renewals;
    return renewals && random_fill(&renewals->hash_key, sizeof renewals->hash_key);
}

void durable_renewals_stop(struct worker *worker)
{
    if (worker->route_state->durable_renewals)
        hash_table_free(&worker->route_state->durable_renewals->streams, free_stream);
    free(worker->route_state->durable_renewals);
}
