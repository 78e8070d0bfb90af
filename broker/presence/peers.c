/* One XADD and one XREAD are under way at a time.
 *
 * A node measures another's silence by counting its own heartbeats as it reads them back. No time
 * therefore passes while Redis is unreachable or this node is behind, and an outage makes nobody
 * leave. */
#include "broker/presence/peers.h"

#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "broker/cluster/redis/client.h"
#include "shm/presence/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define HEARTBEAT_MS 500
#define HEARTBEATS_TO_HEAR_ALL 2
#define ENTRIES_KEPT_MS 60000
#define READ_BLOCKS_MS 1000
#define MAX_PEERS 1024

#define ENTRY_VERSION 1
enum entry_flag {
    ENTRY_HEARTBEAT = 1,
    ENTRY_ASKS_FOR_REPORTS = 2,
    ENTRY_GOODBYE = 4,
};

/* Redis's id for an entry: the server's wall time, and a number within that millisecond. */
struct entry_id {
    uint64_t ms, number;
};

struct entry {
    uint64_t node_id, serial;
    unsigned flags;
    struct webhook_progress webhooks;
    struct text report; /* may be empty */
};

struct peer {
    struct list link;
    uint64_t node_id, next_serial, silent_ms;
    struct roster_source source;
    struct webhook_progress webhooks;
    enum {
        PEER_LACKS_REPORT,
        PEER_IS_REPORTING,
        PEER_IS_KNOWN,
    } state;
};

struct peers {
    struct roster *roster;
    struct peers_hooks hooks;
    struct redis_client *redis;
    struct buffer key;
    struct event *heartbeat, *send;
    uint64_t node_timeout_ms;

    struct tally tally;
    uint64_t serial;
    unsigned due_flags; /* for the next entry */
    struct entry_id last_sent;
    bool is_sending, is_reachable, has_said_goodbye;

    struct list all;
    size_t count;
    struct entry_id cursor; /* its time is 0 until this node's first entry is stored */
    uint64_t heartbeats_read;
    bool is_reading;
};

static struct peer *peer_at(const struct list *link)
{
    return container_of(link, struct peer, link);
}

static void send_soon(struct peers *peers, unsigned flags)
{
    peers->due_flags |= flags;
    event_active(peers->send, EV_TIMEOUT, 0);
}

static bool parse_id(const redisReply *reply, struct entry_id *out)
{
    struct text rest = redis_reply_text(reply), ms;
    return text_split(&rest, '-', &ms) && text_to_u64(ms, &out->ms) &&
           text_to_u64(rest, &out->number);
}

/* Reading */

static bool decode(struct text body, struct entry *out)
{
    struct binary_reader reader = {.rest = body};
    if (binary_get_u8(&reader) != ENTRY_VERSION)
        return false;
    out->node_id = binary_get_u64(&reader);
    out->serial = binary_get_u64(&reader);
    out->flags = binary_get_u8(&reader);
    out->webhooks.since_ms = binary_get_u64(&reader);
    out->webhooks.through_ms = binary_get_u64(&reader);
    out->report = reader.rest;
    return !reader.failed;
}

static struct peer *find_or_add_peer(struct peers *peers, uint64_t node_id)
{
    list_for_each (link, &peers->all)
        if (peer_at(link)->node_id == node_id)
            return peer_at(link);
    struct peer *peer = peers->count < MAX_PEERS ? calloc(1, sizeof *peer) : NULL;
    if (!peer) {
        degradation_report(DEGRADED_PRESENCE_FULL, "no room for another node");
        return NULL;
    }
    peer->node_id = node_id;
    roster_source_init(&peer->source, false);
    list_append(&peers->all, &peer->link);
    peers->count++;
    return peer;
}

static void remove_peer(struct peers *peers, struct peer *peer)
{
    roster_clear_source(peers->roster, &peer->source);
    list_remove(&peer->link);
    peers->count--;
    free(peer);
}

static void count_silence(struct peers *peers)
{
    peers->heartbeats_read++;
    list_for_each (link, &peers->all) {
        struct peer *peer = peer_at(link);
        peer->silent_ms += HEARTBEAT_MS;
        if (peer->silent_ms >= peers->node_timeout_ms) {
            logging_warning("a node has been silent for presence.node_timeout; its members leave");
            remove_peer(peers, peer);
        }
    }
}

static void apply_entry(struct peers *peers, struct peer *peer, const struct entry *entry)
{
    if (entry->serial != peer->next_serial)
        peer->state = PEER_LACKS_REPORT;
    peer->next_serial = entry->serial + 1;
    peer->silent_ms = 0;
    peer->webhooks = entry->webhooks;

    unsigned flags = 0;
    if (entry->report.length > 0 &&
        roster_apply_report(peers->roster, &peer->source, entry->report, &flags)) {
        if (flags & REPORT_STARTS_FULL)
            peer->state = PEER_IS_REPORTING;
        if ((flags & REPORT_ENDS_FULL) && peer->state == PEER_IS_REPORTING)
            peer->state = PEER_IS_KNOWN;
    }
    if (entry->flags & ENTRY_ASKS_FOR_REPORTS) {
        tally_report_all(&peers->tally);
        send_soon(peers, 0);
    }
    if (entry->flags & ENTRY_GOODBYE)
        remove_peer(peers, peer);
}

