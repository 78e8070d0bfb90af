/* Finds the parts of a request's head: the path, the query, headers, cookies and the bearer
 * token. */
#include "worker/http/request.h"

#include <inttypes.h>
#include <stdlib.h>

#define KEPT(name, field, repeats)                                           \
    {                                                                        \
        {name, sizeof(name) - 1}, offsetof(struct request, field), (repeats) \
    }

static const struct kept_header {
    struct text name;
    size_t offset;
    bool repeats; /* the field is a repeated_header, not a text */
} kept_headers[] = {
    KEPT("Authorization", authorization, false),
    KEPT("Origin", origin, false),
    KEPT("Last-Event-ID", last_event_ids, true),
    KEPT("Idempotency-Key", idempotency_key, false),
    KEPT("Access-Control-Request-Method", preflight_method, false),
    KEPT("Access-Control-Request-Headers", preflight_headers, false),
    KEPT("Cookie", cookies, true),
    KEPT("X-Forwarded-For", forwarded_for, true),
};

static bool keep(struct request *request, const struct kept_header *header, struct text value,
                 struct error *error)
{
    void *field = (char *)request + header->offset;
    if (header->repeats) {
        struct repeated_header *repeated = field;
        if (repeated->count == REQUEST_MAX_REPEATS)
            return error_set(error, ERROR_HEAD_TOO_LARGE,
                             "the %s header comes more than %d times; join its values",
                             header->name.bytes, REQUEST_MAX_REPEATS);
        repeated->values[repeated->count++] = value;
        return true;
    }
    struct text *single = field;
    if (single->bytes)
        return error_set(error, ERROR_BAD_REQUEST, "the %s header comes twice", header->name.bytes);
    *single = value.bytes ? value : TEXT("");
    return true;
}

bool request_add_header(struct request *request, struct text name, struct text value,
                        struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(kept_headers); i++) {
        const struct kept_header *header = &kept_headers[i];
        if (name.length == header->name.length && text_equals_folded(name, header->name))
            return keep(request, header, value, error);
    }
    return true;
}

#define MAX_TEXTS (5 + COUNT_OF(kept_headers) * REQUEST_MAX_REPEATS)

/* Returns how many texts the request has. */
static size_t list_texts(struct request *request, struct text *texts[MAX_TEXTS])
{
    size_t count = 0;
    texts[count++] = &request->method;
    texts[count++] = &request->target;
    texts[count++] = &request->path;
    texts[count++] = &request->query;
    texts[count++] = &request->header_lines;
    for (size_t i = 0; i < COUNT_OF(kept_headers); i++) {
        void *field = (char *)request + kept_headers[i].offset;
        struct repeated_header *repeated = field;
        if (!kept_headers[i].repeats)
            texts[count++] = field;
        for (size_t j = 0; kept_headers[i].repeats && j < repeated->count; j++)
            texts[count++] = &repeated->values[j];
    }
    return count;
}

#define ABSENT_LENGTH UINT32_MAX

struct packed_request {
    uint8_t cookies, forwarded_for, last_event_ids; /* how many values each has */
    uint32_t lengths[]; /* in the order of list_texts; the texts' bytes follow */
};

struct packed_request *request_pack(const struct request *request)
{
    struct request listed = *request;
    struct text *texts[MAX_TEXTS];
    size_t count = list_texts(&listed, texts);
    size_t size = sizeof(struct packed_request);
    for (size_t i = 0; i < count; i++)
        size += sizeof(uint32_t) + texts[i]->length;
    struct packed_request *packed = malloc(size);
    if (!packed)
        return NULL;
    packed->cookies = (uint8_t)request->cookies.count;
    packed->forwarded_for = (uint8_t)request->forwarded_for.count;
    packed->last_event_ids = (uint8_t)request->last_event_ids.count;
    char *to = (char *)&packed->lengths[count];
    for (size_t i = 0; i < count; i++) {
        packed->lengths[i] = texts[i]->bytes ? (uint32_t)texts[i]->length : ABSENT_LENGTH;
        to += text_copy(to, *texts[i]).length;
    }
    return packed;
}

