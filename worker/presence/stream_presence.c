/* For each presence topic that a stream names, a `struct place` links the stream to its subject's
 * count in the tally and, if it watches, to the topic's room. */
#include "worker/presence/stream_presence.h"

#include "base/os/degradation.h"
#include "shm/ipc/messages.h"
#include "shm/presence/tally.h"
#include "shm/region.h"
#include "shm/streams/table_layout.h"

#include <stdlib.h>

#define PLACES_BYTES (STREAM_TABLE_MAX_SLOTS * sizeof(struct places *))
/* Presence waits while the channel holds this much, so that it neither fills it nor delays
 * publishes much. */
#define CHANNEL_BUSY_BYTES (256u << 10)
/* A snapshot may be several batches long, and so shrinks with them when memory is short. */
#define BATCHES_PER_SNAPSHOT 4

struct place {
    struct tally_entry *member;  /* NULL if the stream has no subject */
    struct room_watcher watcher; /* its room is NULL if the stream does not watch */
    uint32_t selector;           /* the topic's index among the stream's selectors */
};

struct places {
    const struct encoder *encoder;
    uint32_t count;
    uint32_t next; /* the place to read first, so that a busy topic cannot hold up the others */
    struct place all[];
};

struct stream_presence {
    struct places **of_stream; /* indexed by slot; pages that are never used take no memory */
    struct tally tally;
    struct rooms *rooms;
};

bool stream_presence_start(struct worker *worker, rooms_wake *wake)
{
    struct stream_presence *presence = worker->presence = calloc(1, sizeof *presence);
    return presence && tally_init(&presence->tally) &&
           (presence->of_stream = region_map(-1, PLACES_BYTES, true)) &&
           (presence->rooms = rooms_new(worker->base, wake, worker));
}

void stream_presence_stop(struct worker *worker)
{
    struct stream_presence *presence = worker->presence;
    if (!presence)
        return;
    rooms_free(presence->rooms);
    region_unmap(presence->of_stream, PLACES_BYTES);
    tally_free(&presence->tally);
    free(presence);
}

static size_t count_presence_topics(const struct config *config,
                                    const struct subscribe_options *options)
{
    if (options->members)
        return options->member_count;
    size_t count = 0;
    for (size_t i = 0; i < options->selector_count; i++)
        count += presence_is_tracked(config, options->selectors[i]);
    return count;
}

bool stream_presence_applies(const struct config *config, const struct subscribe_options *options)
{
    return count_presence_topics(config, options) > 0;
}

bool stream_presence_is_current(const struct worker *worker, uint32_t stream, struct text selectors)
{
    const struct places *places = worker->presence->of_stream[stream];
    uint32_t count = places ? places->count : 0, matched = 0, number = 0;
    for (struct text selector; text_split(&selectors, '\n', &selector); number++) {
        bool has_place = matched < count && places->all[matched].selector == number;
        if (has_place != presence_is_tracked(worker->config, selector))
            return false;
        matched += has_place;
    }
    return true;
}

bool stream_presence_open(struct worker *worker, uint32_t stream, struct text subject,
                          struct text info, const struct subscribe_options *options)
{
    struct stream_presence *presence = worker->presence;
    size_t count = count_presence_topics(worker->config, options);
    struct places *places = calloc(1, sizeof *places + count * sizeof *places->all);
    if (!places)
        return false;
    presence->of_stream[stream] = places;
    places->encoder = options->encoder;
    if (info.length > PRESENCE_INFO_MAX_BYTES) {
        degradation_report(DEGRADED_PRESENCE_INFO_TOO_LARGE, "it has %zu bytes; the limit is %d",
                           info.length, PRESENCE_INFO_MAX_BYTES);
        info = TEXT_ABSENT;
    }
    for (size_t i = 0; i < (options->members ? count : options->selector_count); i++) {
        const struct presence_member member =
            options->members ? options->members[i]
                             : (struct presence_member){options->selectors[i], subject, info, 0};
        if (!options->members && !presence_is_tracked(worker->config, member.topic))
            continue;
        struct place *place = &places->all[places->count++];
        place->selector = (uint32_t)i;
        if ((member.subject.length > 0 &&
             !(place->member = tally_add_stream(&presence->tally, &member))) ||
            (options->watches_presence &&
             !watcher_enter(presence->rooms, &place->watcher, member.topic, stream))) {
            stream_presence_close(worker, stream);
            return false;
        }
    }
    return true;
}

void stream_presence_close(struct worker *worker, uint32_t stream)
{
    struct stream_presence *presence = worker->presence;
    struct places *places = presence->of_stream[stream];
    for (struct place *place = places->all; place < places->all + places->count; place++) {
        if (place->member)
            tally_remove_stream(&presence->tally, place->member);
        if (place->watcher.room)
            watcher_leave(presence->rooms, &place->watcher);
    }
    presence->of_stream[stream] = NULL;
    free(places);
}

bool stream_presence_read(struct worker *worker, uint32_t stream, size_t bytes, struct buffer *out)
{
    struct places *places = worker->presence->of_stream[stream];
    const struct watcher_limits limits = {out->length + bytes, BATCHES_PER_SNAPSHOT * bytes};
    for (uint32_t i = 0; i < places->count; i++) {
        struct room_watcher *watcher = &places->all[places->next].watcher;
        places->next = (places->next + 1) % places->count;
        if (watcher->room &&
            watcher_read(worker->presence->rooms, watcher, places->encoder, limits, out))
            return true;
    }
    return false;
}

bool stream_presence_handle_message(struct worker *worker, struct text body)
{
    struct stream_presence *presence = worker->presence;
    struct binary_reader reader = {.rest = body};
    switch (binary_get_u8(&reader)) {
    case PRESENCE_CHANGE:
        return rooms_handle_change(presence->rooms, reader.rest);
    case PRESENCE_SNAPSHOT:
        return rooms_handle_snapshot(presence->rooms, reader.rest);
    case PRESENCE_REPORT_AGAIN:
        tally_report_all(&presence->tally);
        rooms_watch_again(presence->rooms);
        return binary_is_done(&reader);
    default:
        return false;
    }
}

/* Members go first, so that a new watcher's snapshot has its own subject in it. */
void stream_presence_flush(struct worker *worker)
{
    struct stream_presence *presence = worker->presence;
    while (worker->channel && channel_queued_bytes(worker->channel) < CHANNEL_BUSY_BYTES) {
        if (tally_has_report(&presence->tally)) {
            struct buffer *out = channel_begin(worker->channel, MESSAGE_PRESENCE);
            binary_put_u8(out, PRESENCE_REPORT);
            tally_take_report(&presence->tally, out);
            bool has_failed = out->failed;
            channel_end(worker->channel);
            if (has_failed)
                return;
        } else if (!rooms_send_request(presence->rooms, worker->channel)) {
            return;
        }
    }
}
