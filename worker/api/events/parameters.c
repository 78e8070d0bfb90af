/* Reads the query of /events. One pass collects the topics and the other parameters, and then each
 * value is interpreted. */
#include "worker/api/events/parameters.h"

#include "base/util/units.h"
#include "worker/api/events/ai_formats.h"
#include "worker/api/events/encoder.h"

enum purpose {
    SUBSCRIBING = 1,
    PUBLISHING = 2,
};

/* The columns are: symbol, name, the requests that it applies to, and whether an invalid percent
 * escape is passed on unchanged, to be rejected later as a bad token or cursor. */
#define PARAMETERS(X)                                        \
    X(TOPIC, "topic", SUBSCRIBING | PUBLISHING, false)       \
    X(TOKEN, "token", SUBSCRIBING | PUBLISHING, true)        \
    X(LAST_EVENT_ID, "last_event_id", SUBSCRIBING, true)     \
    X(LAST_EVENT_ID_CAMEL, "lastEventId", SUBSCRIBING, true) \
    X(LAST_EVENT_ID_UPPER, "lastEventID", SUBSCRIBING, true) \
    X(REPLAY, "replay", SUBSCRIBING, false)                  \
    X(CONTROL, "control", SUBSCRIBING, false)                \
    X(HEARTBEAT, "heartbeat", SUBSCRIBING, false)            \
    X(ENVELOPE, "envelope", SUBSCRIBING, false)              \
    X(CONFLATE, "conflate", SUBSCRIBING, false)              \
    X(CAUGHT_UP, "caught_up", SUBSCRIBING, false)            \
    X(MISSING, "missing", SUBSCRIBING, false)                \
    X(DELETED, "deleted", SUBSCRIBING, false)                \
    X(FORMAT, "format", SUBSCRIBING, false)                  \
    X(PRESENCE, "presence", SUBSCRIBING, false)              \
    X(EVENT, "event", PUBLISHING, false)                     \
    X(FINAL, "final", PUBLISHING, false)                     \
    X(FIRST, "first", PUBLISHING, false)                     \
    X(SPLIT, "split", PUBLISHING, false)                     \
    X(UNTIL, "until", PUBLISHING, false)                     \
    X(TTL, "ttl", PUBLISHING, false)                         \
    X(FINISH_AFTER, "finish_after", PUBLISHING, false)

/* clang-format off */
enum parameter {
#define X(symbol, name, purposes, allows_bad_escape) PARAMETER_##symbol,
    PARAMETERS(X)
#undef X
    PARAMETER_COUNT
};
/* clang-format on */

static const struct {
    struct text name;
    unsigned purposes;
    bool allows_bad_escape;
} parameters[] = {
#define X(symbol, name, purposes, allows_bad_escape) \
    {{name, sizeof(name) - 1}, (purposes), (allows_bad_escape)},
    PARAMETERS(X)
#undef X
};

struct collected {
    struct text
        values[PARAMETER_COUNT]; /* absent if not given; topics and cursors are kept apart */
    size_t topic_count;
};

static enum parameter find_parameter(struct text name, enum purpose purpose)
{
    for (enum parameter i = 0; i < PARAMETER_COUNT; i++)
        if ((parameters[i].purposes & purpose) && text_equals(name, parameters[i].name))
            return i;
    return PARAMETER_COUNT;
}

static bool keep_cursor(struct repeated_header *cursors, struct text value, struct error *error)
{
    if (value.length == 0)
        return true;
    if (cursors->count == COUNT_OF(cursors->values))
        return error_set(error, ERROR_BAD_REQUEST, "last_event_id is given more than %zu times",
                         cursors->count);
    cursors->values[cursors->count++] = value;
    return true;
}

