/* Appends entries of the Redis stream to the log, one record for each.
 *
 * Entry numbers are consecutive within an epoch, and an epoch's first entry names the last entry
 * before it. Wherever that chain is broken, entries are missing. Redis keeps a note for each
 * deletion and for each event that was erased, and those become records too. The rest of a hole
 * becomes a lost range. So a node that lagged still applies every deletion, and an erased event is
 * a gap only for the subscribers of its own topics. */
#include "broker/cluster/node_internal.h"

#include "base/os/degradation.h"
#include "base/util/clock.h"
#include "shm/log/files.h"

#include <fcntl.h>
#include <unistd.h>

struct copy {
    struct cluster *cluster;
    struct event_id last; /* its epoch is 0 if the log has nothing from a cluster */
    struct raw_list notes;
    struct event_id last_note; /* that was taken */
    struct copy_result result;
    bool has_missed_entries;
};

static void report_lack(const struct cluster *cluster)
{
    log_writer_note_lack(cluster->writer, true);
    degradation_report(
        DEGRADED_LACKS_KEPT_EVENTS,
        "Redis no longer had some entries when this node came to read them; replace "
        "history.dir with a copy of a complete node's, or remove the file " LOG_LACKS_KEPT_FILE
        " there and reload");
}

void log_copy_check_kept_events(const struct cluster *cluster)
{
    if (cluster->has_kept_classes &&
        faccessat(log_writer_folder(cluster->writer), LOG_LACKS_KEPT_FILE, F_OK, 0) == 0) {
        report_lack(cluster);
        return;
    }
    log_writer_note_lack(cluster->writer, false);
    degradation_clear(DEGRADED_LACKS_KEPT_EVENTS);
}

