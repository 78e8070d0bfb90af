/* Every entry is on one of the two lists, so a full report starts by joining them. */
#include "shm/presence/tally.h"

#include "base/util/random.h"

#include <stdlib.h>

#define REPORT_BYTES (64u << 10)

struct tally_entry {
    struct hash_node node;
    struct list link;
    uint64_t reported_in; /* equals tally.round while the entry is on the `reported` list */
    struct presence_member member; /* its info is allocated separately */
    char names[];
};

bool tally_init(struct tally *tally)
{
    *tally = (struct tally){.round = 1};
    list_init(&tally->reported);
    list_init(&tally->unreported);
    list_init(&tally->end_of_full);
    return random_fill(&tally->hash_key, sizeof tally->hash_key);
}

static void release(struct hash_node *node)
{
    struct tally_entry *entry = container_of(node, struct tally_entry, node);
    free((char *)entry->member.info.bytes);
    free(entry);
}

void tally_free(struct tally *tally)
{
    hash_table_free(&tally->entries, release);
}

static uint64_t hash_of(const struct tally *tally, const struct presence_member *member)
{
    struct hash_key key = tally->hash_key;
    key.words[0] ^= hash_text(&key, member->topic);
    return hash_text(&key, member->subject);
}

static struct tally_entry *find(const struct tally *tally, const struct presence_member *member)
{
    for (struct hash_node *node = hash_table_first(&tally->entries, hash_of(tally, member)); node;
         node = hash_table_next(node)) {
        struct tally_entry *entry = container_of(node, struct tally_entry, node);
        if (text_equals(entry->member.subject, member->subject) &&
            text_equals(entry->member.topic, member->topic))
            return entry;
    }
    return NULL;
}

static struct tally_entry *create(struct tally *tally, const struct presence_member *member)
{
    struct tally_entry *entry =
        calloc(1, sizeof *entry + member->topic.length + member->subject.length);
    if (!entry || !hash_table_insert(&tally->entries, &entry->node, hash_of(tally, member))) {
        free(entry);
        return NULL;
    }
    entry->member.topic = text_copy(entry->names, member->topic);
    entry->member.subject = text_copy(entry->names + member->topic.length, member->subject);
    list_append(&tally->unreported, &entry->link);
    return entry;
}

static void destroy(struct tally *tally, struct tally_entry *entry)
{
    list_remove(&entry->link);
    hash_table_remove(&tally->entries, &entry->node);
    release(&entry->node);
}

/* An entry that already waits keeps its place, so that it stays within a full report. */
static void mark_changed(struct tally *tally, struct tally_entry *entry)
{
    if (entry->reported_in != tally->round)
        return;
    entry->reported_in = 0;
    list_remove(&entry->link);
    list_append(&tally->unreported, &entry->link);
}

static struct tally_entry *update(struct tally *tally, const struct presence_member *member)
{
    char *info = member->info.length > 0 ? malloc(member->info.length) : NULL;
    if (!info && member->info.length > 0)
        return NULL;
    struct tally_entry *entry = find(tally, member);
    if (!entry && !(entry = create(tally, member))) {
        free(info);
        return NULL;
    }
    free((char *)entry->member.info.bytes);
    if (info)
        memcpy(info, member->info.bytes, member->info.length);
    entry->member.info = (struct text){info, member->info.length};
    mark_changed(tally, entry);
    return entry;
}

struct tally_entry *tally_add_stream(struct tally *tally, const struct presence_member *member)
{
    struct tally_entry *entry = update(tally, member);
    if (entry)
        entry->member.streams++;
    return entry;
}

struct tally_entry *tally_set(struct tally *tally, const struct presence_member *member)
{
    struct tally_entry *entry = update(tally, member);
    if (entry)
        entry->member.streams = member->streams;
    return entry;
}

void tally_remove_stream(struct tally *tally, struct tally_entry *entry)
{
    entry->member.streams--;
    mark_changed(tally, entry);
}

void tally_forget(struct tally *tally, const struct presence_member *member)
{
    struct tally_entry *entry = find(tally, member);
    if (entry)
        destroy(tally, entry);
}

void tally_report_all(struct tally *tally)
{
    tally->round++;
    tally->starts_full = true;
    list_remove(&tally->end_of_full);
    list_append_all(&tally->unreported, &tally->reported);
    list_append(&tally->unreported, &tally->end_of_full);
}

void tally_take_report(struct tally *tally, struct buffer *out)
{
    size_t start = out->length;
    uint8_t flags = tally->starts_full ? REPORT_STARTS_FULL : 0;
    tally->starts_full = false;
    binary_put_u8(out, 0);
    while (tally_has_report(tally) && !out->failed && out->length - start < REPORT_BYTES) {
        struct list *link = list_take(&tally->unreported);
        if (link == &tally->end_of_full) {
            flags |= REPORT_ENDS_FULL;
            continue;
        }
        struct tally_entry *entry = container_of(link, struct tally_entry, link);
        presence_member_put(out, &entry->member);
        entry->reported_in = tally->round;
        list_append(&tally->reported, link);
        if (entry->member.streams == 0)
            destroy(tally, entry);
    }
    if (!out->failed)
        out->bytes[start] = (char)flags;
}