void request_unpack(const struct packed_request *packed, struct request *out)
{
    *out = (struct request){.cookies.count = packed->cookies,
                            .forwarded_for.count = packed->forwarded_for,
                            .last_event_ids.count = packed->last_event_ids};
    struct text *texts[MAX_TEXTS];
    size_t count = list_texts(out, texts);
    const char *from = (const char *)&packed->lengths[count];
    for (size_t i = 0; i < count; from += texts[i++]->length)
        if (packed->lengths[i] != ABSENT_LENGTH)
            *texts[i] = (struct text){from, packed->lengths[i]};
}

/* A target may be a whole URL, which is how clients write it for a proxy. Returns its path, or an
 * absent text if the target is neither a URL nor a path. */
static struct text strip_authority(struct text path)
{
    if (text_starts_with(path, TEXT("/")) || text_equals(path, TEXT("*")))
        return path;
    struct text scheme;
    if (!text_split(&path, ':', &scheme) || !text_starts_with(path, TEXT("//")) ||
        !(text_equals_folded(scheme, TEXT("http")) || text_equals_folded(scheme, TEXT("https"))))
        return TEXT_ABSENT;
    const char *slash = memchr(path.bytes + 2, '/', path.length - 2);
    return slash ? (struct text){slash, path.length - (size_t)(slash - path.bytes)} : TEXT("/");
}

void request_set_target(struct request *request, struct text target)
{
    struct text path = TEXT_ABSENT;
    request->target = request->query = target;
    text_split(&request->query, '?', &path);
    request->path = strip_authority(path);
}

/* Consumes lines up to the next header with this name, and returns its value. */
static struct text take_header(struct text *lines, struct text name)
{
    for (struct text line, found; text_split(lines, '\n', &line);) {
        if (text_split(&line, ':', &found) && line.length > 0 && text_equals_folded(found, name))
            return text_trim((struct text){line.bytes, line.length - 1});
    }
    return TEXT_ABSENT;
}

struct text request_header(const struct request *request, struct text name)
{
    struct text lines = request->header_lines;
    return take_header(&lines, name);
}

struct header_list request_list(const struct request *request, struct text name)
{
    return (struct header_list){.name = name, .lines = request->header_lines};
}

bool header_list_next(struct header_list *list, struct text *element)
{
    for (struct text whole;;) {
        if (!list->elements.bytes)
            list->elements = take_header(&list->lines, list->name);
        if (!text_split(&list->elements, ',', &whole))
            return false;
        text_split(&whole, ';', element);
        *element = text_trim(*element);
        if (element->length > 0)
            return true;
    }
}

bool request_has_etag(const struct request *request, struct text etag)
{
    struct header_list tags = request_list(request, TEXT("If-None-Match"));
    for (struct text tag; header_list_next(&tags, &tag);)
        if (text_equals(text_starts_with(tag, TEXT("W/")) ? text_skip(tag, 2) : tag, etag))
            return true;
    return false;
}

bool request_refuse_size(struct error *error, bool line_is_over, uint64_t limit)
{
    return error_set(error, line_is_over ? ERROR_TARGET_TOO_LONG : ERROR_HEAD_TOO_LARGE,
                     "the request's %s is over %" PRIu64 " bytes (limits.header_bytes)",
                     line_is_over ? "line, with its URL," : "head", limit);
}

static bool is_token_byte(char byte)
{
    if ((byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '-')
        return true;
    return (byte >= '0' && byte <= '9') || (byte != '\0' && strchr("!#$%&'*+.^_`|~", byte));
}

bool request_is_token(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!is_token_byte(text.bytes[i]))
            return false;
    return text.length > 0;
}

static struct text unquote(struct text value)
{
    if (value.length >= 2 && value.bytes[0] == '"' && value.bytes[value.length - 1] == '"')
        return (struct text){value.bytes + 1, value.length - 2};
    return value;
}

size_t request_cookies(const struct request *request, struct text name, struct text *values,
                       size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < request->cookies.count; i++) {
        struct text rest = request->cookies.values[i];
        struct text pair;
        while (count < most && text_split(&rest, ';', &pair)) {
            struct text key;
            if (text_split(&pair, '=', &key) && pair.bytes && text_equals(text_trim(key), name))
                values[count++] = unquote(text_trim(pair));
        }
    }
    return count;
}

struct text request_bearer(const struct request *request)
{
    struct text rest = request->authorization;
    struct text scheme;
    if (!text_split(&rest, ' ', &scheme) || !rest.bytes ||
        !text_equals_folded(scheme, TEXT("Bearer")))
        return TEXT_ABSENT;
    return text_trim(rest);
}
