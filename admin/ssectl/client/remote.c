/* Posts to /api/batch with libcurl. The connection is kept between batches. Redirects are not
 * followed, so the token goes only to the address that the user gave. */
#include "admin/ssectl/client/remote.h"

#include "admin/ssectl/client/credentials.h"
#include "admin/ssectl/output/reply.h"

#include <curl/curl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_RESPONSE_BYTES (256u << 20)

struct remote {
    const struct command_line *command_line;
    const char *name;
    CURL *curl;
    struct text unsent;
    struct buffer response;
    char cause[CURL_ERROR_SIZE];
};

/* libcurl cannot rewind a body that it gets from this function. It therefore never sends a batch a
 * second time after losing a connection, which could publish an event twice. */
static size_t read_request(char *to, size_t size, size_t count, void *context)
{
    struct remote *remote = context;
    size_t length = min_u64(size * count, remote->unsent.length);
    memcpy(to, remote->unsent.bytes, length);
    remote->unsent = text_skip(remote->unsent, length);
    return length;
}

static size_t write_response(const char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *response = context;
    buffer_append(response, bytes, size * count);
    return response->failed || response->length > MAX_RESPONSE_BYTES ? 0 : size * count;
}

static bool set_options(struct remote *remote, const char *url)
{
    CURL *curl = remote->curl;
    const char *ca_file = argument_value(remote->command_line, "ca-file");
    long timeout_ms = (long)min_u64(remote->command_line->timeout_ms, INT_MAX);
    if (ca_file && (curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file) ||
                    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL)))
        return false;
    return !(curl_easy_setopt(curl, CURLOPT_URL, url) || curl_easy_setopt(curl, CURLOPT_POST, 1L) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms) ||
             curl_easy_setopt(curl, CURLOPT_USERAGENT, "ssectl/" SSE_BROKER_VERSION) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, remote->cause) ||
             curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_request) ||
             curl_easy_setopt(curl, CURLOPT_READDATA, remote) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write_response) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, &remote->response));
}

bool remote_url_is_valid(const char *url)
{
    CURLU *parsed = curl_url();
    bool is_valid = (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
                    !strpbrk(url, "@?#") && parsed &&
                    curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return is_valid;
}

struct remote *remote_open(const struct command_line *command_line, struct error *error)
{
    struct text base = text_from(argument_value(command_line, "url"));
    base.length -= base.bytes[base.length - 1] == '/';
    struct buffer url = {0};
    buffer_append_text(&url, base);
    buffer_append(&url, "/api/batch", sizeof "/api/batch");
    struct remote *remote = calloc(1, sizeof *remote);
    if (remote)
        *remote = (struct remote){command_line, base.bytes, .curl = curl_easy_init()};
    if (!remote || !remote->curl || url.failed || !set_options(remote, url.bytes)) {
        error_set(error, ERROR_UNAVAILABLE, "cannot set up libcurl");
        remote_close(remote);
        remote = NULL;
    }
    buffer_free(&url);
    return remote;
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    curl_easy_cleanup(remote->curl);
    buffer_free(&remote->response);
    free(remote);
}

static CURLcode post(struct remote *remote, struct text requests, char *authorization)
{
    /* libcurl only reads this list, and only during the transfer. */
    static char content_type[] = "Content-Type: application/x-ndjson";
    struct curl_slist second = {authorization, NULL};
    struct curl_slist headers = {content_type, authorization[0] ? &second : NULL};
    remote->unsent = requests;
    remote->cause[0] = '\0';
    buffer_clear(&remote->response);
    CURLcode result = curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER, &headers);
    if (!result)
        result = curl_easy_setopt(remote->curl, CURLOPT_POSTFIELDSIZE_LARGE,
                                  (curl_off_t)requests.length);
    if (!result)
        result = curl_easy_perform(remote->curl);
    (void)curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER, NULL);
    return result;
}

static size_t count_lines(struct text lines)
{
    size_t count = 0;
    for (struct text line; text_split(&lines, '\n', &line);)
        count += lines.bytes != NULL;
    return count;
}

static bool take_replies(struct remote *remote, size_t count, struct line_reader *replies,
                         struct error *error)
{
    long status = 0;
    (void)curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);
    struct text body = buffer_text(&remote->response);
    if (status == 200 && count_lines(body) == count) {
        line_reader_append(replies, body);
        return true;
    }
    json_t *refusal = count_lines(body) == 1 ? reply_parse(body) : NULL;
    bool is_refusal = json_is_false(json_object_get(refusal, "ok"));
    json_decref(refusal);
    for (size_t i = 0; is_refusal && i < count; i++)
        line_reader_append(replies, body);
    return is_refusal || error_set(error, ERROR_UNAVAILABLE,
                                   "%s answered %ld, and not like a broker's HTTP API; check --url",
                                   remote->name, status);
}

bool remote_exchange(struct remote *remote, struct text requests, struct line_reader *replies,
                     struct error *error)
{
    struct buffer authorization = {0};
    if (!credentials_append_header(&authorization, remote->command_line, error))
        return false;
    buffer_append(&authorization, "", 1);
    CURLcode result =
        authorization.failed ? CURLE_OUT_OF_MEMORY : post(remote, requests, authorization.bytes);
    buffer_free(&authorization);
    if (result == CURLE_OK)
        return take_replies(remote, count_lines(requests), replies, error);
    return error_set(error, ERROR_UNAVAILABLE, "cannot reach the broker at %s: %s", remote->name,
                     result == CURLE_SEND_FAIL_REWIND ? "it closed the connection"
                     : remote->cause[0]               ? remote->cause
                                                      : curl_easy_strerror(result));
}