/* `reply` is an id, and a list of one field and its value. Anything else is skipped. */
static void take_entry(struct peers *peers, const redisReply *reply)
{
    struct entry entry;
    if (!redis_reply_is_array(reply, 2) || !parse_id(reply->element[0], &peers->cursor) ||
        !redis_reply_is_array(reply->element[1], 2) ||
        !decode(redis_reply_text(reply->element[1]->element[1]), &entry))
        return;
    if (entry.node_id == peers->hooks.status(peers->hooks.context).node_id) {
        if (entry.flags & ENTRY_HEARTBEAT)
            count_silence(peers);
        return;
    }
    struct peer *peer = find_or_add_peer(peers, entry.node_id);
    if (peer)
        apply_entry(peers, peer, &entry);
}

static void start_reading(struct peers *peers);

static void on_read(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct peers *peers = context;
    peers->is_reading = false;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        degradation_report(DEGRADED_PRESENCE_NOT_SHARED, "%s", redis_reply_error(reply));
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        return;
    /* The reply lists streams, each with its name and its entries. It is null after a timeout. */
    if (redis_reply_is_array(reply, 1) && redis_reply_is_array(reply->element[0], 2) &&
        redis_reply_is_array(reply->element[0]->element[1], 1)) {
        const redisReply *entries = reply->element[0]->element[1];
        for (size_t i = 0; i < entries->elements; i++)
            take_entry(peers, entries->element[i]);
        peers->hooks.entries_read(peers->hooks.context);
    }
    start_reading(peers);
}

static void start_reading(struct peers *peers)
{
    if (peers->is_reading || peers->cursor.ms == 0)
        return;
    char id[2 * DECIMAL_BYTES + 2], digits[DECIMAL_BYTES];
    (void)snprintf(id, sizeof id, "%" PRIu64 "-%" PRIu64, peers->cursor.ms, peers->cursor.number);
    const struct text arguments[] = {
        TEXT("XREAD"),
        TEXT("COUNT"),
        TEXT("16"),
        TEXT("BLOCK"),
        text_decimal(READ_BLOCKS_MS, digits),
        TEXT("STREAMS"),
        buffer_text(&peers->key),
        text_from(id),
    };
    const struct redis_command command = {ARGUMENTS(arguments), .blocks_ms = READ_BLOCKS_MS,
                                          .replied = on_read, .context = peers};
    peers->is_reading = redis_client_send(peers->redis, REDIS_FOR_READING, &command);
}

/* Sending */

/* The entry may be lost. The next heartbeat tries again, with a full report. */
static void on_not_sent(struct peers *peers)
{
    peers->is_reachable = false;
    tally_report_all(&peers->tally);
}

static void on_sent(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct peers *peers = context;
    peers->is_sending = false;
    if (!reply || !parse_id(reply, &peers->last_sent)) {
        if (reply)
            degradation_report(DEGRADED_PRESENCE_NOT_SHARED, "%s", redis_reply_error(reply));
        on_not_sent(peers);
        return;
    }
    peers->is_reachable = true;
    /* Ids go back if a server with a slower clock takes over. While no read is under way, the
     * cursor can be ahead of this entry for no other reason. */
    if (peers->cursor.ms == 0 || (!peers->is_reading && peers->cursor.ms > peers->last_sent.ms))
        peers->cursor = (struct entry_id){peers->last_sent.ms - 1, UINT64_MAX};
    start_reading(peers);
    send_soon(peers, 0);
}

static bool add_entry(struct peers *peers, struct text body)
{
    char digits[DECIMAL_BYTES];
    const struct text arguments[] = {
        TEXT("XADD"),  buffer_text(&peers->key),
        TEXT("MINID"), text_decimal(clock_since(peers->last_sent.ms, ENTRIES_KEPT_MS), digits),
        TEXT("*"),     TEXT("body"),
        body,
    };
    const struct redis_command command = {ARGUMENTS(arguments), .replied = on_sent,
                                          .context = peers};
    return redis_client_send(peers->redis, REDIS_FOR_COMMANDS, &command);
}

