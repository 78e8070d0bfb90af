/* The master sends a room's snapshots and changes in order on one channel, so a snapshot is exact
 * for the position at which it arrives.
 *
 * A new watcher waits for a snapshot that was asked for after it came, so that it finds itself
 * there. One request is under way at a time, and serves all the watchers that came before it. */
#include "worker/presence/room.h"

#include "base/os/timer_heap.h"
#include "base/util/clock.h"
#include "base/util/hash_table.h"
#include "base/util/random.h"
#include "shm/ipc/messages.h"

#include <stdlib.h>

/* In one window, a room passes on enough changes to make this many events, but at least
 * MIN_CHANGES_PER_WINDOW. docs/reference/presence.md states these limits. */
#define WINDOW_MS 1000
#define EVENTS_PER_WINDOW 20000
#define MIN_CHANGES_PER_WINDOW 50
/* A large room is woken less often, so that several changes share each write. */
#define WAKES_PER_MS 20
#define ROOM_CHANGES_MAX_BYTES (1u << 20)
#define ALL_CHANGES_MAX_BYTES (32u << 20)

struct room {
    struct hash_node node;
    struct list in_all;
    struct text topic;
    struct list watchers;
    size_t watcher_count;
    struct timer timer;
    uint64_t woken_ms;

    struct list request;     /* on rooms.requests while a WATCH or UNWATCH is due */
    bool is_asking;          /* a WATCH has not been answered yet */
    struct list asked, next; /* the watchers that wait for that answer, and for the next one */

    struct buffer snapshot; /* its members; kept until every watcher has read it */
    uint64_t member_count, snapshot_position;
    struct buffer changes;
    uint64_t first_position; /* of the first byte in `changes` */

    uint64_t window_end_ms;
    uint64_t window_changes;
    /* Changes are being dropped. All watchers get the first snapshot that comes after this time. 0
     * while changes are passed on. */
    uint64_t dropping_until_ms;
    char name[];
};

struct rooms {
    struct hash_key hash_key;
    struct hash_table table;
    struct timer_heap *timers;
    struct list all, requests;
    size_t changes_bytes;
    rooms_wake *wake;
    void *context;
};

static struct text topic_of(const struct hash_node *node)
{
    return container_of(node, struct room, node)->topic;
}

static struct room *find(const struct rooms *rooms, struct text topic)
{
    struct hash_node *node =
        hash_table_find(&rooms->table, hash_text(&rooms->hash_key, topic), topic, topic_of);
    return node ? container_of(node, struct room, node) : NULL;
}

static struct room *create(struct rooms *rooms, struct text topic)
{
    struct room *room = calloc(1, sizeof *room + topic.length);
    if (!room || !timer_heap_reserve(rooms->timers, rooms->table.count + 1) ||
        !hash_table_insert(&rooms->table, &room->node, hash_text(&rooms->hash_key, topic))) {
        free(room);
        return NULL;
    }
    room->topic = text_copy(room->name, topic);
    list_append(&rooms->all, &room->in_all);
    list_init(&room->watchers);
    list_init(&room->request);
    list_init(&room->asked);
    list_init(&room->next);
    return room;
}

static void release(struct hash_node *node)
{
    struct room *room = container_of(node, struct room, node);
    list_remove(&room->in_all);
    buffer_free(&room->snapshot);
    buffer_free(&room->changes);
    free(room);
}

static uint64_t end_position(const struct room *room)
{
    return room->first_position + room->changes.length;
}

static void drop_changes_before(struct rooms *rooms, struct room *room, uint64_t position)
{
    size_t length = clock_since(position, room->first_position);
    rooms->changes_bytes -= length;
    room->first_position += length;
    if (length == room->changes.length)
        buffer_free(&room->changes);
    else
        buffer_consume(&room->changes, length);
}

static void queue_request(struct rooms *rooms, struct room *room)
{
    if (list_is_empty(&room->request))
        list_append(&rooms->requests, &room->request);
}

static void await_snapshot(struct rooms *rooms, struct room_watcher *watcher)
{
    watcher->state = WATCHER_AWAITS_SNAPSHOT;
    list_append(&watcher->room->next, &watcher->waiting);
    if (!watcher->room->is_asking)
        queue_request(rooms, watcher->room);
}

bool watcher_enter(struct rooms *rooms, struct room_watcher *watcher, struct text topic,
                   uint32_t stream)
{
    struct room *room = find(rooms, topic);
    if (!room && !(room = create(rooms, topic)))
        return false;
    *watcher = (struct room_watcher){.room = room, .stream = stream};
    list_append(&room->watchers, &watcher->in_room);
    room->watcher_count++;
    await_snapshot(rooms, watcher);
    return true;
}

