/* Each topic has an array of its members, sorted by subject, which serves both lookups and pages.
 * Each member has a share for every source that has streams for it. The members that have no share
 * wait in one list, in the order in which their grace periods end. */
#include "broker/presence/roster.h"

#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "base/util/hash_table.h"
#include "base/util/random.h"
#include "shm/presence/subscriptions.h"

#include <stdlib.h>

#define MAX_BYTES (256u << 20)
#define LEAVES_PER_TURN 1024

struct topic {
    struct hash_node node;
    struct list in_all;
    struct text name;
    struct member **members;
    size_t count, capacity;
    bool has_subscriptions;
    char storage[];
};

struct member {
    struct topic *topic;
    struct text subject;
    struct text info; /* allocated separately */
    struct share *shares;
    struct list leaving; /* on roster.leaving while it has no share */
    uint64_t idle_since_ms;
    bool is_ours_to_report;
    char storage[];
};

struct share {
    struct list in_source;
    struct share *next; /* of the same member */
    struct member *member;
    const struct roster_source *source;
    uint32_t streams;
};

struct roster {
    struct roster_hooks hooks;
    struct hash_key hash_key;
    struct hash_table topics;
    struct list all_topics, leaving, leaving_at_once;
    struct list *scan_topic; /* the link of the topic that the scan is at, or all_topics */
    size_t scan_index;       /* of its next member */
    struct event *timer;
    uint64_t grace_ms, released_ms;
    bool is_held;
    size_t bytes; /* of the topics and the members, each counted with one share */
};

/* Topics */

static struct text name_of(const struct hash_node *node)
{
    return container_of(node, struct topic, node)->name;
}

static struct topic *find_topic(const struct roster *roster, struct text name)
{
    struct hash_node *node =
        hash_table_find(&roster->topics, hash_text(&roster->hash_key, name), name, name_of);
    return node ? container_of(node, struct topic, node) : NULL;
}

static struct topic *create_topic(struct roster *roster, struct text name)
{
    struct topic *topic = calloc(1, sizeof *topic + name.length);
    if (!topic ||
        !hash_table_insert(&roster->topics, &topic->node, hash_text(&roster->hash_key, name))) {
        free(topic);
        return NULL;
    }
    topic->name = text_copy(topic->storage, name);
    topic->has_subscriptions = text_equals(name, TEXT(SUBSCRIPTIONS_TOPIC));
    list_append(&roster->all_topics, &topic->in_all);
    roster->bytes += sizeof *topic + name.length;
    return topic;
}

static void free_member(struct member *member)
{
    for (struct share *share = member->shares, *next; share; share = next) {
        next = share->next;
        free(share);
    }
    free((char *)member->info.bytes);
    free(member);
    activity_add(ACTIVITY_PRESENCE_MEMBERS, -1);
}

static void free_topic(struct hash_node *node)
{
    struct topic *topic = container_of(node, struct topic, node);
    for (size_t i = 0; i < topic->count; i++)
        free_member(topic->members[i]);
    list_remove(&topic->in_all);
    free(topic->members);
    free(topic);
}

static void scan_next_topic(struct roster *roster)
{
    roster->scan_topic = roster->scan_topic->next;
    roster->scan_index = 0;
}

static void remove_topic_if_empty(struct roster *roster, struct topic *topic)
{
    if (topic->count > 0)
        return;
    if (roster->scan_topic == &topic->in_all)
        scan_next_topic(roster);
    roster->bytes -= sizeof *topic + topic->name.length;
    hash_table_remove(&roster->topics, &topic->node);
    free_topic(&topic->node);
}

