/* Parses a request line into fields, and converts fields to typed values. */
#include "admin/protocol/request.h"

#include "base/util/units.h"

#define SHOWN_NAME_BYTES 64
#define REF_SEARCH_BYTES 4096

static bool refuse_field(const struct admin_request *request, enum request_field field,
                         const char *message)
{
    return error_set(request->error, ERROR_BAD_REQUEST, "\"%s\" %s",
                     request_field_names[field].bytes, message);
}

/* Stores a member as the field of that name. Returns false if the field was already given. */
static bool store_member(struct admin_request *request, struct text raw_name,
                         struct json_value value)
{
    struct text name;
    if (!json_scan_decode_string(raw_name, &request->decode_space, &name))
        name = raw_name;
    for (enum request_field field = 0; field < FIELD_COUNT; field++) {
        if (!text_equals(name, request_field_names[field]))
            continue;
        if (request->fields[field].kind != JSON_KIND_ABSENT)
            return refuse_field(request, field, "is given twice");
        request->fields[field] = value;
        if (value.kind != JSON_KIND_NULL || field == FIELD_DATA)
            request->given |= 1u << field;
        return true;
    }
    if (!request->unknown_field.bytes)
        request->unknown_field = (struct text){name.bytes, min_u64(name.length, SHOWN_NAME_BYTES)};
    return true;
}

/* Parses the request's object. It continues after a duplicate field, because `ref` may come
 * later. */
static bool parse_members(struct json_scanner *scanner, struct admin_request *request,
                          bool *is_unique)
{
    if (!json_scan_expect(scanner, '{', "a request is an object, such as {\"cmd\":\"stats\"}"))
        return false;
    if (json_scan_take(scanner, '}'))
        return true;
    do {
        struct json_value name, value;
        if (!json_scan_name(scanner, &name) || !json_scan_value(scanner, &value))
            return false;
        if (!store_member(request, name.raw, value))
            *is_unique = false;
    } while (json_scan_take(scanner, ','));
    return json_scan_expect(scanner, '}', "expected a comma or a closing brace");
}

bool admin_request_parse(struct admin_request *request, struct text line, struct buffer *scratch,
                         struct error *error)
{
    buffer_clear(scratch);
    *request = (struct admin_request){.decode_space = buffer_reserve(scratch, line.length + 1),
                                      .error = error};
    if (!request->decode_space)
        return error_set(error, ERROR_UNAVAILABLE, "the broker is out of memory");

    /* Some tools begin a file with a byte-order mark. */
    struct text mark = TEXT("\xef\xbb\xbf");
    struct json_scanner scanner =
        json_scan_start(text_starts_with(line, mark) ? text_skip(line, mark.length) : line);
    bool is_unique = true;
    if (parse_members(&scanner, request, &is_unique)) {
        if (json_scan_is_at_end(&scanner))
            return is_unique;
        scanner.error = "more follows the object; send one request a line";
    }
    if (request->fields[FIELD_REF].kind == JSON_KIND_ABSENT)
        request->fields[FIELD_REF].raw = admin_request_ref_at_end(line);
    return error_set(error, ERROR_BAD_REQUEST, "bad JSON at byte %zu: %s",
                     (size_t)(scanner.at - line.bytes) + 1, scanner.error);
}

/* Scans members for as long as they are valid, and returns the value of `ref`. A value counts only
 * if a comma or a brace follows it, since it may otherwise have been cut short. */
static struct text find_ref(struct json_scanner *scanner, bool *is_closed)
{
    struct text ref = TEXT_ABSENT;
    struct json_value name, value;
    *is_closed = false;
    while (!*is_closed && json_scan_name(scanner, &name) && json_scan_value(scanner, &value)) {
        *is_closed = json_scan_take(scanner, '}');
        if (!*is_closed && !json_scan_take(scanner, ','))
            break;
        if (text_equals(name.raw, TEXT("\"ref\"")))
            ref = value.raw;
    }
    return ref;
}

struct text admin_request_ref_at_start(struct text piece)
{
    piece.length = min_u64(piece.length, REF_SEARCH_BYTES);
    struct json_scanner scanner = json_scan_start(piece);
    bool is_closed;
    return json_scan_take(&scanner, '{') ? find_ref(&scanner, &is_closed) : TEXT_ABSENT;
}

struct text admin_request_ref_at_end(struct text piece)
{
    piece = text_skip(piece, piece.length - min_u64(piece.length, REF_SEARCH_BYTES));
    struct text name = TEXT("\"ref\"");
    for (; piece.length > 0; piece = text_skip(piece, 1)) {
        if (!text_starts_with(piece, name))
            continue;
        /* Accept it only if its object ends the line. After a `ref` in a nested object, a second
         * closing brace would remain. */
        struct json_scanner scanner = json_scan_start(piece);
        bool is_closed;
        struct text ref = find_ref(&scanner, &is_closed);
        if (is_closed && json_scan_is_at_end(&scanner))
            return ref;
    }
    return TEXT_ABSENT;
}

static bool is_given(const struct admin_request *request, enum request_field field)
{
    return request->given & 1u << field;
}

static bool refuse_unknown_field(const struct admin_request *request, struct text command,
                                 struct text name, uint32_t allowed)
{
    struct buffer known = {0};
    for (enum request_field field = 0; field < FIELD_COUNT; field++)
        if (allowed & 1u << field)
            buffer_printf(&known, "%s%s", known.length ? ", " : "",
                          request_field_names[field].bytes);
    error_set(request->error, ERROR_BAD_REQUEST, "%.*s has no field \"%.*s\"; it takes %.*s",
              TEXT_FORMAT(command), TEXT_FORMAT(name), TEXT_FORMAT(buffer_text(&known)));
    buffer_free(&known);
    return false;
}

