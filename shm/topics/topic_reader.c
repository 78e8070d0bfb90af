/* Answers questions about topics from the rows, the postings and the summary of the index. */
#include "shm/topics/topic_reader.h"

#include "base/util/binary_codec.h"
#include "shm/region.h"
#include "shm/topics/old_marks.h"
#include "shm/topics/row_lookup.h"

#include <errno.h>
#include <stdlib.h>

#define CACHE_BYTES (2u << 20)

struct topic_reader {
    struct index_reader *index;
    const struct index_summary *summary;
    struct index_shared *mapping; /* NULL if `index` is borrowed */
};

struct topic_reader *topic_reader_over(struct index_reader *index)
{
    struct topic_reader *reader = malloc(sizeof *reader);
    if (reader)
        *reader = (struct topic_reader){.index = index, .summary = index_reader_summary(index)};
    return reader;
}

struct index_reader *topic_reader_index(const struct topic_reader *reader)
{
    return reader->index;
}

struct topic_reader *topic_reader_open(int index_fd, int history_fd, bool may_block,
                                       struct error *error)
{
    struct index_shared *shared = region_map(index_fd, sizeof *shared, false);
    struct index_reader_options options = {.cache_bytes = CACHE_BYTES, .may_block = may_block};
    struct index_reader *index = shared ? index_reader_new(shared, history_fd, options) : NULL;
    struct topic_reader *reader = index ? topic_reader_over(index) : NULL;
    if (reader) {
        reader->mapping = shared;
        return reader;
    }
    error_set(error, ERROR_UNAVAILABLE, "cannot open the topic index: %s", strerror(errno));
    index_reader_free(index);
    region_unmap(shared, sizeof *shared);
    return NULL;
}

bool topic_reader_reattach(struct topic_reader *reader, int index_fd, int history_fd,
                           struct error *error)
{
    struct topic_reader *other = topic_reader_open(index_fd, history_fd, false, error);
    if (!other)
        return false;
    struct topic_reader previous = *reader;
    *reader = *other;
    *other = previous;
    topic_reader_close(other);
    return true;
}

void topic_reader_close(struct topic_reader *reader)
{
    if (reader && reader->mapping) {
        index_reader_free(reader->index);
        region_unmap(reader->mapping, sizeof *reader->mapping);
    }
    free(reader);
}

void topic_reader_refresh(struct topic_reader *reader)
{
    (void)index_reader_refresh(reader->index);
}

uint64_t topic_reader_dropped_through(const struct topic_reader *reader)
{
    return reader->summary->unlisted;
}

uint64_t topic_reader_last_deletion(const struct topic_reader *reader)
{
    return reader->summary->deleted;
}

uint64_t topic_reader_tenant_evictions(const struct topic_reader *reader)
{
    return reader->summary->tenant_evictions;
}

bool topic_reader_take_damage(struct topic_reader *reader)
{
    return index_reader_take_damage(reader->index);
}

/* The key that has a selector's row and positions. */
struct row_key {
    struct index_key key;
    bool is_ancestor; /* the selector is a wildcard deeper than TOPIC_PREFIX_DEPTH */
    struct text stem; /* of the wildcard that the key stands for; absent for a topic */
    struct key_bytes bytes;
};

static void find_key(const struct topic_reader *reader, struct text selector, struct row_key *out)
{
    out->is_ancestor = false;
    out->stem = TEXT_ABSENT;
    if (selector_is_wildcard(selector)) {
        for (int depth = 0; depth <= TOPIC_PREFIX_DEPTH; depth++)
            if (!key_next_stem(selector, &out->stem))
                break;
        out->is_ancestor = out->stem.length < selector.length - 1;
        selector = key_of_stem(out->stem, &out->bytes);
    }
    out->key = index_reader_key(reader->index, selector);
}

/* Turns a topic's stored row into its present one. Read `deletions_pending` before the row: the
 * master clears it once it has changed the stored rows. */
static enum index_result update_topic(struct topic_reader *reader, struct text topic,
                                      bool deletions_pending, struct topic_row *row)
{
    if (!deletions_pending || row->created == 0)
        return INDEX_OK;
    struct covering_deletions deletions;
    enum index_result result = row_lookup_deletions(reader->index, topic, row->created, &deletions);
    if (result == INDEX_OK && deletions.first > 0)
        topic_row_delete(row, deletions.first);
    return result;
}

/* A deletion of this wildcard or a wider one turns its earlier evictions into deletions. Until the
 * deletion has reached each topic, the last deleted entry is taken from the list of positions. */
