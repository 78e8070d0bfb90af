/* Builds the URL that ssectl tail requests, from the command line or the local broker's
 * listeners. */
#include "admin/ssectl/commands/tail_url.h"

#include "admin/ssectl/client/request.h"

#include <ctype.h>
#include <stdio.h>

static bool is_url(const char *word)
{
    return strncasecmp(word, "http://", 7) == 0 || strncasecmp(word, "https://", 8) == 0;
}

/* Percent-encodes all but letters, digits and the characters in `kept`. */
static void append_encoded(struct buffer *out, struct text text, const char *kept)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        if (byte < 0x80 && (isalnum(byte) || (byte && strchr(kept, byte))))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}

static bool set_authority(struct http_endpoint *endpoint, struct text authority)
{
    struct text host = authority, port = endpoint->tls ? TEXT("443") : TEXT("80");
    const char *colon = memrchr(authority.bytes, ':', authority.length);
    if (colon && authority.bytes[authority.length - 1] != ']') {
        host.length = (size_t)(colon - authority.bytes);
        port = text_skip(authority, host.length + 1);
    }
    if (host.length > 2 && host.bytes[0] == '[' && host.bytes[host.length - 1] == ']')
        host = (struct text){host.bytes + 1, host.length - 2};
    uint64_t number;
    if (host.length == 0 || host.length >= sizeof endpoint->host || !text_is_printable(host) ||
        memchr(host.bytes, '@', host.length) || port.length > 5 || !text_to_u64(port, &number) ||
        number == 0 || number > UINT16_MAX)
        return false;
    (void)snprintf(endpoint->authority, sizeof endpoint->authority, "%.*s", TEXT_FORMAT(authority));
    (void)snprintf(endpoint->host, sizeof endpoint->host, "%.*s", TEXT_FORMAT(host));
    (void)snprintf(endpoint->port, sizeof endpoint->port, "%.*s", TEXT_FORMAT(port));
    return true;
}

static bool parse_url(struct http_endpoint *endpoint, const char *url)
{
    if (!is_url(url))
        return false;
    endpoint->tls = url[4] != ':';
    const char *authority = strstr(url, "//") + 2;
    const char *path = authority + strcspn(authority, "/?#");
    if (strcspn(path, "?#") <= 1)
        buffer_append_text(&endpoint->target, TEXT("/events"));
    const char *rest = endpoint->target.length > 0 && path[0] == '/' ? path + 1 : path;
    append_encoded(&endpoint->target, (struct text){rest, strcspn(rest, "#")},
                   "-._~!$&'()*+,;=:@/?%");
    return set_authority(endpoint, (struct text){authority, (size_t)(path - authority)});
}

static bool use_listener(struct http_endpoint *endpoint, const json_t *listener)
{
    struct text text = text_from(reply_string(listener, "address"));
    struct address address;
    struct ip ip;
    uint16_t port;
    if (address_parse(text, &address))
        return false;
    endpoint->tls = reply_is_true(listener, "tls");
    buffer_append_text(&endpoint->target, TEXT("/events"));
    if (!address_to_ip(&address, &ip, &port)) {
        endpoint->unix_socket = address;
        return set_authority(endpoint, TEXT("localhost"));
    }
    const char *loopback = text_starts_with(text, TEXT("0.0.0.0:")) ? "127.0.0.1"
                           : text_starts_with(text, TEXT("[::]:"))  ? "[::1]"
                                                                    : NULL;
    char authority[ADDRESS_TEXT_BYTES];
    (void)snprintf(authority, sizeof authority, "%s:%u", loopback ? loopback : "", port);
    return set_authority(endpoint, loopback ? text_from(authority) : text);
}

/* Prefers a listener without TLS, because a certificate seldom names the listener's IP address. One
 * that expects the PROXY protocol serves only proxies. */
static const json_t *choose_listener(const json_t *listeners)
{
    const json_t *first = NULL;
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *listener = json_array_get(listeners, i);
        if (reply_is_true(listener, "proxy_protocol"))
            continue;
        if (!reply_is_true(listener, "tls"))
            return listener;
        first = first ? first : listener;
    }
    return first;
}

/* Returns the reply to a command without fields, or NULL if the broker does not answer. */
static json_t *call(const struct command_line *command_line, const char *command,
                    struct error *error)
{
    struct admin_socket admin;
    struct text line;
    json_t *reply = NULL;
    if (admin_socket_open(&admin, command_line)) {
        request_begin(&admin.output, command);
        request_end(&admin.output);
        reply = admin_socket_receive(&admin, &line) ? reply_parse(line) : NULL;
    }
    *error = admin.error;
    admin_socket_close(&admin);
    return reply;
}