static void record_lack(const struct cluster *cluster)
{
    /* If the disk refuses this, it also refuses the lost range, and both are tried again. */
    int fd = openat(log_writer_folder(cluster->writer), LOG_LACKS_KEPT_FILE,
                    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    report_lack(cluster);
}

bool raw_list_take_entry(struct raw_list *entries, struct stream_entry *out)
{
    if (entries->own_id.epoch == 0)
        return cluster_take_entry(&entries->rest, out);
    *out = (struct stream_entry){.id = entries->own_id, .time_us = entries->own_time_us};
    entries->own_id.number++;
    return redis_take_string(&entries->rest, &out->kind) &&
           redis_take_string(&entries->rest, &out->body);
}

static bool follows(struct event_id id, struct event_id last)
{
    return id.number == 0 || event_id_equals((struct event_id){id.epoch, id.number - 1}, last);
}

/* The id that an epoch's first entry names as the one before it. */
static bool previous_id(const struct stream_entry *entry, struct event_id *out)
{
    return text_equals(entry->kind, TEXT("epoch")) && cluster_id_parse(entry->body, out);
}

static bool is_after_hole(const struct stream_entry *entry, struct event_id last)
{
    struct event_id previous;
    return previous_id(entry, &previous) ? !event_id_equals(previous, last)
                                         : !follows(entry->id, last);
}

bool log_copy_is_after_hole(const struct cluster *cluster, const struct stream_entry *entry)
{
    return is_after_hole(entry, cluster_last_logged_id(cluster));
}

static void append(struct copy *copy, struct new_record *new)
{
    copy->last = new->record.id;
    new_record_append(copy->cluster->group_commit, new);
    copy->result.position = new->record.position;
    copy->result.has_lost_range |= new->record.kind == RECORD_LOST_RANGE;
}

static void append_empty(struct copy *copy, enum record_kind kind, struct event_id id,
                         uint64_t time_us)
{
    append(copy, &(struct new_record){.record = {.kind = kind, .id = id, .time_us = time_us}});
}

static void append_missed_through(struct copy *copy, struct event_id id, uint64_t time_us)
{
    append_empty(copy, RECORD_LOST_RANGE, id, time_us);
    copy->has_missed_entries = true;
}

static void append_missed_before(struct copy *copy, struct event_id id, uint64_t time_us)
{
    if (!follows(id, copy->last))
        append_missed_through(copy, (struct event_id){id.epoch, id.number - 1}, time_us);
}

/* Appends the notes before an entry. Returns false if the notes ran out before the entry. */
static bool append_notes_before(struct copy *copy, const struct stream_entry *entry)
{
    struct text note;
    for (struct text rest = copy->notes.rest; redis_take_string(&rest, &note);
         copy->notes.rest = rest) {
        struct new_record new;
        if (!cluster_decode_note(note, &new) || !event_id_is_before(copy->last, new.record.id))
            continue;
        if (!event_id_is_before(new.record.id, entry->id))
            return true;
        copy->last_note = new.record.id;
        /* An erased event among trimmed ones adds nothing to their lost range. */
        if (new.record.kind == RECORD_ERASED && !follows(new.record.id, copy->last))
            continue;
        append_missed_before(copy, new.record.id, entry->time_us);
        new.record.time_us = entry->time_us;
        append(copy, &new);
    }
    return false;
}

static void apply_control_entry(struct cluster *cluster, const struct stream_entry *entry)
{
    uint64_t node_id;
    struct revocation revocation;
    struct stream_filter filter;
    if (text_equals(entry->kind, TEXT("revoke")) &&
        cluster_decode_revocation(entry->body, &node_id, &revocation) &&
        node_id != cluster->node_id)
        close_handler_call(cluster->close_streams,
                           (struct close_request){.revocation = &revocation}, NO_COMPLETION);
    /* A close from before this node started was not meant for its streams. An upgrade keeps the
     * streams, so it must not miss a close. */
    if (text_equals(entry->kind, TEXT("close")) &&
        cluster_decode_close(entry->body, &node_id, &filter) && node_id != cluster->node_id &&
        (cluster->has_older_streams || (cluster->first_seen_id.epoch != 0 &&
                                        event_id_is_before(cluster->first_seen_id, entry->id))))
        close_handler_call(cluster->close_streams, (struct close_request){.filter = &filter},
                           NO_COMPLETION);
}

/* A new epoch means a restart or a failover of Redis. Nothing was lost if the new server went on
 * from this node's last entry, and the node was at the stream's end when it lost the old server. */
static void append_epoch(struct copy *copy, const struct stream_entry *entry)
{
    struct event_id previous;
    bool continues = copy->last.epoch == 0;
    if (previous_id(entry, &previous)) {
        continues = event_id_equals(previous, copy->last) && copy->cluster->reader.is_caught_up;
        copy->has_missed_entries |= event_id_is_before(copy->last, previous);
    }
    append_empty(copy, continues ? RECORD_MARK : RECORD_LOST_RANGE, entry->id, entry->time_us);
}

static void append_entry(struct copy *copy, const struct stream_entry *entry)
{
    append_missed_before(copy, entry->id, entry->time_us);
    struct new_record new;
    enum entry_content content = cluster_decode_record(entry, &new);
    if (content == ENTRY_RECORD) {
        append(copy, &new);
    } else if (content == ENTRY_UNREADABLE) {
        append_missed_through(copy, entry->id, entry->time_us);
    } else if (text_equals(entry->kind, TEXT("epoch"))) {
        append_epoch(copy, entry);
    } else {
        apply_control_entry(copy->cluster, entry);
        append_empty(copy, text_equals(entry->kind, TEXT("loss")) ? RECORD_LOST_RANGE : RECORD_MARK,
                     entry->id, entry->time_us);
    }
}

struct copy_result log_copy(struct cluster *cluster, struct raw_list entries, struct raw_list notes,
                            bool has_all_notes)
{
    struct copy copy = {
        .cluster = cluster, .last = cluster_last_logged_id(cluster), .notes = notes};
    struct stream_entry entry;
    /* An event takes up to seven times more room in the log than in Redis. */
    while ((copy.result.entries == 0 || !group_commit_is_congested(cluster->group_commit)) &&
           raw_list_take_entry(&entries, &entry) && event_id_is_before(copy.last, entry.id)) {
        if (!entry.kind.bytes)
            entry = (struct stream_entry){entry.id, clock_wall_us(), TEXT(""), TEXT("")};
        if (!append_notes_before(&copy, &entry) && !has_all_notes &&
            is_after_hole(&entry, copy.last)) {
            if (event_id_is_before(copy.last, copy.last_note))
                append_missed_through(&copy, copy.last_note, entry.time_us);
            break;
        }
        append_entry(&copy, &entry);
        copy.result.entries++;
    }
    if (copy.has_missed_entries && cluster->has_kept_classes)
        record_lack(cluster);
    return copy.result;
}
