/* A worker gets its link with its first message. */
#include "broker/presence/worker_links.h"

#include "base/os/loop.h"
#include "base/util/hash_table.h"
#include "base/util/random.h"
#include "shm/ipc/command_messages.h"
#include "shm/presence/subscriptions.h"

#include <stdlib.h>

/* Nothing is added to a channel that holds this much. */
#define CHANNEL_BUSY_BYTES (4u << 20)
#define RETRY_MS 10
#define PAGE_BYTES (256u << 10)

/* One topic that one worker watches. */
struct watch {
    struct hash_node node;
    struct text topic;
    struct list in_snapshots_due; /* on link.snapshots_due while a snapshot is due */
    bool has_missed_changes;      /* so none is sent before that snapshot */
    char storage[];
};

struct link {
    struct list in_all;
    uint64_t serial;
    struct roster_source source;
    struct hash_table watches;
    struct list snapshots_due;
    bool report_is_due;
};

struct worker_links {
    struct roster *roster;
    struct worker_finder finder;
    struct hash_key hash_key;
    struct list all;
    struct event *send_snapshots;
    bool is_held;
};

static struct link *find_link(const struct worker_links *links, uint64_t serial)
{
    list_for_each (node, &links->all) {
        struct link *link = container_of(node, struct link, in_all);
        if (link->serial == serial)
            return link;
    }
    return NULL;
}

static struct link *find_or_add_link(struct worker_links *links, uint64_t serial)
{
    struct link *link = find_link(links, serial);
    if (link || !(link = calloc(1, sizeof *link)))
        return link;
    link->serial = serial;
    roster_source_init(&link->source, true);
    list_init(&link->snapshots_due);
    list_append(&links->all, &link->in_all);
    return link;
}

static struct channel *channel_of(const struct worker_links *links, const struct link *link)
{
    return links->finder.channel(links->finder.context, link->serial);
}

static struct text topic_of(const struct hash_node *node)
{
    return container_of(node, struct watch, node)->topic;
}

static struct watch *find_watch(const struct link *link, struct text topic, uint64_t hash)
{
    struct hash_node *node = hash_table_find(&link->watches, hash, topic, topic_of);
    return node ? container_of(node, struct watch, node) : NULL;
}

static void free_watch(struct hash_node *node)
{
    free(container_of(node, struct watch, node));
}

static void free_link(struct link *link)
{
    list_remove(&link->in_all);
    hash_table_free(&link->watches, free_watch);
    free(link);
}

static void schedule_snapshot(struct worker_links *links, struct link *link, struct watch *watch)
{
    if (list_is_empty(&watch->in_snapshots_due))
        list_append(&link->snapshots_due, &watch->in_snapshots_due);
    event_active(links->send_snapshots, EV_TIMEOUT, 0);
}

struct snapshot_writer {
    struct buffer *out;
    size_t stop, count;
};

static bool add_to_snapshot(void *context, const struct presence_member *member)
{
    struct snapshot_writer *writer = context;
    struct presence_member without_topic = *member;
    without_topic.topic = TEXT_ABSENT;
    presence_member_put(writer->out, &without_topic);
    return ++writer->count < PRESENCE_SNAPSHOT_MAX_MEMBERS && writer->out->length < writer->stop;
}

static void send_snapshot(const struct roster *roster, struct channel *channel, struct watch *watch)
{
    struct buffer *out = channel_begin(channel, MESSAGE_PRESENCE);
    binary_put_u8(out, PRESENCE_SNAPSHOT);
    binary_put_text(out, watch->topic);
    binary_put_u8(out, watch->has_missed_changes);
    binary_put_u64(out, roster_count(roster, watch->topic));
    struct snapshot_writer writer = {out, out->length + PRESENCE_SNAPSHOT_MAX_BYTES, 0};
    roster_visit(roster, watch->topic, TEXT_ABSENT, add_to_snapshot, &writer);
    channel_end(channel);
    watch->has_missed_changes = false;
}

static void on_send_snapshots(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker_links *links = context;
    if (links->is_held)
        return;
    list_for_each (node, &links->all) {
        struct link *link = container_of(node, struct link, in_all);
        struct channel *channel =
            list_is_empty(&link->snapshots_due) ? NULL : channel_of(links, link);
        while (channel && !list_is_empty(&link->snapshots_due) &&
               channel_queued_bytes(channel) < CHANNEL_BUSY_BYTES)
            send_snapshot(
                links->roster, channel,
                container_of(list_take(&link->snapshots_due), struct watch, in_snapshots_due));
        if (channel && !list_is_empty(&link->snapshots_due) &&
            !loop_set_timer(links->send_snapshots, RETRY_MS))
            event_active(links->send_snapshots, EV_TIMEOUT, 0);
    }
}

void worker_links_send_change(struct worker_links *links, const struct roster_change *change)
{
    uint64_t hash = hash_text(&links->hash_key, change->member.topic);
    list_for_each (node, &links->all) {
        struct link *link = container_of(node, struct link, in_all);
        struct watch *watch = find_watch(link, change->member.topic, hash);
        struct channel *channel =
            watch && !watch->has_missed_changes ? channel_of(links, link) : NULL;
        if (!channel)
            continue;
        if (channel_queued_bytes(channel) >= CHANNEL_BUSY_BYTES) {
            watch->has_missed_changes = true;
            schedule_snapshot(links, link, watch);
            continue;
        }
        struct buffer *out = channel_begin(channel, MESSAGE_PRESENCE);
        binary_put_u8(out, PRESENCE_CHANGE);
        binary_put_u8(out, change->has_joined);
        presence_member_put(out, &change->member);
        channel_end(channel);
    }
}