void watcher_leave(struct rooms *rooms, struct room_watcher *watcher)
{
    list_remove(&watcher->in_room);
    list_remove(&watcher->waiting);
    if (--watcher->room->watcher_count == 0)
        queue_request(rooms, watcher->room);
}

bool rooms_send_request(struct rooms *rooms, struct channel *channel)
{
    struct list *link = list_take(&rooms->requests);
    if (!link)
        return false;
    struct room *room = container_of(link, struct room, request);
    struct buffer *out = channel_begin(channel, MESSAGE_PRESENCE);
    binary_put_u8(out, room->watcher_count > 0 ? PRESENCE_WATCH : PRESENCE_UNWATCH);
    binary_put_text(out, room->topic);
    channel_end(channel);
    room->is_asking = true;
    list_append_all(&room->asked, &room->next);
    if (room->watcher_count == 0) {
        drop_changes_before(rooms, room, end_position(room));
        timer_heap_cancel(rooms->timers, &room->timer);
        hash_table_remove(&rooms->table, &room->node);
        release(&room->node);
    }
    return true;
}

void rooms_watch_again(struct rooms *rooms)
{
    list_for_each (link, &rooms->all)
        queue_request(rooms, container_of(link, struct room, in_all));
}

/* Wakes the watchers that have changes to read, and frees what all of them have read. */
static void on_timer(struct timer *timer, void *context)
{
    struct rooms *rooms = context;
    struct room *room = container_of(timer, struct room, timer);
    uint64_t now_ms = room->woken_ms = clock_monotonic_ms();
    uint64_t needed = end_position(room);
    bool needs_snapshot = false;
    list_for_each (link, &room->watchers) {
        const struct room_watcher *watcher = container_of(link, struct room_watcher, in_room);
        if (watcher->state == WATCHER_SNAPSHOT_READY) {
            needs_snapshot = true;
            needed = min_u64(needed, room->snapshot_position);
        } else if (watcher->state == WATCHER_FOLLOWING && watcher->position < end_position(room)) {
            needed = min_u64(needed, watcher->position);
            rooms->wake(rooms->context, watcher->stream);
        }
    }
    drop_changes_before(rooms, room, needed);
    if (!needs_snapshot)
        buffer_free(&room->snapshot);

    if (room->dropping_until_ms > now_ms)
        timer_heap_set_no_later_than(rooms->timers, timer, room->dropping_until_ms);
    else if (room->dropping_until_ms > 0 && !room->is_asking)
        queue_request(rooms, room);
    if (needs_snapshot || room->changes.length > 0)
        timer_heap_set_no_later_than(rooms->timers, timer, now_ms + WINDOW_MS);
}

/* Counts a change, and says whether it is within the window's limit. After a window that exceeded
 * the limit, the next window's changes are dropped too, because the rate is probably still high. */
static bool count_change(struct room *room, uint64_t now_ms)
{
    uint64_t limit =
        max_u64(EVENTS_PER_WINDOW / max_u64(room->watcher_count, 1), MIN_CHANGES_PER_WINDOW);
    bool was_over = false;
    if (now_ms >= room->window_end_ms) {
        was_over = room->window_changes > limit && now_ms < room->window_end_ms + WINDOW_MS;
        room->window_end_ms = now_ms + WINDOW_MS;
        room->window_changes = 0;
    }
    return ++room->window_changes <= limit && !was_over;
}

/* Returns false if memory runs out. */
static bool store_change(struct rooms *rooms, struct room *room, struct text change)
{
    if (room->changes.length >= ROOM_CHANGES_MAX_BYTES ||
        rooms->changes_bytes >= ALL_CHANGES_MAX_BYTES)
        drop_changes_before(rooms, room, end_position(room));
    buffer_append_text(&room->changes, change);
    if (room->changes.failed) {
        drop_changes_before(rooms, room, end_position(room));
        return false;
    }
    rooms->changes_bytes += change.length;
    return true;
}

static void drop_until_window_ends(struct rooms *rooms, struct room *room, uint64_t now_ms)
{
    room->dropping_until_ms = room->window_end_ms > now_ms ? room->window_end_ms : now_ms + 1;
    timer_heap_set_no_later_than(rooms->timers, &room->timer, room->dropping_until_ms);
}

