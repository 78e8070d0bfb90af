/* One pass collects the topics and the single parameters; then each gets its meaning. */
#include "worker/api/events/parameters.h"

#include "base/util/units.h"
#include "worker/http/request.h"

enum purpose {
    SUBSCRIBING = 1,
    PUBLISHING = 2,
};

/* symbol, name, where it counts, whether a bad escape is left for the value's reader to reject */
#define PARAMETERS(X)                                    \
    X(TOPIC, "topic", SUBSCRIBING | PUBLISHING, false)   \
    X(TOKEN, "token", SUBSCRIBING | PUBLISHING, true)    \
    X(LAST_EVENT_ID, "last_event_id", SUBSCRIBING, true) \
    X(REPLAY, "replay", SUBSCRIBING, false)              \
    X(CONTROL, "control", SUBSCRIBING, false)            \
    X(HEARTBEAT, "heartbeat", SUBSCRIBING, false)        \
    X(ENVELOPE, "envelope", SUBSCRIBING, false)          \
    X(EVENT, "event", PUBLISHING, false)                 \
    X(FINAL, "final", PUBLISHING, false)                 \
    X(FINISH_AFTER, "finish_after", PUBLISHING, false)

/* clang-format off */
enum parameter {
#define X(symbol, name, purposes, opaque) PARAMETER_##symbol,
    PARAMETERS(X)
#undef X
    PARAMETER_COUNT
};
/* clang-format on */

static const struct {
    struct text name;
    unsigned purposes;
    bool opaque;
} parameters[] = {
#define X(symbol, name, purposes, opaque) {{name, sizeof(name) - 1}, (purposes), (opaque)},
    PARAMETERS(X)
#undef X
};

struct collected {
    struct text values[PARAMETER_COUNT]; /* absent if not given; topics are in the space */
    size_t topic_count;
};

static bool has_escapes(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] == '%' || text.bytes[i] == '+')
            return true;
    return false;
}

/* Room for the whole query was reserved, so earlier results never move. False, with *text as it
 * was, for a bad escape. */
static bool decode(struct buffer *decoded, struct text *text)
{
    if (!has_escapes(*text))
        return true;
    char *out = decoded->bytes + decoded->length;
    size_t length = 0;
    for (size_t i = 0; i < text->length; i++) {
        char byte = text->bytes[i];
        if (byte == '+') {
            byte = ' ';
        } else if (byte == '%') {
            if (text->length - i < 3)
                return false;
            int high = hex_value(text->bytes[++i]);
            int low = hex_value(text->bytes[++i]);
            if (high < 0 || low < 0)
                return false;
            byte = (char)(high << 4 | low);
        }
        out[length++] = byte;
    }
    decoded->length += length;
    *text = (struct text){out, length};
    return true;
}

static enum parameter find_parameter(struct text name, enum purpose purpose)
{
    for (enum parameter i = 0; i < PARAMETER_COUNT; i++)
        if ((parameters[i].purposes & purpose) && text_equals(name, parameters[i].name))
            return i;
    return PARAMETER_COUNT;
}

static bool keep(struct query_space *space, struct collected *found, enum parameter parameter,
                 struct text value, struct error *error)
{
    const char *name = parameters[parameter].name.bytes;
    if (!decode(&space->decoded, &value) && !parameters[parameter].opaque)
        return error_set(error, ERROR_BAD_REQUEST,
                         "%s has a bad percent escape; write a percent sign as %%25", name);
    if (parameter == PARAMETER_TOPIC) {
        if (found->topic_count == SELECTORS_MAX)
            return error_set(error, ERROR_BAD_REQUEST,
                             "topic is given too many times (limits.selectors)");
        space->topics[found->topic_count++] = value;
        return true;
    }
    struct text *earlier = &found->values[parameter];
    if (earlier->bytes && !text_equals(*earlier, value))
        return error_set(error, ERROR_BAD_REQUEST, "%s is given twice, differently", name);
    *earlier = value;
    return true;
}

static size_t drop_repeats(struct text *topics, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        size_t match = 0;
        while (match < kept && !text_equals(topics[match], topics[i]))
            match++;
        if (match == kept)
            topics[kept++] = topics[i];
    }
    return kept;
}