static void on_send(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct peers *peers = context;
    if (peers->is_sending || peers->has_said_goodbye || redis_client_error(peers->redis))
        return;
    struct node_status status = peers->hooks.status(peers->hooks.context);
    /* A lost report forces a full one, so reports wait until a heartbeat has reached Redis. */
    bool has_report =
        peers->is_reachable && status.knows_own_members && tally_has_report(&peers->tally);
    if (!has_report && peers->due_flags == 0)
        return;

    struct buffer body = {0};
    binary_put_u8(&body, ENTRY_VERSION);
    binary_put_u64(&body, status.node_id);
    binary_put_u64(&body, ++peers->serial);
    binary_put_u8(&body, (uint8_t)peers->due_flags);
    binary_put_u64(&body, status.webhooks.since_ms);
    binary_put_u64(&body, status.webhooks.through_ms);
    if (has_report)
        tally_take_report(&peers->tally, &body);
    peers->has_said_goodbye = peers->due_flags & ENTRY_GOODBYE;
    peers->due_flags = 0;
    peers->is_sending = !body.failed && add_entry(peers, buffer_text(&body));
    if (!peers->is_sending)
        on_not_sent(peers);
    buffer_free(&body);
}

static bool lacks_report(const struct peers *peers)
{
    list_for_each (link, &peers->all)
        if (peer_at(link)->state == PEER_LACKS_REPORT)
            return true;
    return peers->cursor.ms == 0;
}

static void send_heartbeat(void *context)
{
    struct peers *peers = context;
    send_soon(peers, ENTRY_HEARTBEAT | (lacks_report(peers) ? ENTRY_ASKS_FOR_REPORTS : 0));
}

static void on_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    send_heartbeat(context);
}

static void on_down(void *peers)
{
    on_not_sent(peers);
}

/* After an outage, other nodes may reconnect later than this one, so their timeouts restart. */
static void on_up(void *context)
{
    struct peers *peers = context;
    list_for_each (link, &peers->all)
        peer_at(link)->silent_ms = 0;
    send_heartbeat(peers);
}

void peers_set_local_streams(struct peers *peers, const struct presence_member *member)
{
    /* If memory runs out, the other nodes learn of the member with its next change. */
    if (tally_set(&peers->tally, member))
        send_soon(peers, 0);
}

/* Without this, a long outage would keep an entry for everyone who came and went during it. */
void peers_member_left(struct peers *peers, const struct presence_member *member)
{
    if (!peers->is_reachable)
        tally_forget(&peers->tally, member);
}

void peers_say_goodbye(struct peers *peers)
{
    send_soon(peers, ENTRY_GOODBYE);
}

bool peers_are_reachable(const struct peers *peers)
{
    return peers->is_reachable;
}

bool peers_are_known(const struct peers *peers)
{
    list_for_each (link, &peers->all)
        if (peer_at(link)->state != PEER_IS_KNOWN)
            return false;
    return peers->heartbeats_read >= HEARTBEATS_TO_HEAR_ALL;
}

struct webhook_progress peers_senior_sender(const struct peers *peers)
{
    struct webhook_progress senior = {0};
    struct node_status status = peers->hooks.status(peers->hooks.context);
    uint64_t since_ms = status.webhooks.since_ms, node_id = status.node_id;
    list_for_each (link, &peers->all) {
        const struct peer *peer = peer_at(link);
        uint64_t peer_since_ms = peer->webhooks.since_ms;
        if (peer_since_ms > 0 &&
            (peer_since_ms < since_ms || (peer_since_ms == since_ms && peer->node_id < node_id))) {
            senior = peer->webhooks;
            since_ms = peer_since_ms;
            node_id = peer->node_id;
        }
    }
    return senior;
}

void peers_configure(struct peers *peers, const struct config *config)
{
    peers->node_timeout_ms = config->presence.node_timeout_ms;
}

struct peers *peers_new(struct event_base *base, const struct config *config, struct roster *roster,
                        const struct peers_hooks *hooks, struct error *error)
{
    error_set(error, ERROR_UNAVAILABLE, "cannot start presence: out of memory");
    struct peers *peers = malloc(sizeof *peers);
    if (!peers)
        return NULL;
    *peers = (struct peers){
        .roster = roster,
        .hooks = *hooks,
        .heartbeat = event_new(base, -1, EV_PERSIST, on_heartbeat, peers),
        .send = evtimer_new(base, on_send, peers),
    };
    list_init(&peers->all);
    peers_configure(peers, config);
    buffer_printf(&peers->key, "%s:presence", config->redis.stream);
    const struct redis_client_hooks redis_hooks = {.context = peers, .up = on_up, .down = on_down};
    if (!tally_init(&peers->tally) || peers->key.failed || !peers->heartbeat || !peers->send ||
        !loop_set_timer(peers->heartbeat, HEARTBEAT_MS) ||
        !(peers->redis = redis_client_new(base, config, &redis_hooks, error))) {
        peers_free(peers);
        return NULL;
    }
    tally_report_all(&peers->tally);
    return peers;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    redis_client_free(peers->redis);
    list_for_each (link, &peers->all)
        free(peer_at(link));
    if (peers->heartbeat)
        event_free(peers->heartbeat);
    if (peers->send)
        event_free(peers->send);
    tally_free(&peers->tally);
    buffer_free(&peers->key);
    free(peers);
}