static enum index_result update_wildcard(struct topic_reader *reader, const struct row_key *key,
                                         bool deletions_pending, struct topic_row *row)
{
    struct covering_deletions deletions = {0};
    enum index_result result = INDEX_OK;
    if (deletions_pending || row->evicted > 0)
        result = row_lookup_deletions(reader->index, key->stem, row->evicted, &deletions);
    if (result != INDEX_OK || deletions.last == 0)
        return result;
    row->erased = max_u64(row->erased, row->evicted);
    row->evicted = 0;
    if (!deletions_pending || row->topics == 0)
        return INDEX_OK;
    uint64_t last;
    struct position_page page = {.positions = &last, .capacity = 1};
    result =
        index_reader_walk(reader->index, &key->key, row->erased, deletions.last - 1, true, &page);
    if (result == INDEX_OK && (page.count > 0 || !page.done))
        row->erased = page.count > 0 ? last : page.resume;
    return result;
}

static bool is_forgotten(const struct topic_reader *reader, const struct topic_row *row)
{
    return row->empty_ms > 0 && row_is_forgotten(row, row_forget_before_ms(reader->summary));
}

/* Like topic_reader_row, but an unknown or forgotten row has its `forgotten` field set. */
static enum index_result read_row(struct topic_reader *reader, const struct row_key *key,
                                  struct topic_row *out)
{
    bool deletions_pending = reader->summary->deletions_pending;
    enum index_result result = row_lookup(reader->index, &key->key, out);
    if (result != INDEX_OK)
        return result;
    if (is_forgotten(reader, out))
        *out = (struct topic_row){.forgotten = topic_row_last_position(out)};
    else if (out->empty_ms == 0 && !topic_row_in_use(out))
        out->forgotten = max_u64(out->forgotten, reader->summary->forgotten);
    if (key->stem.bytes)
        return update_wildcard(reader, key, deletions_pending, out);
    return update_topic(reader, key->key.text, deletions_pending, out);
}

enum index_result topic_reader_row(struct topic_reader *reader, struct text selector,
                                   struct topic_row *out)
{
    struct row_key key;
    find_key(reader, selector, &key);
    enum index_result result = read_row(reader, &key, out);
    out->forgotten = 0;
    return result;
}

enum index_result topic_reader_visibility(struct topic_reader *reader, struct text topic,
                                          uint64_t position, bool past_eviction,
                                          enum topic_visibility *out)
{
    *out = TOPIC_READABLE;
    if (!past_eviction && position > reader->summary->hidden)
        return INDEX_OK;
    struct topic_row row;
    enum index_result result = topic_reader_row(reader, topic, &row);
    /* A hidden record may stay in the files for longer than its topic is remembered. */
    *out = position < row.created || row.created == 0
               ? TOPIC_ERASED
               : topic_row_visibility(&row, position, past_eviction);
    return result;
}

enum index_result topic_reader_forwards(struct topic_reader *reader, struct text selector,
                                        uint64_t after, uint64_t through,
                                        struct position_page *page)
{
    struct row_key key;
    find_key(reader, selector, &key);
    return index_reader_walk(reader->index, &key.key, after, through, false, page);
}

enum index_result topic_reader_with_id(struct topic_reader *reader, struct text id, uint64_t after,
                                       uint64_t through, struct position_page *page)
{
    struct key_bytes bytes;
    struct index_key key = index_reader_id_key(reader->index, id, &bytes);
    after = min_u64(max_u64(after, reader->summary->all_gone_through), through);
    return index_reader_walk(reader->index, &key, after, through, false, page);
}

enum index_result topic_reader_backwards(struct topic_reader *reader, struct text selector,
                                         uint64_t after, uint64_t through,
                                         struct position_page *page)
{
    struct row_key key;
    find_key(reader, selector, &key);
    return index_reader_walk(reader->index, &key.key, after, through, true, page);
}

static bool may_have_lost(const struct index_summary *summary, uint64_t after)
{
    return summary->evicted > after || summary->hidden > after || summary->uncertain > after ||
           summary->forgotten > after || summary->old_marks_through > after;
}

static uint64_t if_after(uint64_t position, uint64_t after)
{
    return position > after ? position : 0;
}

/* Adds the losses from before the index was built, which no row records. */
static enum index_result add_earlier_losses(struct topic_reader *reader, struct text selector,
                                            const struct row_key *key, uint64_t after,
                                            struct topic_loss *out)
{
    const struct index_summary *summary = reader->summary;
    uint64_t uncertain = summary->uncertain;
    if (summary->old_marks_through > after) {
        struct key_bytes ancestor;
        if (key->is_ancestor) {
            text_copy(ancestor.bytes, key->stem);
            ancestor.bytes[key->stem.length] = '*';
            selector = (struct text){ancestor.bytes, key->stem.length + 1};
        }
        struct old_mark mark;
        enum index_result result = old_mark_find(reader->index, selector, &mark);
        if (result != INDEX_OK)
            return result;
        uint64_t *loss = mark.is_certain ? &out->evicted : &uncertain;
        *loss = max_u64(*loss, if_after(mark.position, after));
    }
    uint64_t *loss = summary->uncertain_is_recent ? &out->uncertain : &out->forgotten;
    *loss = max_u64(*loss, if_after(uncertain, after));
    return INDEX_OK;
}