bool rooms_handle_change(struct rooms *rooms, struct text fields)
{
    struct binary_reader reader = {.rest = fields};
    struct presence_member member;
    (void)binary_get_u8(&reader);
    if (!presence_member_get(&reader, &member) || !binary_is_done(&reader))
        return false;
    struct room *room = find(rooms, member.topic);
    if (!room)
        return true;
    uint64_t now_ms = clock_monotonic_ms();
    bool is_affordable = count_change(room, now_ms);
    if (room->dropping_until_ms > 0)
        return true;
    if (is_affordable && store_change(rooms, room, fields))
        timer_heap_set_no_later_than(rooms->timers, &room->timer,
                                     room->woken_ms + room->watcher_count / WAKES_PER_MS);
    else
        drop_until_window_ends(rooms, room, now_ms);
    return true;
}

static void offer_snapshot(struct rooms *rooms, struct room_watcher *watcher)
{
    list_remove(&watcher->waiting);
    watcher->state = WATCHER_SNAPSHOT_READY;
    rooms->wake(rooms->context, watcher->stream);
}

bool rooms_handle_snapshot(struct rooms *rooms, struct text fields)
{
    struct binary_reader reader = {.rest = fields};
    struct room *room = find(rooms, binary_get_text(&reader));
    bool is_for_all = binary_get_u8(&reader);
    uint64_t member_count = binary_get_u64(&reader);
    if (reader.failed || !room)
        return !reader.failed;

    uint64_t now_ms = clock_monotonic_ms();
    struct buffer members = {0};
    buffer_append_text(&members, reader.rest);
    room->is_asking = false;
    if (members.failed) {
        drop_until_window_ends(rooms, room, now_ms);
        return true;
    }
    buffer_free(&room->snapshot);
    room->snapshot = members;
    room->member_count = member_count;
    room->snapshot_position = end_position(room);
    timer_heap_set_no_later_than(rooms->timers, &room->timer, now_ms + WINDOW_MS);

    if (is_for_all || (room->dropping_until_ms > 0 && room->dropping_until_ms <= now_ms)) {
        room->dropping_until_ms = 0;
        list_for_each (link, &room->watchers)
            offer_snapshot(rooms, container_of(link, struct room_watcher, in_room));
    }
    list_for_each (link, &room->asked)
        offer_snapshot(rooms, container_of(link, struct room_watcher, waiting));
    if (!list_is_empty(&room->next))
        queue_request(rooms, room);
    return true;
}

static void write_snapshot(const struct room *room, const struct encoder *encoder, size_t max_bytes,
                           struct buffer *out)
{
    struct presence_member members[PRESENCE_SNAPSHOT_MAX_MEMBERS];
    struct binary_reader reader = {.rest = buffer_text(&room->snapshot)};
    struct encoder_presence snapshot = {room->topic, room->member_count, members, 0};
    while (snapshot.listed < COUNT_OF(members) &&
           presence_member_get(&reader, &members[snapshot.listed]) &&
           room->snapshot.length - reader.rest.length <= max_bytes)
        snapshot.listed++;
    encoder->presence(encoder, &snapshot, out);
}

bool watcher_read(struct rooms *rooms, struct room_watcher *watcher, const struct encoder *encoder,
                  struct watcher_limits limits, struct buffer *out)
{
    const struct room *room = watcher->room;
    if (watcher->state == WATCHER_SNAPSHOT_READY) {
        if (out->length >= limits.stop)
            return true;
        write_snapshot(room, encoder, limits.snapshot_bytes, out);
        watcher->state = WATCHER_FOLLOWING;
        watcher->position = room->snapshot_position;
    }
    if (watcher->state == WATCHER_FOLLOWING && watcher->position < room->first_position)
        await_snapshot(rooms, watcher);
    if (watcher->state != WATCHER_FOLLOWING)
        return false;

    struct binary_reader reader = {
        .rest = text_skip(buffer_text(&room->changes), watcher->position - room->first_position)};
    while (reader.rest.length > 0 && out->length < limits.stop) {
        struct presence_member member;
        bool has_joined = binary_get_u8(&reader);
        if (presence_member_get(&reader, &member))
            encoder->presence_change(encoder, has_joined, &member, out);
    }
    watcher->position = end_position(room) - reader.rest.length;
    return reader.rest.length > 0;
}

struct rooms *rooms_new(struct event_base *base, rooms_wake *wake, void *context)
{
    struct rooms *rooms = malloc(sizeof *rooms);
    if (!rooms)
        return NULL;
    *rooms = (struct rooms){
        .timers = timer_heap_new(base, on_timer, rooms), .wake = wake, .context = context};
    list_init(&rooms->all);
    list_init(&rooms->requests);
    if (rooms->timers && random_fill(&rooms->hash_key, sizeof rooms->hash_key))
        return rooms;
    rooms_free(rooms);
    return NULL;
}

void rooms_free(struct rooms *rooms)
{
    if (!rooms)
        return;
    timer_heap_free(rooms->timers);
    hash_table_free(&rooms->table, release);
    free(rooms);
}
