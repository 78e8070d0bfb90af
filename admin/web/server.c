/* libevent's evhttp does the protocol. The page's data comes from the admin socket's own commands.
 */
#include "admin/web/server.h"

#include "admin/commands/table.h"
#include "admin/context.h"
#include "admin/web/assets.h"
#include "admin/web/metrics.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>

#define MAX_CONNECTIONS 64
#define MAX_HEAD_BYTES 16384
#define IDLE_SECONDS 30
#define TIDY_SECONDS 1
#define STATUS_FORBIDDEN 403

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define JSON "application/json"

static const struct resource {
    const char *path, *type;
    const char *content; /* a fixed one; or */
    const char *call;    /* the reply to this; or, with neither, the metrics */
} resources[] = {
    {"/metrics", .type = "text/plain; version=0.0.4; charset=utf-8"},
    {"/", "text/html; charset=utf-8", .content = asset_html},
    {"/status.css", "text/css; charset=utf-8", .content = asset_css},
    {"/status.js", "text/javascript; charset=utf-8", .content = asset_js},
    {"/icon.svg", "image/svg+xml", .content = asset_icon},
    {"/glossary.json", JSON, .content = asset_glossary},
    {"/stats.json", JSON, .call = "{\"cmd\":\"stats\"}"},
    {"/health.json", JSON, .call = "{\"cmd\":\"health\"}"},
    {"/stuck.json", JSON, .call = "{\"cmd\":\"stuck\",\"limit\":50}"},
    {"/leaked.json", JSON, .call = "{\"cmd\":\"leaked\",\"limit\":50}"},
    {"/repaired.json", JSON, .call = "{\"cmd\":\"ended\",\"reason\":\"leaked\",\"limit\":10}"},
};

static const char *const safety_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct http {
    struct admin *admin;
    struct evhttp *server;
    struct evconnlistener *listener; /* the server's */
    struct event *tidy_timer;
    bool is_accepting, is_loopback;
    struct list exchanges;
    /* evhttp 2.1 has no limit on connections, so we keep a reference to each; oldest first. */
    struct bufferevent *connections[MAX_CONNECTIONS];
    size_t connection_count;
};

/* A request whose job is running. evhttp keeps it until it is answered, even if the client goes. */
struct exchange {
    struct list node;
    struct evhttp_request *request;
    const struct resource *resource;
    struct job *job;
};

/* Sends what is in the request's output buffer, and then `text`. */
static void respond(struct evhttp_request *request, int status, const char *type, struct text text)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    int failure = evbuffer_add(body, text.bytes, text.length);
    failure |= evhttp_add_header(headers, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(safety_headers); i++)
        failure |= evhttp_add_header(headers, safety_headers[i][0], safety_headers[i][1]);
    /* evhttp would send the body of an answer to HEAD. */
    if (failure || evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_send_reply(request, failure ? HTTP_SERVUNAVAIL : status, NULL, NULL);
}

static void refuse(struct evhttp_request *request, int status, const char *message)
{
    respond(request, status, PLAIN_TEXT, text_from(message));
}

static void exchange_free(struct exchange *exchange)
{
    list_remove(&exchange->node);
    job_free(exchange->job);
    free(exchange);
}

static void on_job_finished(void *owner, struct job *job)
{
    struct exchange *exchange = owner;
    struct evbuffer *body = evhttp_request_get_output_buffer(exchange->request);
    if (exchange->resource->call) {
        buffer_append_text(&job->answer, TEXT("}\n"));
        job->answer.failed |= evbuffer_add_printf(body, "{\"ok\":true") < 0;
    }
    if (job->answer.failed)
        refuse(exchange->request, HTTP_SERVUNAVAIL, "The broker is out of memory.\n");
    else
        respond(exchange->request, HTTP_OK, exchange->resource->type, buffer_text(&job->answer));
    exchange_free(exchange);
}

static struct job *job_for(struct admin *admin, const struct resource *resource)
{
    struct error error;
    if (!resource->call)
        return census_take(admin, metrics_write, &error);
    struct buffer scratch = {0};
    struct call call;
    const struct command *command = call_parse(&call, text_from(resource->call), &scratch, &error)
                                        ? command_find(&call, false)
                                        : NULL;
    struct job *job = command ? command->ask(admin, &call) : NULL;
    buffer_free(&scratch);
    return job;
}

static void begin_exchange(struct http *http, struct evhttp_request *request,
                           const struct resource *resource)
{
    struct exchange *exchange = malloc(sizeof *exchange);
    struct job *job = exchange ? job_for(http->admin, resource) : NULL;
    if (!job) {
        free(exchange);
        refuse(request, HTTP_SERVUNAVAIL, "The broker is out of memory.\n");
        return;
    }
    *exchange = (struct exchange){.request = request, .resource = resource, .job = job};
    list_append(&http->exchanges, &exchange->node);
    job_start(job, on_job_finished, exchange);
}

/* A web page can point a name of its own at this address, and then read us as its own origin. It
 * cannot do that with an address, or with localhost. The port may be a tunnel's. */
static bool is_own_host(const struct http *http, const char *header)
{
    struct text rest = text_from(header), host = rest;
    bool is_bracketed = text_starts_with(rest, TEXT("["));
    rest = text_skip(rest, is_bracketed);
    text_split(&rest, is_bracketed ? ']' : ':', &host);
    struct ip ip;
    return text_equals_folded(host, TEXT("localhost")) ||
           (ip_parse(host, &ip) && (!http->is_loopback || ip_is_loopback(&ip)));
}