enum index_result topic_reader_loss(struct topic_reader *reader, struct text selector,
                                    uint64_t after, bool exact, struct topic_loss *out)
{
    *out = (struct topic_loss){0};
    enum index_result result = index_reader_refresh(reader->index);
    if (result != INDEX_OK || (!exact && !may_have_lost(reader->summary, after)))
        return result;
    struct row_key key;
    struct topic_row row;
    find_key(reader, selector, &key);
    if ((result = read_row(reader, &key, &row)) != INDEX_OK)
        return result;

    struct topic_loss loss = {.evicted = row.evicted, .trimmed = row.trimmed, .erased = row.erased};
    if (row.flags & TOPIC_FIRST)
        loss.first = row.created;
    else
        loss.forgotten = row.forgotten;
    /* What came before a deletion or a `first` is not this topic's loss. */
    result = add_earlier_losses(reader, selector, &key,
                                max_u64(after, max_u64(row.deleted, loss.first)), &loss);
    if (key.is_ancestor)
        loss = (struct topic_loss){
            .uncertain = max_u64(loss.uncertain, loss.evicted),
            .forgotten = max_u64(loss.forgotten, max_u64(loss.trimmed, loss.erased)),
        };
    *out = (struct topic_loss){
        .evicted = if_after(loss.evicted, after),
        .uncertain = if_after(loss.uncertain, after),
        .trimmed = if_after(loss.trimmed, after),
        .erased = if_after(loss.erased, after),
        .erased_by = row.erased_by,
        .forgotten = if_after(loss.forgotten, after),
        .first = loss.first,
    };
    return result;
}

enum index_result topic_reader_deletion(struct topic_reader *reader, struct text selector,
                                        uint64_t after, uint64_t *position)
{
    struct covering_deletions deletions;
    enum index_result result = row_lookup_deletions(reader->index, selector, after, &deletions);
    *position = deletions.last;
    if (result != INDEX_OK || reader->summary->deleted <= after || selector_is_wildcard(selector))
        return result;
    struct index_key key = index_reader_key(reader->index, selector);
    struct topic_row row;
    result = row_lookup(reader->index, &key, &row);
    *position = max_u64(*position, if_after(row.deleted, after));
    return result;
}

/* Visits the topics of one batch from index_reader_scan. Clears *done if it stops early. */
static enum index_result visit_batch(struct topic_reader *reader, struct text batch,
                                     bool deletions_pending, struct buffer *after,
                                     topic_row_visitor *visit, void *context, bool *done)
{
    uint64_t forget_before_ms = row_forget_before_ms(reader->summary);
    struct binary_reader items = {.rest = batch};
    for (bool wants_more = true; wants_more && items.rest.length > 0;) {
        struct text topic = binary_get_text(&items);
        struct text value = binary_get_text(&items);
        struct topic_row row = {0};
        if (value.length > 0 && !topic_row_decode(value, &row))
            return INDEX_DAMAGED;
        enum index_result result = update_topic(reader, topic, deletions_pending, &row);
        if (result != INDEX_OK)
            return result;
        if (!buffer_reserve(after, topic.length))
            return INDEX_RETRY;
        after->length = text_copy(after->bytes, topic).length;
        if (value.length > 0 && !row_is_forgotten(&row, forget_before_ms))
            wants_more = visit(context, topic, &row);
    }
    *done = *done && items.rest.length == 0;
    return INDEX_OK;
}

enum index_result topic_reader_scan(struct topic_reader *reader, struct text prefix,
                                    struct buffer *after, size_t limit, topic_row_visitor *visit,
                                    void *context, bool *done)
{
    /* Other key spaces sort before every topic. */
    static const char before_topics[] = {KEYS_TOPIC - 1};
    struct text start = {before_topics, sizeof before_topics};
    if (text_compare(buffer_text(after), start) > 0)
        start = buffer_text(after);

    bool deletions_pending = reader->summary->deletions_pending;
    struct buffer batch = {0};
    enum index_result result = index_reader_scan(reader->index, prefix, start, limit, &batch, done);
    if (result == INDEX_OK)
        result = visit_batch(reader, buffer_text(&batch), deletions_pending, after, visit, context,
                             done);
    *done = *done && result == INDEX_OK;
    buffer_free(&batch);
    return result;
}
