/* Each search is one lookup in the topic index, and reads only the records that it lists. */
#include "worker/api/mercure/cursor.h"

/* The most pages of positions that one call reads. */
#define MAX_PAGES 4

/* An event that has been evicted, trimmed or deleted is no longer retained. */
static enum id_search read_update(const struct selection *everything, uint64_t position,
                                  struct log_entry *entry)
{
    struct text topic;
    enum selected selected = selection_read(everything, position, entry, &topic);
    if (selected == SELECTED_RETRY)
        return ID_RETRY;
    return selected == SELECTED_READABLE && !entry->is_end ? ID_FOUND : ID_UNKNOWN;
}

static enum id_search find_publishers_id(const struct selection *everything, struct text id,
                                         uint64_t *position)
{
    uint64_t positions[SELECTION_PAGE_POSITIONS], committed = log_reader_committed(everything->log);
    for (size_t pages = 0; pages < MAX_PAGES; pages++) {
        struct position_page page = {positions, .capacity = SELECTION_PAGE_POSITIONS};
        if (topic_reader_with_id(everything->topics, id, *position, committed, &page) != INDEX_OK)
            return ID_RETRY;
        for (size_t i = 0; i < page.count; i++) {
            struct log_entry entry;
            enum id_search result = read_update(everything, positions[i], &entry);
            if (result == ID_RETRY)
                return result;
            *position = positions[i];
            if (result == ID_FOUND && entry.record->publisher_id.bytes &&
                text_equals(text_trim(entry.record->publisher_id), text_trim(id)))
                return result;
        }
        if (page.done)
            return ID_UNKNOWN;
        *position = page.resume;
    }
    return ID_RETRY;
}

enum id_search mercure_find_id(struct log_tail *log_tail, struct text id, uint64_t *position)
{
    const struct selection everything = log_tail_everything(log_tail);
    uint64_t generated;
    if (!text_starts_with(id, TEXT(EVENT_ID_URN_PREFIX)) ||
        log_reader_resolve(everything.log, text_skip(id, strlen(EVENT_ID_URN_PREFIX)),
                           &generated) != CURSOR_KNOWN)
        return find_publishers_id(&everything, id, position);
    struct log_entry entry;
    enum id_search result =
        generated > 0 ? read_update(&everything, generated, &entry) : ID_UNKNOWN;
    if (result == ID_FOUND)
        *position = generated;
    /* A publisher that forwards an update may have given a later one the same id. */
    return result == ID_UNKNOWN ? find_publishers_id(&everything, id, position) : result;
}

static void append_id(struct buffer *out, const struct record *record)
{
    char id[EVENT_ID_BYTES];
    if (record->publisher_id.bytes)
        buffer_append_text(out, record->publisher_id);
    else
        buffer_printf(out, EVENT_ID_URN_PREFIX "%.*s", (int)event_id_format(record->id, id), id);
}

/* If the newest two thousand entries are all gone, it says "earliest" too. A client that resumes
 * from there may get updates twice, but misses none. */
bool mercure_append_newest_id(struct log_tail *log_tail, struct buffer *out)
{
    const struct selection everything = log_tail_everything(log_tail);
    uint64_t positions[SELECTION_PAGE_POSITIONS];
    struct position_page page = {positions, .capacity = SELECTION_PAGE_POSITIONS,
                                 .resume = log_reader_committed(everything.log)};
    for (size_t pages = 0; pages < MAX_PAGES && !page.done; pages++) {
        if (selection_backwards(&everything, 0, page.resume, &page) != INDEX_OK)
            return false;
        for (size_t i = 0; i < page.count; i++) {
            struct log_entry entry;
            enum id_search result = read_update(&everything, positions[i], &entry);
            if (result == ID_FOUND)
                append_id(out, entry.record);
            if (result != ID_UNKNOWN)
                return result == ID_FOUND;
        }
    }
    buffer_append_text(out, TEXT(MERCURE_EARLIEST));
    return true;
}