static bool collect(struct query_space *space, struct text query, enum purpose purpose,
                    struct collected *found, struct error *error)
{
    *found = (struct collected){0};
    buffer_clear(&space->decoded);
    if (has_escapes(query) && !buffer_reserve(&space->decoded, query.length))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");

    struct text pair;
    while (text_split(&query, '&', &pair)) {
        struct text name;
        if (!text_split(&pair, '=', &name) || !decode(&space->decoded, &name))
            continue;
        enum parameter parameter = find_parameter(name, purpose);
        if (parameter != PARAMETER_COUNT &&
            !keep(space, found, parameter, pair.bytes ? pair : TEXT(""), error))
            return false;
    }
    found->topic_count = drop_repeats(space->topics, found->topic_count);
    if (found->topic_count == 0)
        return error_set(error, ERROR_BAD_REQUEST, "no topic is given; write /events?topic=NAME");
    return true;
}

/* `words` is the allowed values with a bar between them. *choice is the place of the one given,
 * from 1, or 0 if none was. */
static bool choose(const struct collected *found, enum parameter parameter, struct text words,
                   int *filter, struct error *error)
{
    *filter = 0;
    struct text value = found->values[parameter];
    if (!value.bytes)
        return true;
    struct text rest = words;
    struct text word;
    for (*filter = 1; text_split(&rest, '|', &word); ++*filter)
        if (text_equals(value, word))
            return true;
    const char *name = parameters[parameter].name.bytes;
    return error_set(error, ERROR_BAD_REQUEST,
                     "%s has an unknown value; write %s=%s, or leave it out", name, name,
                     words.bytes);
}

static bool check_selectors(const struct text *selectors, size_t count, size_t max_selectors,
                            struct error *error)
{
    if (count > max_selectors)
        return error_set(error, ERROR_BAD_REQUEST,
                         "%zu selectors are more than the limit of %zu (limits.selectors)", count,
                         max_selectors);
    for (size_t i = 0; i < count; i++) {
        const char *cause = selector_error(selectors[i]);
        if (cause)
            return error_set(error, ERROR_BAD_REQUEST, "topic number %zu %s", i + 1, cause);
    }
    return true;
}

bool query_read_subscribe_options(struct query_space *space, struct text query,
                                  size_t max_selectors, struct subscribe_options *out,
                                  struct text *token, struct error *error)
{
    static const enum replay replays[] = {REPLAY_NONE, REPLAY_ALL, REPLAY_LATEST};
    struct collected found;
    int replay, control, heartbeat, envelope;
    if (!collect(space, query, SUBSCRIBING, &found, error) ||
        !check_selectors(space->topics, found.topic_count, max_selectors, error) ||
        !choose(&found, PARAMETER_REPLAY, TEXT("all|latest"), &replay, error) ||
        !choose(&found, PARAMETER_CONTROL, TEXT("off|on"), &control, error) ||
        !choose(&found, PARAMETER_HEARTBEAT, TEXT("event"), &heartbeat, error) ||
        !choose(&found, PARAMETER_ENVELOPE, TEXT("json"), &envelope, error))
        return false;
    *out = (struct subscribe_options){
        .selectors = space->topics,
        .selector_count = found.topic_count,
        .cursor = found.values[PARAMETER_LAST_EVENT_ID],
        .replay = replays[replay],
        .control = control != 1,
        .ping_events = heartbeat == 1 && control != 1,
        .envelope = envelope == 1,
    };
    *token = found.values[PARAMETER_TOKEN];
    return true;
}

bool query_read_publication(struct query_space *space, struct text query, struct publication *out,
                            struct text *token, struct error *error)
{
    struct collected found;
    int final;
    if (!collect(space, query, PUBLISHING, &found, error) ||
        !choose(&found, PARAMETER_FINAL, TEXT("1|true|0|false"), &final, error))
        return false;
    *out = (struct publication){
        .topics = space->topics,
        .topic_count = found.topic_count,
        .data = TEXT(""),
        .event = found.values[PARAMETER_EVENT],
        .final = final == 1 || final == 2,
    };
    struct text wait = found.values[PARAMETER_FINISH_AFTER];
    if (wait.bytes &&
        (!units_parse_duration(wait, &out->finish_after_ms) || out->finish_after_ms == 0))
        return error_set(error, ERROR_BAD_REQUEST,
                         "finish_after must be 1ms to 365000d, with its unit, such as 30s");
    *token = found.values[PARAMETER_TOKEN];
    return true;
}