static bool has_listener(const json_t *listeners, const struct http_endpoint *endpoint)
{
    bool is_found = false;
    for (size_t i = 0; !is_found && i < json_array_size(listeners); i++) {
        struct http_endpoint other = {0};
        is_found = use_listener(&other, json_array_get(listeners, i)) &&
                   strcmp(other.authority, endpoint->authority) == 0 &&
                   memcmp(&other.unix_socket.storage, &endpoint->unix_socket.storage,
                          sizeof other.unix_socket.storage) == 0;
        buffer_free(&other.target);
    }
    return is_found;
}

json_t *tail_url_fetch_pass(const struct command_line *command_line,
                            const struct http_endpoint *endpoint, struct error *error)
{
    json_t *stats = call(command_line, "stats", error);
    if (!stats)
        return NULL;
    bool is_ours = has_listener(json_object_get(stats, "listeners"), endpoint);
    json_decref(stats);
    if (is_ours)
        return call(command_line, "pass", error);
    error_set(error, ERROR_UNAVAILABLE, "the broker no longer listens there");
    return NULL;
}

static enum status ask_broker(struct http_endpoint *endpoint,
                              const struct command_line *command_line)
{
    struct error ignored;
    json_t *pass = call(command_line, "pass", &ignored);
    buffer_append_text(&endpoint->target, text_from(reply_string(pass, "base_path")));
    json_decref(pass);

    struct admin_socket admin;
    json_t *stats = NULL;
    enum status status;
    if (admin_socket_open(&admin, command_line)) {
        request_begin(&admin.output, "stats");
        request_end(&admin.output);
        status = request_await_reply(&admin, false, &stats);
    } else {
        status = admin_socket_print_error(&admin);
    }
    admin_socket_close(&admin);
    if (status == STATUS_DONE &&
        !use_listener(endpoint, choose_listener(json_object_get(stats, "listeners"))))
        status = usage_error(command_line,
                             "the broker names no listener for direct clients; give a URL");
    json_decref(stats);
    return status;
}

static void add_parameter(struct buffer *target, const char *name, const char *value)
{
    if (!value)
        return;
    struct text so_far = buffer_text(target);
    buffer_printf(target, "%c%s=", memchr(so_far.bytes, '?', so_far.length) ? '&' : '?', name);
    append_encoded(target, text_from(value), "-._~/*:");
}

/* Returns the value of --url, or else the first operand if it looks like a URL, or else NULL. */
static const char *find_url(const struct command_line *command_line)
{
    const char *url = argument_value(command_line, "url");
    for (size_t i = 0; !url && i < command_line->argument_count; i++) {
        const struct argument *argument = &command_line->arguments[i];
        if (argument->is_operand)
            return is_url(argument->value) ? argument->value : NULL;
    }
    return url;
}

bool tail_url_is_local(const struct command_line *command_line)
{
    return !find_url(command_line);
}

enum status tail_url_resolve(struct http_endpoint *endpoint,
                             const struct command_line *command_line)
{
    const char *url = find_url(command_line), *topic;
    bool has_topic = url && strstr(url, "topic=");
    for (size_t at = 0; (topic = argument_next(command_line, "topic", &at));)
        has_topic |= topic != url;
    if (!has_topic)
        return usage_error(command_line, "name a topic to follow, or '*' for all%s",
                           url ? "; a topic that is a URL needs --topic" : "");
    if (url && !parse_url(endpoint, url))
        return usage_error(command_line, "the URL must be like http://HOST:PORT or "
                                         "https://HOST/events?topic=news");
    enum status status = url ? STATUS_DONE : ask_broker(endpoint, command_line);

    for (size_t at = 0; (topic = argument_next(command_line, "topic", &at));)
        add_parameter(&endpoint->target, "topic", topic != url ? topic : NULL);
    add_parameter(&endpoint->target, "replay", argument_value(command_line, "replay"));
    add_parameter(&endpoint->target, "envelope",
                  argument_value(command_line, "envelope") ? "json" : NULL);
    return status;
}

bool tail_url_use_as_base_path(struct http_endpoint *endpoint,
                               const struct command_line *command_line)
{
    const struct text events = TEXT("/events");
    struct text query = buffer_text(&endpoint->target), path;
    if (!argument_value(command_line, "url") || !text_split(&query, '?', &path) ||
        text_equals(text_skip(path, path.length - min_u64(path.length, events.length)), events))
        return false;
    path.length -= path.length > 0 && path.bytes[path.length - 1] == '/';
    struct buffer target = {0};
    buffer_printf(&target, "%.*s/events?%.*s", TEXT_FORMAT(path), TEXT_FORMAT(query));
    if (target.failed) {
        buffer_free(&target);
        return false;
    }
    buffer_free(&endpoint->target);
    endpoint->target = target;
    return true;
}
