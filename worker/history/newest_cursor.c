/* Compares the cursors of one request by their place in the log. */
#include "worker/history/newest_cursor.h"

/* Finding an id may search every epoch of the log, so only this many are tried. */
#define MAX_TRIED 32

struct candidate {
    struct text text;
    enum {
        MALFORMED,
        UNKNOWN,
        KNOWN,
        AHEAD
    } rank;
    struct event_id id;
    uint64_t position;
};

static struct candidate examine(const struct log_reader *log, struct text text)
{
    struct candidate candidate = {.text = text, .rank = MALFORMED};
    if (event_id_parse(text, &candidate.id)) {
        enum log_cursor kind = log_reader_resolve(log, text, &candidate.position);
        candidate.rank = kind == CURSOR_KNOWN ? KNOWN : kind == CURSOR_AHEAD ? AHEAD : UNKNOWN;
    }
    return candidate;
}

static bool is_newer(const struct candidate *a, const struct candidate *b)
{
    if (a->rank != b->rank)
        return a->rank > b->rank;
    if (a->rank == KNOWN)
        return a->position > b->position;
    return a->rank == AHEAD && event_id_is_before(b->id, a->id);
}

struct text newest_cursor(const struct log_reader *log, const struct text *lists, size_t count)
{
    struct candidate newest = {.text = TEXT_ABSENT, .rank = MALFORMED};
    size_t tried = 0;
    for (size_t i = 0; i < count; i++) {
        if (newest.text.length == 0)
            newest.text = lists[i];
        struct text id;
        for (struct text rest = lists[i]; tried < MAX_TRIED && text_split(&rest, ',', &id);) {
            struct candidate candidate = examine(log, text_trim(id));
            tried += candidate.rank != MALFORMED;
            if (is_newer(&candidate, &newest))
                newest = candidate;
        }
    }
    return newest.text;
}
