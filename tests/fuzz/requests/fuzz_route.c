/* Queries, cookies, origins and forwarded addresses. The input is a request as HTTP/2 would carry
 * it, with any bytes in its fields: "METHOD TARGET", then a "name:value" on each line. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/requests/example_route.h"
#include "worker/http/forwarded_for.h"

static bool read_request(struct text input, struct request *request)
{
    struct error error;
    if (!text_split(&input, ' ', &request->method) || !text_split(&input, '\n', &request->target))
        return false;
    request_set_target(request, request->target);
    struct text line, name;
    while (text_split(&input, '\n', &line))
        if (!text_split(&line, ':', &name) || !request_add_header(request, name, line, &error))
            return false;
    return true;
}

static void check_response(const struct response *response)
{
    require(response->status == 204 || (response->status >= 400 && response->status < 500));
    require(text_is_utf8(buffer_text(&response->body)));
    for (size_t i = 0; i < response->header_count; i++) {
        struct text value = response->headers[i].value;
        require(!memchr(value.bytes, '\r', value.length) && !memchr(value.bytes, 0, value.length));
    }
}

/* No input holds a genuine token, so only requests that need none may be accepted. */
static void check_route(const struct example_route *route, size_t listener)
{
    if (!route->accepted) {
        check_response(&route->response);
    } else if (route->handler == &events_publish_handler) {
        require(example_config()->listeners[listener].open_publish);
    } else if (route->handler == &events_subscribe_handler) {
        const struct subscribe_options *options = &route->subscriber.options;
        for (size_t i = 0; i < options->selector_count; i++) {
            require(!selector_error(options->selectors[i]));
            require(text_starts_with(options->selectors[i], TEXT("public/")));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct example_route route;
    static struct auth *auth;
    if (!auth) {
        struct error error;
        auth = auth_new();
        require(auth && auth_configure(auth, example_config(), &error));
    }
    struct request request = {0};
    if (!read_request(fuzz_text(data, size), &request))
        return 0;
    struct ip client;
    forwarded_for_find_client(example_config(), &example_config()->trusted_proxies->ip,
                              &request.forwarded_for, &client);
    for (size_t listener = 0; listener < example_config()->listener_count; listener++) {
        const struct events_check check = {.auth = auth, .request = &request, .listener = listener};
        example_route_check(check, &route);
        check_route(&route, listener);
        example_route_free(&route);
    }
    return 0;
}