static bool start_watching(struct worker_links *links, struct link *link, struct text topic)
{
    uint64_t hash = hash_text(&links->hash_key, topic);
    struct watch *watch = find_watch(link, topic, hash);
    if (!watch) {
        watch = malloc(sizeof *watch + topic.length);
        if (!watch || !hash_table_insert(&link->watches, &watch->node, hash)) {
            free(watch);
            return false;
        }
        watch->topic = text_copy(watch->storage, topic);
        list_init(&watch->in_snapshots_due);
        /* The worker may have a snapshot from an earlier watch, or from an earlier master. */
        watch->has_missed_changes = true;
    }
    schedule_snapshot(links, link, watch);
    return true;
}

static void stop_watching(struct worker_links *links, struct link *link, struct text topic)
{
    struct watch *watch = find_watch(link, topic, hash_text(&links->hash_key, topic));
    if (!watch)
        return;
    list_remove(&watch->in_snapshots_due);
    hash_table_remove(&link->watches, &watch->node);
    free(watch);
}

struct page {
    struct text prefix;
    struct buffer out;
};

static bool add_to_page(void *context, const struct presence_member *member)
{
    struct page *page = context;
    if (!text_starts_with(member->subject, page->prefix))
        return false;
    presence_member_put(&page->out, member);
    return page->out.length < PAGE_BYTES;
}

static bool list_subscriptions(struct worker_links *links, const struct link *link,
                               struct binary_reader *reader)
{
    struct message_reply reply = {.request = binary_get_u64(reader), .is_last = true};
    struct page page = {.prefix = binary_get_text(reader)};
    struct text after = binary_get_text(reader);
    struct channel *channel = channel_of(links, link);
    if (!binary_is_done(reader) || page.prefix.length == 0 || !channel)
        return !channel;
    /* Names are ASCII, so this text sorts just before the first name that has the prefix. */
    struct buffer before = {0};
    buffer_append_text(&before, page.prefix);
    buffer_append_text(&before, TEXT("\xff"));
    if (!before.failed)
        before.bytes[page.prefix.length - 1]--;
    binary_put_u8(&page.out, 0);
    bool can_list = !before.failed && !worker_links_await_reports(links) &&
                    channel_queued_bytes(channel) < CHANNEL_BUSY_BYTES;
    if (can_list)
        roster_visit(links->roster, TEXT(SUBSCRIPTIONS_TOPIC),
                     after.length > 0 ? after : buffer_text(&before), add_to_page, &page);
    if (can_list && !page.out.failed) {
        page.out.bytes[0] = (char)(page.out.length < PAGE_BYTES);
        reply.piece = buffer_text(&page.out);
    } else {
        reply.code = ERROR_UNAVAILABLE;
    }
    message_send_reply(channel, &reply);
    buffer_free(&before);
    buffer_free(&page.out);
    return true;
}

bool worker_links_handle_message(struct worker_links *links, uint64_t serial, struct text body)
{
    struct link *link = find_or_add_link(links, serial);
    struct binary_reader reader = {.rest = body};
    uint8_t kind = binary_get_u8(&reader);
    if (!link || reader.failed)
        return false;
    if (kind == PRESENCE_REPORT) {
        unsigned flags;
        bool is_valid = roster_apply_report(links->roster, &link->source, reader.rest, &flags);
        link->report_is_due &= !(flags & REPORT_ENDS_FULL);
        return is_valid;
    }
    if (kind == PRESENCE_LIST_SUBSCRIPTIONS)
        return list_subscriptions(links, link, &reader);
    struct text topic = binary_get_text(&reader);
    if (!binary_is_done(&reader))
        return false;
    if (kind == PRESENCE_WATCH)
        return start_watching(links, link, topic);
    stop_watching(links, link, topic);
    return kind == PRESENCE_UNWATCH;
}

void worker_links_ask_for_report(struct worker_links *links, uint64_t serial)
{
    struct channel *channel = links->finder.channel(links->finder.context, serial);
    if (!channel)
        return;
    binary_put_u8(channel_begin(channel, MESSAGE_PRESENCE), PRESENCE_REPORT_AGAIN);
    channel_end(channel);
    struct link *link = find_or_add_link(links, serial);
    if (link)
        link->report_is_due = true;
}

bool worker_links_await_reports(const struct worker_links *links)
{
    list_for_each (node, &links->all)
        if (container_of(node, struct link, in_all)->report_is_due)
            return true;
    return false;
}

void worker_links_remove(struct worker_links *links, uint64_t serial)
{
    struct link *link = find_link(links, serial);
    if (!link)
        return;
    roster_clear_source(links->roster, &link->source);
    free_link(link);
}

void worker_links_hold(struct worker_links *links, bool is_held)
{
    links->is_held = is_held;
    event_active(links->send_snapshots, EV_TIMEOUT, 0);
}

struct worker_links *worker_links_new(struct event_base *base, struct roster *roster,
                                      struct worker_finder finder)
{
    struct worker_links *links = malloc(sizeof *links);
    if (!links)
        return NULL;
    *links = (struct worker_links){.roster = roster,
                                   .finder = finder,
                                   .send_snapshots = evtimer_new(base, on_send_snapshots, links)};
    list_init(&links->all);
    if (links->send_snapshots && random_fill(&links->hash_key, sizeof links->hash_key))
        return links;
    worker_links_free(links);
    return NULL;
}

void worker_links_free(struct worker_links *links)
{
    if (!links)
        return;
    list_for_each (node, &links->all)
        free_link(container_of(node, struct link, in_all));
    if (links->send_snapshots)
        event_free(links->send_snapshots);
    free(links);
}