static const struct resource *resource_at(const char *path)
{
    for (size_t i = 0; path && i < COUNT_OF(resources); i++)
        if (strcmp(path, resources[i].path) == 0)
            return &resources[i];
    return NULL;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http *http = context;
    const struct resource *resource =
        resource_at(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)));
    const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");
    /* Prometheus on another machine asks by name, and the metrics name no topic or subject. */
    bool takes_any_host = !http->is_loopback && resource && !resource->content && !resource->call;
    if (host && !takes_any_host && !is_own_host(http, host)) {
        refuse(request, STATUS_FORBIDDEN,
               "Foreign Host header. Reach this page by its address, or as localhost.\n");
    } else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", "GET, HEAD");
        refuse(request, HTTP_BADMETHOD, "This address is read-only. Use ssectl to act.\n");
    } else if (!resource) {
        refuse(request, HTTP_NOTFOUND, "Not found. The status page is /, the metrics /metrics.\n");
    } else if (resource->content) {
        respond(request, HTTP_OK, resource->type, text_from(resource->content));
    } else {
        begin_exchange(http, request, resource);
    }
}

/* When evhttp has finished with a connection, its callbacks are gone. */
static bool is_closed(struct bufferevent *connection)
{
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(connection, NULL, NULL, &on_event, NULL);
    return !on_event;
}

/* Lets go of those that are closed, and hangs up on the oldest until only `most` are left. */
static void trim_connections(struct http *http, size_t most)
{
    size_t open = 0, kept = 0;
    for (size_t i = 0; i < http->connection_count; i++)
        open += !is_closed(http->connections[i]);
    for (size_t i = 0; i < http->connection_count; i++) {
        struct bufferevent *connection = http->connections[i];
        if (!is_closed(connection) && open <= most) {
            http->connections[kept++] = connection;
            continue;
        }
        if (!is_closed(connection)) {
            shutdown(bufferevent_getfd(connection), SHUT_RDWR);
            open--;
        }
        bufferevent_decref(connection);
    }
    http->connection_count = kept;
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
    struct http *http = context;
    trim_connections(http, MAX_CONNECTIONS - 1);
    struct bufferevent *connection = bufferevent_socket_new(base, -1, 0);
    if (connection) {
        bufferevent_setwatermark(connection, EV_READ, 0, (size_t)2 * MAX_HEAD_BYTES);
        bufferevent_incref(connection);
        http->connections[http->connection_count++] = connection;
    }
    return connection;
}

/* Out of descriptors, the listener would spin. The timer turns it on again. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
}

static void on_tidy(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct http *http = context;
    trim_connections(http, MAX_CONNECTIONS);
    http_accept(http, http->is_accepting);
}

static bool set_up_server(struct http *http, int fd)
{
    struct event_base *base = http->admin->base;
    http->server = evhttp_new(base);
    http->tidy_timer = event_new(base, -1, EV_PERSIST, on_tidy, http);
    if (!http->server || !http->tidy_timer ||
        evtimer_add(http->tidy_timer, &(struct timeval){.tv_sec = TIDY_SECONDS}) != 0)
        return false;
    http->listener =
        evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_DISABLED, 0, fd);
    if (!http->listener)
        return false;
    if (!evhttp_bind_listener(http->server, http->listener)) {
        evconnlistener_free(http->listener);
        return false;
    }
    evconnlistener_set_error_cb(http->listener, on_accept_error);
    evhttp_set_bevcb(http->server, on_connection, http);
    evhttp_set_gencb(http->server, on_request, http);
    evhttp_set_allowed_methods(http->server, UINT16_MAX);
    evhttp_set_max_headers_size(http->server, MAX_HEAD_BYTES);
    evhttp_set_max_body_size(http->server, MAX_HEAD_BYTES);
    evhttp_set_timeout(http->server, IDLE_SECONDS);
    return true;
}

static bool is_loopback(const struct address *address)
{
    struct ip ip;
    uint16_t port;
    return !address_to_ip(address, &ip, &port) || ip_is_loopback(&ip);
}

struct http *http_new(struct admin *admin, int fd)
{
    struct http *http = calloc(1, sizeof *http);
    if (!http)
        return NULL;
    http->admin = admin;
    http->is_loopback = is_loopback(&admin->config->admin.http);
    list_init(&http->exchanges);
    if (!set_up_server(http, fd)) {
        http_free(http);
        return NULL;
    }
    char address[ADDRESS_TEXT_BYTES];
    address_format(&admin->config->admin.http, address);
    if (!http->is_loopback)
        logging_warning("admin.http is bound to %s, beyond loopback: it asks for no password, and "
                        "shows subjects, topics and clients' addresses to whoever can reach it",
                        address);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    for (struct list *node; (node = list_take(&http->exchanges));) {
        struct exchange *exchange = container_of(node, struct exchange, node);
        refuse(exchange->request, HTTP_SERVUNAVAIL, "The broker is stopping.\n");
        exchange_free(exchange);
    }
    if (http->server)
        evhttp_free(http->server);
    trim_connections(http, 0);
    if (http->tidy_timer)
        event_free(http->tidy_timer);
    free(http);
}

void http_accept(struct http *http, bool is_accepting)
{
    if (!http)
        return;
    http->is_accepting = is_accepting;
    if (is_accepting)
        evconnlistener_enable(http->listener);
    else
        evconnlistener_disable(http->listener);
}
