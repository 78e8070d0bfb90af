/* Queries, cookies, origins and forwarded addresses. The input is a request as HTTP/2 would carry
 * it, with any bytes in its fields: "METHOD TARGET", then a "name:value" on each line. */
#include "tests/fuzz/example_config.h"
#include "tests/fuzz/fuzz.h"
#include "worker/api/router.h"

static bool read_request(struct text input, struct request *request)
{
    struct error error;
    if (!text_split(&input, ' ', &request->method) || !text_split(&input, '\n', &request->target))
        return false;
    struct text line, name;
    while (text_split(&input, '\n', &line))
        if (!text_split(&line, ':', &name) || !request_add_header(request, name, line, &error))
            return false;
    return true;
}

static void check_response(const struct response *response)
{
    require(response->status == 204 || (response->status >= 400 && response->status < 500));
    require(text_is_utf8((struct text){response->body, response->body_length}));
    for (size_t i = 0; i < response->header_count; i++) {
        struct text value = response->headers[i].value;
        require(!memchr(value.bytes, '\r', value.length) && !memchr(value.bytes, 0, value.length));
    }
}

/* No input holds a genuine token, so only what needs none may pass. */
static void check_route(const struct route *route, const struct route_source *source)
{
    if (route->kind == ROUTE_RESPOND)
        check_response(&route->response);
    if (route->kind == ROUTE_PUBLISH)
        require(example_config()->listeners[source->listener].open_publish);
    for (size_t i = 0;
         route->kind == ROUTE_SUBSCRIBE && i < route->subscribe_options.selector_count; i++) {
        require(!selector_error(route->subscribe_options.selectors[i]));
        require(text_starts_with(route->subscribe_options.selectors[i], TEXT("public/")));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct router *router;
    if (!router) {
        struct error error;
        router = router_new();
        require(router && router_configure(router, example_config(), &error));
    }
    struct request request = {0};
    if (!read_request(fuzz_text(data, size), &request))
        return 0;
    for (size_t listener = 0; listener < example_config()->listener_count; listener++) {
        const struct route_source source = {listener, false, example_config()->trusted_proxies->ip};
        struct route route;
        router_decide(router, &request, &source, 0, &route);
        check_route(&route, &source);
    }
    return 0;
}