bool admin_request_check_fields(const struct admin_request *request,
                                const struct command_spec *spec)
{
    struct text command = text_from(spec->name);
    uint32_t allowed = FIELD_BIT(REF), required = 0;
    for (const struct field_spec *field = spec->fields; field->help; field++) {
        allowed |= 1u << field->field;
        required |= (uint32_t)field->is_required << field->field;
    }
    if (request->unknown_field.bytes)
        return refuse_unknown_field(request, command, request->unknown_field, allowed);
    uint32_t unexpected = request->given & ~(allowed | FIELD_BIT(CMD));
    uint32_t missing = required & ~request->given;
    if (!unexpected && !missing)
        return true;
    enum request_field first = __builtin_ctz(unexpected | missing);
    return is_given(request, first)
               ? refuse_unknown_field(request, command, request_field_names[first], allowed)
               : refuse_field(request, first, "is missing");
}

const struct command_spec *admin_request_command(struct admin_request *request, struct text name)
{
    struct text given = name;
    if (!admin_request_text(request, FIELD_CMD, &given))
        return NULL;
    if (!given.bytes) {
        refuse_field(request, FIELD_CMD, "is missing; a request looks like {\"cmd\":\"stats\"}");
        return NULL;
    }
    if (name.bytes && !text_equals(given, name)) {
        refuse_field(request, FIELD_CMD, "names another command than the path does");
        return NULL;
    }
    return command_spec_find(given, request->error);
}

static bool decode(struct admin_request *request, enum request_field field, struct text raw,
                   struct text *out)
{
    return json_scan_decode_string(raw, &request->decode_space, out) ||
           refuse_field(request, field, "has half of a surrogate pair, which is not UTF-8");
}

bool admin_request_text(struct admin_request *request, enum request_field field, struct text *out)
{
    if (!is_given(request, field))
        return true;
    if (request->fields[field].kind != JSON_KIND_STRING)
        return refuse_field(request, field, "must be a string");
    return decode(request, field, request->fields[field].raw, out);
}

bool admin_request_duration(struct admin_request *request, enum request_field field, uint64_t *ms)
{
    struct text text = TEXT_ABSENT;
    if (!is_given(request, field))
        return true;
    return (admin_request_text(request, field, &text) && units_parse_duration(text, ms) &&
            *ms > 0) ||
           refuse_field(request, field, "must be 1ms to 365000d, with its unit, such as \"30s\"");
}

bool admin_request_limit(struct admin_request *request, size_t max, size_t *out)
{
    uint64_t limit;
    if (!is_given(request, FIELD_LIMIT))
        return true;
    if (!text_to_u64(request->fields[FIELD_LIMIT].raw, &limit) || limit == 0)
        return refuse_field(request, FIELD_LIMIT, "must be a whole number, 1 or more");
    *out = min_u64(limit, max);
    return true;
}

bool admin_request_refuse_cursor(struct error *error)
{
    return error_set(error, ERROR_BAD_REQUEST,
                     "\"after\" must be the \"next\" of an earlier page of this listing");
}

bool admin_request_flag(const struct admin_request *request, enum request_field field, bool *out)
{
    if (!is_given(request, field))
        return true;
    *out = text_equals(request->fields[field].raw, TEXT("true"));
    return request->fields[field].kind == JSON_KIND_BOOLEAN ||
           refuse_field(request, field, "must be true or false");
}

bool admin_request_topics(struct admin_request *request, struct text topics[SELECTORS_MAX],
                          size_t *count)
{
    if (!is_given(request, FIELD_TOPIC))
        return true;
    struct json_value value = request->fields[FIELD_TOPIC];
    if (value.kind == JSON_KIND_STRING)
        return decode(request, FIELD_TOPIC, value.raw, &topics[(*count)++]);
    const char *message = "must be a string, or an array of one or more strings";
    if (value.kind != JSON_KIND_ARRAY)
        return refuse_field(request, FIELD_TOPIC, message);

    struct json_scanner scanner = json_scan_start(text_skip(value.raw, 1));
    do {
        if (!json_scan_value(&scanner, &value) || value.kind != JSON_KIND_STRING)
            return refuse_field(request, FIELD_TOPIC, message);
        if (*count == SELECTORS_MAX)
            return refuse_field(request, FIELD_TOPIC,
                                "lists more topics than limits.selectors allows");
        if (!decode(request, FIELD_TOPIC, value.raw, &topics[(*count)++]))
            return false;
    } while (json_scan_take(&scanner, ','));
    return true;
}

bool admin_request_publication(struct admin_request *request, struct publication *out,
                               struct text topics[SELECTORS_MAX])
{
    struct json_value data = request->fields[FIELD_DATA];
    *out = (struct publication){.topics = topics, .data = data.raw};
    if (data.raw.bytes)
        out->key = request->default_key;
    return admin_request_topics(request, topics, &out->topic_count) &&
           (data.kind != JSON_KIND_STRING || decode(request, FIELD_DATA, data.raw, &out->data)) &&
           admin_request_text(request, FIELD_EVENT, &out->event) &&
           admin_request_text(request, FIELD_KEY, &out->key) &&
           admin_request_flag(request, FIELD_FINAL, &out->final) &&
           admin_request_flag(request, FIELD_ABANDONED, &out->abandoned) &&
           admin_request_flag(request, FIELD_FIRST, &out->first) &&
           admin_request_duration(request, FIELD_TTL, &out->ttl_ms) &&
           admin_request_duration(request, FIELD_FINISH_AFTER, &out->finish_after_ms);
}
