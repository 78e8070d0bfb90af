/* Fuzzes the parsing of one request line from the admin socket. The scanner must agree with jansson
 * on what is valid JSON and on how strings decode. The values that are passed on as written, `ref`
 * and `data`, must each be valid JSON on their own. */
#include "admin/streams/filter.h"
#include "tests/fuzz/fuzz.h"

#include <jansson.h>

static bool is_one_value(struct text text)
{
    struct json_scanner scanner = json_scan_start(text);
    struct json_value value;
    return json_scan_value(&scanner, &value) && json_scan_is_at_end(&scanner);
}

/* True if jansson rejected valid JSON that it cannot represent. */
static bool is_beyond_jansson(const json_error_t *json_error)
{
    return json_error_code(json_error) == json_error_numeric_overflow ||
           json_error_code(json_error) == json_error_null_byte_in_key ||
           strstr(json_error->text, "invalid Unicode");
}

static void compare_with_jansson(struct text input)
{
    json_error_t json_error;
    json_t *theirs =
        json_loadb(input.bytes, input.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &json_error);
    struct json_scanner scanner = json_scan_start(input);
    struct json_value ours;
    if (!json_scan_value(&scanner, &ours) || !json_scan_is_at_end(&scanner)) {
        /* jansson treats a NUL after a number or a literal as the end of that token. */
        require(!theirs || memchr(input.bytes, '\0', input.length) ||
                (scanner.error && strstr(scanner.error, "nested")));
    } else if (!theirs) {
        require(is_beyond_jansson(&json_error));
    } else if (ours.kind == JSON_KIND_STRING) {
        char *storage = malloc(ours.raw.length), *decode_space = storage;
        struct text decoded;
        require(storage && json_scan_decode_string(ours.raw, &decode_space, &decoded));
        require(text_equals(decoded,
                            (struct text){json_string_value(theirs), json_string_length(theirs)}));
        free(storage);
    }
    json_decref(theirs);
}

static void read_fields(struct admin_request *request, const struct command_spec *command)
{
    if (command->is_publishing) {
        struct text topics[SELECTORS_MAX];
        struct publication publication;
        if (!admin_request_publication(request, &publication, topics) || !publication.data.bytes)
            return;
        require(text_is_utf8(publication.data));
        require(request->fields[FIELD_DATA].kind == JSON_KIND_STRING ||
                is_one_value(publication.data));
        return;
    }
    struct filter filter;
    size_t limit = 1;
    uint64_t ms;
    filter_read(&filter, request);
    filter_free(&filter);
    admin_request_duration(request, FIELD_FOR, &ms);
    admin_request_limit(request, 10, &limit);
    require(limit >= 1 && limit <= 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text line = fuzz_text(data, size);
    compare_with_jansson(line);

    struct buffer scratch = {0};
    struct error error = {0};
    struct admin_request request;
    const struct command_spec *command = admin_request_parse(&request, line, &scratch, &error)
                                             ? admin_request_command(&request, TEXT_ABSENT)
                                             : NULL;
    require(command || error.code != ERROR_NONE);
    if (command && admin_request_check_fields(&request, command))
        read_fields(&request, command);
    require(request.decode_space <= scratch.bytes + line.length);

    struct text refs[] = {request.fields[FIELD_REF].raw, admin_request_ref_at_start(line),
                          admin_request_ref_at_end(line)};
    for (size_t i = 0; i < COUNT_OF(refs); i++)
        require(!refs[i].bytes || is_one_value(refs[i]));
    buffer_free(&scratch);
    return 0;
}