/* The index of the first member whose subject sorts after this one. */
static size_t index_after(const struct topic *topic, struct text subject)
{
    size_t low = 0, high = topic->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (text_compare(topic->members[middle]->subject, subject) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool make_room(struct topic *topic)
{
    if (topic->count < topic->capacity)
        return true;
    size_t capacity = max_u64(2 * topic->capacity, 2);
    struct member **members = reallocarray(topic->members, capacity, sizeof(struct member *));
    if (!members)
        return false;
    topic->members = members;
    topic->capacity = capacity;
    return true;
}

/* Members */

static size_t member_bytes(struct text subject)
{
    return sizeof(struct member) + sizeof(struct share) + subject.length;
}

static struct member *find_member(const struct roster *roster, const struct presence_member *wanted)
{
    const struct topic *topic = find_topic(roster, wanted->topic);
    size_t index = topic ? index_after(topic, wanted->subject) : 0;
    return index > 0 && text_equals(topic->members[index - 1]->subject, wanted->subject)
               ? topic->members[index - 1]
               : NULL;
}

/* If memory runs out, the member keeps the info that it had. */
static void set_info(struct roster *roster, struct member *member, struct text info)
{
    if (text_equals(member->info, info))
        return;
    char *copy = info.length > 0 ? malloc(info.length) : NULL;
    if (!copy && info.length > 0)
        return;
    roster->bytes = roster->bytes - member->info.length + info.length;
    free((char *)member->info.bytes);
    if (copy)
        memcpy(copy, info.bytes, info.length);
    member->info = (struct text){copy, info.length};
}

static struct member *add_member(struct roster *roster, const struct presence_member *new)
{
    if (roster->bytes >= MAX_BYTES) {
        degradation_report(DEGRADED_PRESENCE_FULL, "the members take %u MiB", MAX_BYTES >> 20);
        return NULL;
    }
    struct topic *topic = find_topic(roster, new->topic);
    if (!topic && !(topic = create_topic(roster, new->topic)))
        return NULL;
    struct member *member =
        make_room(topic) ? calloc(1, sizeof *member + new->subject.length) : NULL;
    if (!member) {
        remove_topic_if_empty(roster, topic);
        return NULL;
    }
    activity_add(ACTIVITY_PRESENCE_MEMBERS, 1);
    member->topic = topic;
    member->subject = text_copy(member->storage, new->subject);
    list_init(&member->leaving);
    set_info(roster, member, new->info);
    roster->bytes += member_bytes(member->subject);

    size_t index = index_after(topic, member->subject);
    memmove(topic->members + index + 1, topic->members + index,
            (topic->count++ - index) * sizeof(struct member *));
    topic->members[index] = member;
    if (roster->scan_topic == &topic->in_all && index < roster->scan_index)
        roster->scan_index++;
    return member;
}

static struct presence_member describe(const struct member *member, bool only_local)
{
    struct presence_member out = {member->topic->name, member->subject, member->info, 0};
    for (const struct share *share = member->shares; share; share = share->next)
        if (share->source->is_local || !only_local)
            out.streams += share->streams;
    return out;
}

static void announce(struct roster *roster, const struct member *member, bool has_joined)
{
    const struct roster_change change = {has_joined, describe(member, false), member->topic->count,
                                         member->is_ours_to_report};
    roster->hooks.changed(roster->hooks.context, &change);
}

static void remove_member(struct roster *roster, struct member *member, bool announces)
{
    struct topic *topic = member->topic;
    size_t index = index_after(topic, member->subject);
    memmove(topic->members + index - 1, topic->members + index,
            (topic->count-- - index) * sizeof(struct member *));
    if (roster->scan_topic == &topic->in_all && index <= roster->scan_index)
        roster->scan_index--;
    list_remove(&member->leaving);
    if (announces)
        announce(roster, member, false);
    roster->bytes -= member_bytes(member->subject) + member->info.length;
    free_member(member);
    remove_topic_if_empty(roster, topic);
}

/* The grace period */

static struct member *next_to_leave(const struct roster *roster, uint64_t *wait_ms)
{
    *wait_ms = 0;
    if (!list_is_empty(&roster->leaving_at_once))
        return container_of(roster->leaving_at_once.next, struct member, leaving);
    if (roster->is_held || list_is_empty(&roster->leaving))
        return NULL;
    struct member *member = container_of(roster->leaving.next, struct member, leaving);
    uint64_t due_ms = max_u64(member->idle_since_ms, roster->released_ms) + roster->grace_ms;
    *wait_ms = clock_since(due_ms, clock_monotonic_ms());
    return member;
}

static void set_timer(struct roster *roster)
{
    uint64_t wait_ms;
    if (next_to_leave(roster, &wait_ms) && !loop_set_timer(roster->timer, wait_ms))
        event_active(roster->timer, EV_TIMEOUT, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct roster *roster = context;
    for (int i = 0; i < LEAVES_PER_TURN; i++) {
        uint64_t wait_ms;
        struct member *member = next_to_leave(roster, &wait_ms);
        if (!member || wait_ms > 0)
            break;
        remove_member(roster, member, true);
    }
    set_timer(roster);
}

void roster_end_subscriptions(struct roster *roster)
{
    for (struct list *link; (link = list_take(&roster->leaving_at_once));)
        remove_member(roster, container_of(link, struct member, leaving), true);
}

static void restart_grace(struct roster *roster, struct member *member)
{
    list_remove(&member->leaving);
    if (member->shares)
        return;
    member->idle_since_ms = clock_monotonic_ms();
    struct list *queue =
        member->topic->has_subscriptions ? &roster->leaving_at_once : &roster->leaving;
    list_append(queue, &member->leaving);
    if (queue->next == &member->leaving)
        set_timer(roster);
}

void roster_set_grace(struct roster *roster, uint64_t grace_ms)
{
    roster->grace_ms = grace_ms;
    set_timer(roster);
}

void roster_hold(struct roster *roster, bool is_held)
{
    if (roster->is_held && !is_held)
        roster->released_ms = clock_monotonic_ms();
    roster->is_held = is_held;
    set_timer(roster);
}

/* Sources */

/* Returns the link that points to the source's share, or else the NULL that ends the list. */
static struct share **find_share(struct member *member, const struct roster_source *source)
{
    struct share **link = &member->shares;
    while (*link && (*link)->source != source)
        link = &(*link)->next;
    return link;
}

static void set_streams(struct roster *roster, struct roster_source *source, struct member *member,
                        uint32_t streams)
{
    struct share **link = find_share(member, source);
    struct share *share = *link;
    if (share)
        list_remove(&share->in_source);
    if (share && streams == 0) {
        *link = share->next;
        free(share);
    } else if (streams > 0 && (share || (share = *link = calloc(1, sizeof *share)))) {
        share->member = member;
        share->source = source;
        share->streams = streams;
        list_append(&source->shares, &share->in_source);
    }
    restart_grace(roster, member);
    if (source->is_local) {
        const struct presence_member local = describe(member, true);
        roster->hooks.local_streams_changed(roster->hooks.context, &local);
    }
}

/* An unknown member with no streams came and went between two reports. It still joins. */
static void apply(struct roster *roster, struct roster_source *source,
                  const struct presence_member *reported)
{
    struct member *member = find_member(roster, reported);
    bool is_new = !member;
    if (is_new && !(member = add_member(roster, reported)))
        return;
    /* The end of an old stream must not bring back that stream's info. */
    const struct share *share = *find_share(member, source);
    if (reported->streams >= (share ? share->streams : 1))
        set_info(roster, member, reported->info);
    set_streams(roster, source, member, reported->streams);
    /* A worker's full report repeats the members that it had before an upgrade. */
    member->is_ours_to_report = source->is_local && !source->is_in_full_report;
    if (is_new)
        announce(roster, member, true);
    member->is_ours_to_report = source->is_local;
}

static void drop_unconfirmed(struct roster *roster, struct roster_source *source)
{
    for (struct list *link; (link = list_take(&source->unconfirmed));) {
        struct member *member = container_of(link, struct share, in_source)->member;
        member->is_ours_to_report = true;
        set_streams(roster, source, member, 0);
    }
}

void roster_source_init(struct roster_source *source, bool is_local)
{
    source->is_local = is_local;
    source->is_in_full_report = false;
    list_init(&source->shares);
    list_init(&source->unconfirmed);
}

bool roster_apply_report(struct roster *roster, struct roster_source *source, struct text report,
                         unsigned *flags)
{
    struct binary_reader reader = {.rest = report};
    *flags = binary_get_u8(&reader);
    source->is_in_full_report |= (*flags & REPORT_STARTS_FULL) != 0;
    if (*flags & REPORT_STARTS_FULL)
        list_append_all(&source->unconfirmed, &source->shares);
    for (struct presence_member member; presence_member_get(&reader, &member);)
        apply(roster, source, &member);
    if (!reader.failed && (*flags & REPORT_ENDS_FULL))
        drop_unconfirmed(roster, source);
    source->is_in_full_report &= !(*flags & REPORT_ENDS_FULL);
    return !reader.failed;
}

void roster_clear_source(struct roster *roster, struct roster_source *source)
{
    list_append_all(&source->unconfirmed, &source->shares);
    drop_unconfirmed(roster, source);
}

void roster_restore(struct roster *roster, const struct presence_member *member)
{
    struct member *added = find_member(roster, member) ? NULL : add_member(roster, member);
    if (added)
        restart_grace(roster, added);
}

void roster_unrestore(struct roster *roster, const struct presence_member *member)
{
    struct member *found = find_member(roster, member);
    if (found)
        remove_member(roster, found, false);
}

/* Reading */

size_t roster_count(const struct roster *roster, struct text topic)
{
    const struct topic *found = find_topic(roster, topic);
    return found ? found->count : 0;
}

void roster_visit(const struct roster *roster, struct text topic, struct text after,
                  presence_visitor *visit, void *context)
{
    const struct topic *found = find_topic(roster, topic);
    if (!found)
        return;
    for (size_t i = index_after(found, after); i < found->count; i++) {
        const struct presence_member member = describe(found->members[i], false);
        if (!visit(context, &member))
            break;
    }
}

void roster_start_scan(struct roster *roster)
{
    roster->scan_topic = &roster->all_topics;
    scan_next_topic(roster);
}

bool roster_scan(struct roster *roster, presence_visitor *visit, void *context)
{
    for (; roster->scan_topic != &roster->all_topics; scan_next_topic(roster)) {
        const struct topic *topic = container_of(roster->scan_topic, struct topic, in_all);
        while (!topic->has_subscriptions && roster->scan_index < topic->count) {
            const struct presence_member member =
                describe(topic->members[roster->scan_index++], false);
            if (!visit(context, &member))
                return false;
        }
    }
    return true;
}

void roster_visit_leaving(const struct roster *roster, presence_visitor *visit, void *context)
{
    list_for_each (link, &roster->leaving) {
        const struct presence_member member =
            describe(container_of(link, struct member, leaving), false);
        if (!visit(context, &member))
            break;
    }
}

struct roster *roster_new(struct event_base *base, const struct roster_hooks *hooks)
{
    struct roster *roster = malloc(sizeof *roster);
    if (!roster)
        return NULL;
    *roster = (struct roster){.hooks = *hooks, .timer = evtimer_new(base, on_timer, roster)};
    list_init(&roster->all_topics);
    roster->scan_topic = &roster->all_topics;
    list_init(&roster->leaving);
    list_init(&roster->leaving_at_once);
    if (roster->timer && random_fill(&roster->hash_key, sizeof roster->hash_key))
        return roster;
    roster_free(roster);
    return NULL;
}

void roster_free(struct roster *roster)
{
    if (!roster)
        return;
    if (roster->timer)
        event_free(roster->timer);
    hash_table_free(&roster->topics, free_topic);
    free(roster);
}
