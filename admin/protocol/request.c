/* From a line to its fields, and from a field to a typed value. */
#include "admin/protocol/request.h"

#include "base/util/units.h"

#define SHOWN_NAME_BYTES 64
#define REF_SEARCH_BYTES 4096

static const struct text field_names[FIELD_COUNT] = {
#define X(symbol, name) {name, sizeof(name) - 1},
    CALL_FIELDS(X)
#undef X
};

static bool refuse(const struct call *call, enum call_field field, const char *complaint)
{
    return error_set(call->error, ERROR_BAD_REQUEST, "\"%s\" %s", field_names[field].bytes,
                     complaint);
}

/* False if the field is there already. */
static bool keep_member(struct call *call, struct text raw_name, struct scan_value value)
{
    struct text name;
    if (!scan_decode_string(raw_name, &call->room, &name))
        name = raw_name;
    for (enum call_field field = 0; field < FIELD_COUNT; field++) {
        if (!text_equals(name, field_names[field]))
            continue;
        if (call->fields[field].kind != SCAN_ABSENT)
            return refuse(call, field, "is given twice");
        call->fields[field] = value;
        return true;
    }
    if (!call->unknown.bytes)
        call->unknown = (struct text){name.bytes, min_u64(name.length, SHOWN_NAME_BYTES)};
    return true;
}

/* Goes on past a repeated field, since `ref` may follow it. */
static bool scan_members(struct scanner *scanner, struct call *call, bool *is_unique)
{
    if (!scan_expect(scanner, '{', "a request is an object, such as {\"cmd\":\"stats\"}"))
        return false;
    if (scan_take(scanner, '}'))
        return true;
    do {
        struct scan_value name, value;
        if (!scan_name(scanner, &name) || !scan_value(scanner, &value))
            return false;
        if (!keep_member(call, name.raw, value))
            *is_unique = false;
    } while (scan_take(scanner, ','));
    return scan_expect(scanner, '}', "expected a comma or a closing brace");
}

bool call_parse(struct call *call, struct text line, struct buffer *scratch, struct error *error)
{
    buffer_clear(scratch);
    *call = (struct call){.room = buffer_reserve(scratch, line.length + 1), .error = error};
    if (!call->room)
        return error_set(error, ERROR_UNAVAILABLE, "the broker is out of memory");

    /* Some tools begin a file with a byte-order mark. */
    struct text mark = TEXT("\xef\xbb\xbf");
    struct scanner scanner =
        scan_start(text_starts_with(line, mark) ? text_skip(line, mark.length) : line);
    bool is_unique = true;
    if (scan_members(&scanner, call, &is_unique)) {
        if (scan_is_at_end(&scanner))
            return is_unique;
        scanner.fault = "more follows the object; send one request a line";
    }
    if (call->fields[FIELD_REF].kind == SCAN_ABSENT)
        call->fields[FIELD_REF].raw = call_ref_in_tail(line);
    return error_set(error, ERROR_BAD_REQUEST, "bad JSON at byte %zu: %s",
                     (size_t)(scanner.at - line.bytes) + 1, scanner.fault);
}

/* Scans members for as long as they are valid. A value counts only once its end has been seen. */
static struct text find_ref(struct scanner *scanner, bool *is_closed)
{
    struct text ref = TEXT_ABSENT;
    struct scan_value name, value;
    *is_closed = false;
    while (!*is_closed && scan_name(scanner, &name) && scan_value(scanner, &value)) {
        *is_closed = scan_take(scanner, '}');
        if (!*is_closed && !scan_take(scanner, ','))
            break;
        if (text_equals(name.raw, TEXT("\"ref\"")))
            ref = value.raw;
    }
    return ref;
}

struct text call_ref_in_head(struct text piece)
{
    piece.length = min_u64(piece.length, REF_SEARCH_BYTES);
    struct scanner scanner = scan_start(piece);
    bool is_closed;
    return scan_take(&scanner, '{') ? find_ref(&scanner, &is_closed) : TEXT_ABSENT;
}

struct text call_ref_in_tail(struct text piece)
{
    piece = text_skip(piece, piece.length - min_u64(piece.length, REF_SEARCH_BYTES));
    struct text name = TEXT("\"ref\"");
    for (; piece.length > 0; piece = text_skip(piece, 1)) {
        if (!text_starts_with(piece, name))
            continue;
        /* A member of a nested object would leave a second brace over. */
        struct scanner scanner = scan_start(piece);
        bool is_closed;
        struct text ref = find_ref(&scanner, &is_closed);
        if (is_closed && scan_is_at_end(&scanner))
            return ref;
    }
    return TEXT_ABSENT;
}