static bool keep(struct events_query *query, struct collected *found, enum parameter parameter,
                 const struct form_field *field, struct error *error)
{
    struct text value = field->value;
    const char *name = parameters[parameter].name.bytes;
    if (field->bad_escape && !parameters[parameter].allows_bad_escape)
        return error_set(error, ERROR_BAD_REQUEST,
                         "%s has a bad percent escape; write a percent sign as %%25", name);
    if (parameter == PARAMETER_TOPIC) {
        if (found->topic_count == SELECTORS_MAX)
            return error_set(error, ERROR_BAD_REQUEST,
                             "topic is given too many times (limits.selectors)");
        query->topics[found->topic_count++] = value;
        return true;
    }
    if (parameter >= PARAMETER_LAST_EVENT_ID && parameter <= PARAMETER_LAST_EVENT_ID_UPPER)
        return keep_cursor(&query->cursors, value, error);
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

/* The URL /events?topic=a?token=JWT makes the token a part of the topic. Where no token is needed,
 * the request would succeed, and the listings and the status page would then show the token. */
static bool check_no_token(const struct text *topics, size_t count, struct error *error)
{
    const struct text start = TEXT("token=eyJ");
    for (size_t i = 0; i < count; i++)
        if (topics[i].length > 0 &&
            memmem(topics[i].bytes, topics[i].length, start.bytes, start.length))
            return error_set(error, ERROR_BAD_REQUEST,
                             "topic number %zu holds a token; separate the URL's parameters with "
                             "a plain &",
                             i + 1);
    return true;
}

static bool collect(struct events_query *query, struct text encoded, enum purpose purpose,
                    struct collected *found, struct error *error)
{
    *found = (struct collected){0};
    query->cursors.count = 0;
    query->grants = NULL;
    if (!form_start(&query->form, encoded))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    for (struct form_field field; form_next(&query->form, &field);) {
        enum parameter parameter = find_parameter(field.name, purpose);
        if (parameter != PARAMETER_COUNT && !keep(query, found, parameter, &field, error))
            return false;
    }
    query->token = found->values[PARAMETER_TOKEN];
    found->topic_count = drop_repeats(query->topics, found->topic_count);
    if (found->topic_count == 0)
        return error_set(error, ERROR_BAD_REQUEST, "no topic is given; write /events?topic=NAME");
    return check_no_token(query->topics, found->topic_count, error);
}

/* `words` lists the allowed values, separated by bars. *choice becomes the number of the one that
 * was given, counting from 1, or 0 if the parameter was not given. */
static bool choose(const struct collected *found, enum parameter parameter, struct text words,
                   int *choice, struct error *error)
{
    *choice = 0;
    struct text value = found->values[parameter];
    if (!value.bytes)
        return true;
    struct text rest = words;
    struct text word;
    for (*choice = 1; text_split(&rest, '|', &word); ++*choice)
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

static bool read_replay(struct text value, struct subscribe_options *out, struct error *error)
{
    if (!value.bytes)
        out->replay = REPLAY_NONE;
    else if (text_equals(value, TEXT("all")))
        out->replay = REPLAY_ALL;
    else if (text_equals(value, TEXT("latest")))
        out->replay = REPLAY_LATEST;
    else if (text_to_u64(value, &out->replay_count))
        out->replay = out->replay_count > 0 ? REPLAY_LAST : REPLAY_NONE;
    else
        return error_set(error, ERROR_BAD_REQUEST,
                         "replay has an unknown value; write replay=all|latest, or a number of "
                         "events, or leave it out");
    return true;
}

/* Applies `format`, and refuses the parameters that would spoil an answer for its client. */
static bool read_ai_format(const struct collected *found, struct events_query *query,
                           struct subscribe_options *out, struct error *error)
{
    int format;
    if (!choose(found, PARAMETER_FORMAT, TEXT(AI_FORMAT_NAMES), &format, error))
        return false;
    if (format == 0)
        return true;
    if ((found->values[PARAMETER_REPLAY].bytes && out->replay != REPLAY_ALL) || out->conflate ||
        found->values[PARAMETER_ENVELOPE].bytes ||
        text_equals(found->values[PARAMETER_CONTROL], TEXT("on")))
        return error_set(error, ERROR_BAD_REQUEST,
                         "format sends the whole answer and nothing else; leave out replay, "
                         "conflate, envelope and control");
    out->encoder = ai_format_encoder((enum ai_format)(format - 1));
    out->replay = REPLAY_ALL;
    out->reports_caught_up = false;
    out->reports_deletions = true;
    query->missing_is_204 = true;
    return true;
}

bool events_query_read_subscribe(struct events_query *query, struct text encoded,
                                 size_t max_selectors, struct subscribe_options *out,
                                 struct error *error)
{
    struct collected found;
    int control, heartbeat, envelope, conflate, caught_up, missing, presence, deleted;
    if (!collect(query, encoded, SUBSCRIBING, &found, error) ||
        !check_selectors(query->topics, found.topic_count, max_selectors, error) ||
        !choose(&found, PARAMETER_CONFLATE, TEXT("1|true|0|false"), &conflate, error) ||
        !choose(&found, PARAMETER_CAUGHT_UP, TEXT("event"), &caught_up, error) ||
        !choose(&found, PARAMETER_MISSING, TEXT("204"), &missing, error) ||
        !choose(&found, PARAMETER_DELETED, TEXT("event"), &deleted, error) ||
        !choose(&found, PARAMETER_PRESENCE, TEXT("1|true|0|false"), &presence, error) ||
        !choose(&found, PARAMETER_CONTROL, TEXT("off|on"), &control, error) ||
        !choose(&found, PARAMETER_HEARTBEAT, TEXT("event"), &heartbeat, error) ||
        !choose(&found, PARAMETER_ENVELOPE, TEXT("json"), &envelope, error))
        return false;
    const struct events_format format = {
        .control = control != 1, .ping_events = heartbeat == 1, .envelope = envelope == 1};
    *out = (struct subscribe_options){
        .selectors = query->topics,
        .selector_count = found.topic_count,
        .conflate = conflate == 1 || conflate == 2,
        .reports_caught_up = caught_up == 1 && format.control,
        .watches_presence = (presence == 1 || presence == 2) && format.control,
        .reports_deletions = deleted == 1 && format.control,
        .encoder = events_encoder(format),
    };
    query->missing_is_204 = missing == 1;
    return read_replay(found.values[PARAMETER_REPLAY], out, error) &&
           read_ai_format(&found, query, out, error);
}

/* Leaves *ms unchanged if the parameter was not given. */
static bool read_duration(const struct collected *found, enum parameter parameter, uint64_t *ms,
                          struct error *error)
{
    struct text value = found->values[parameter];
    return !value.bytes || (units_parse_duration(value, ms) && *ms > 0) ||
           error_set(error, ERROR_BAD_REQUEST,
                     "%s must be 1ms to 365000d, with its unit, such as 30s",
                     parameters[parameter].name.bytes);
}

static bool read_split(const struct collected *found, struct events_query *query,
                       struct error *error)
{
    int split;
    if (!choose(found, PARAMETER_SPLIT, TEXT("sse|lines"), &split, error))
        return false;
    query->split = (enum split)split;
    query->until = found->values[PARAMETER_UNTIL];
    if (query->until.bytes && (query->split == SPLIT_NONE || query->until.length == 0))
        return error_set(error, ERROR_BAD_REQUEST,
                         "until needs split, and the name or data of the last event, as in "
                         "split=sse&until=message_stop");
    return true;
}

bool events_query_read_publish(struct events_query *query, struct text encoded,
                               struct publication *out, struct error *error)
{
    struct collected found;
    int final, first;
    if (!collect(query, encoded, PUBLISHING, &found, error) || !read_split(&found, query, error) ||
        !choose(&found, PARAMETER_FINAL, TEXT("1|true|0|false"), &final, error) ||
        !choose(&found, PARAMETER_FIRST, TEXT("1|true|0|false"), &first, error))
        return false;
    *out = (struct publication){
        .topics = query->topics,
        .topic_count = found.topic_count,
        .data = TEXT(""),
        .event = found.values[PARAMETER_EVENT],
        .final = final == 1 || final == 2,
        .first = first == 1 || first == 2,
    };
    return read_duration(&found, PARAMETER_FINISH_AFTER, &out->finish_after_ms, error) &&
           read_duration(&found, PARAMETER_TTL, &out->ttl_ms, error);
}

bool events_is_publish_parameter(struct text name)
{
    return find_parameter(name, PUBLISHING) != PARAMETER_COUNT;
}

void events_offer_publish_parameters(struct did_you_mean *did_you_mean)
{
    for (enum parameter i = 0; i < PARAMETER_COUNT; i++)
        if (parameters[i].purposes & PUBLISHING)
            did_you_mean_offer(did_you_mean, parameters[i].name.bytes);
}

void events_query_free(struct events_query *query)
{
    form_free(&query->form);
    read_grants_release(query->grants);
}

bool events_match_path(const struct config *config, struct text path)
{
    (void)config;
    return text_equals(path, TEXT("/events"));
}