/* null is a value like any other for `data` alone. */
static bool is_given(const struct call *call, enum call_field field)
{
    enum scan_kind kind = call->fields[field].kind;
    return kind != SCAN_ABSENT && (kind != SCAN_NULL || field == FIELD_DATA);
}

static bool refuse_field(const struct call *call, struct text command, struct text name,
                         uint32_t allowed)
{
    struct buffer known = {0};
    for (enum call_field field = 0; field < FIELD_COUNT; field++)
        if (allowed & 1u << field)
            buffer_printf(&known, "%s%s", known.length ? ", " : "", field_names[field].bytes);
    error_set(call->error, ERROR_BAD_REQUEST, "%.*s has no field \"%.*s\"; it takes %.*s",
              TEXT_FORMAT(command), TEXT_FORMAT(name), TEXT_FORMAT(buffer_text(&known)));
    buffer_free(&known);
    return false;
}

bool call_check_fields(const struct call *call, struct text command, uint32_t allowed,
                       uint32_t required)
{
    allowed |= FIELD_BIT(REF);
    if (call->unknown.bytes)
        return refuse_field(call, command, call->unknown, allowed);
    for (enum call_field field = FIELD_CMD + 1; field < FIELD_COUNT; field++) {
        if (is_given(call, field) && !(allowed & 1u << field))
            return refuse_field(call, command, field_names[field], allowed);
        if (!is_given(call, field) && (required & 1u << field))
            return refuse(call, field, "is missing");
    }
    return true;
}

static bool decode(struct call *call, enum call_field field, struct text raw, struct text *out)
{
    return scan_decode_string(raw, &call->room, out) ||
           refuse(call, field, "has half of a surrogate pair, which is not UTF-8");
}

bool call_text(struct call *call, enum call_field field, struct text *out)
{
    if (!is_given(call, field))
        return true;
    if (call->fields[field].kind != SCAN_STRING)
        return refuse(call, field, "must be a string");
    return decode(call, field, call->fields[field].raw, out);
}

bool call_duration(struct call *call, enum call_field field, uint64_t *ms)
{
    struct text text = TEXT_ABSENT;
    if (!is_given(call, field))
        return true;
    return (call_text(call, field, &text) && units_parse_duration(text, ms) && *ms > 0) ||
           refuse(call, field, "must be 1ms to 365000d, with its unit, such as \"30s\"");
}

bool call_limit(struct call *call, size_t most, size_t *out)
{
    uint64_t limit;
    if (!is_given(call, FIELD_LIMIT))
        return true;
    if (!text_to_u64(call->fields[FIELD_LIMIT].raw, &limit) || limit == 0)
        return refuse(call, FIELD_LIMIT, "must be a whole number, 1 or more");
    *out = min_u64(limit, most);
    return true;
}

static bool read_flag(const struct call *call, enum call_field field, bool *out)
{
    if (!is_given(call, field))
        return true;
    *out = text_equals(call->fields[field].raw, TEXT("true"));
    return call->fields[field].kind == SCAN_BOOLEAN || refuse(call, field, "must be true or false");
}

static bool read_topics(struct call *call, struct text topics[SELECTORS_MAX], size_t *count)
{
    struct scan_value value = call->fields[FIELD_TOPIC];
    if (value.kind == SCAN_STRING)
        return decode(call, FIELD_TOPIC, value.raw, &topics[(*count)++]);
    const char *complaint = "must be a string, or an array of one or more strings";
    if (value.kind != SCAN_ARRAY)
        return refuse(call, FIELD_TOPIC, complaint);

    struct scanner scanner = scan_start(text_skip(value.raw, 1));
    do {
        if (!scan_value(&scanner, &value) || value.kind != SCAN_STRING)
            return refuse(call, FIELD_TOPIC, complaint);
        if (*count == SELECTORS_MAX)
            return refuse(call, FIELD_TOPIC, "lists more topics than limits.selectors allows");
        if (!decode(call, FIELD_TOPIC, value.raw, &topics[(*count)++]))
            return false;
    } while (scan_take(&scanner, ','));
    return true;
}

bool call_publication(struct call *call, struct publication *out, struct text topics[SELECTORS_MAX])
{
    struct scan_value data = call->fields[FIELD_DATA];
    *out = (struct publication){.topics = topics, .data = data.raw};
    return read_topics(call, topics, &out->topic_count) &&
           (data.kind != SCAN_STRING || decode(call, FIELD_DATA, data.raw, &out->data)) &&
           call_text(call, FIELD_EVENT, &out->event) && call_text(call, FIELD_KEY, &out->key) &&
           read_flag(call, FIELD_FINAL, &out->final) &&
           call_duration(call, FIELD_FINISH_AFTER, &out->finish_after_ms);
}
