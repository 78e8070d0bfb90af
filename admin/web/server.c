/* Serves admin.http with libevent's evhttp. The `resources` table lists the paths. The status
 * page's data comes from running the same commands that the admin socket offers. */
#include "admin/web/server.h"

#include "admin/context.h"
#include "admin/socket/client_limits.h"
#include "admin/web/assets.h"
#include "admin/web/metrics.h"
#include "admin/web/query.h"
#include "base/os/degradation.h"
#include "base/os/loop.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>

#define MAX_CONNECTIONS CLIENT_LIMIT_HTTP
#define ACCEPTS_PER_TURN 8
#define MAX_HEADER_BYTES 16384
#define IDLE_SECONDS 30
/* How long an upgrade waits for the request of a client that has just connected. */
#define REQUEST_GRACE_MS 100
#define CLEANUP_SECONDS 1
#define STATUS_FORBIDDEN 403

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define METRICS_TEXT "text/plain; version=0.0.4; charset=utf-8"
#define JSON "application/json"

static const char *probe_health(const struct admin *admin)
{
    return admin->is_draining ? readiness_problem(READINESS_STOPPING) : NULL;
}

static const char *probe_readiness(const struct admin *admin)
{
    return readiness_problem(admin->master.readiness(admin->master.context));
}

/* The paths besides the files of the status page. Do not add a command whose reply holds event
 * data: whoever reaches admin.http can read these. */
static const struct resource {
    const char *path;
    enum {
        PROBE,
        METRICS,
        GLOSSARY,
        COMMAND
    } kind;
    const char *command;
    const char *(*probe)(const struct admin *admin); /* returns what is wrong, or NULL */
} resources[] = {
    {"/healthz", PROBE, .probe = probe_health},
    {"/readyz", PROBE, .probe = probe_readiness},
    {"/metrics", .kind = METRICS},
    {"/glossary.json", .kind = GLOSSARY},
    {"/stats.json", COMMAND, .command = "stats"},
    {"/health.json", COMMAND, .command = "health"},
    {"/streams.json", COMMAND, .command = "streams"},
    {"/stuck.json", COMMAND, .command = "stuck"},
    {"/leaked.json", COMMAND, .command = "leaked"},
    {"/ended.json", COMMAND, .command = "ended"},
    {"/topics.json", COMMAND, .command = "topics"},
    {"/publishers.json", COMMAND, .command = "publishers"},
    {"/refused.json", COMMAND, .command = "refused"},
};

static const char *const security_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct web_server {
    struct admin *admin;
    struct evhttp *evhttp;
    struct evconnlistener *listener; /* owned by `evhttp` */
    struct event *cleanup_timer, *next_turn;
    unsigned accepted; /* since accepting last paused */
    uint64_t last_accepted_ms;
    bool is_accepting, is_loopback;
    struct list pending_requests;
    size_t pending_count;
    /* evhttp 2.1 cannot limit its connections, so we hold a reference to each and enforce the limit
     * ourselves. The oldest comes first. */
    struct bufferevent *connections[MAX_CONNECTIONS];
    size_t connection_count;
};

/* A request whose job is running. evhttp keeps the request until it is answered, even if the client
 * disconnects. */
struct pending_request {
    struct list node;
    struct web_server *server;
    struct evhttp_request *request;
    const struct resource *resource;
    struct sliced_job *job;
};

/* Sends a response whose body is the content of the request's output buffer followed by `text`. */
static void respond(struct evhttp_request *request, int status, const char *type, struct text text)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    int failed = evbuffer_add(body, text.bytes, text.length);
    failed |= evhttp_add_header(headers, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(security_headers); i++)
        failed |= evhttp_add_header(headers, security_headers[i][0], security_headers[i][1]);
    /* evhttp would send the body even in a response to HEAD, so remove it. */
    if (failed || evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_send_reply(request, failed ? HTTP_SERVUNAVAIL : status, NULL, NULL);
}

static void respond_error(struct evhttp_request *request, int status, const char *message)
{
    respond(request, status, PLAIN_TEXT, text_from(message));
}

/* Sends a JSON body, and frees it. */
static void respond_json(struct evhttp_request *request, int status, struct buffer *body)
{
    if (body->failed)
        respond_error(request, HTTP_SERVUNAVAIL, "The broker is out of memory.\n");
    else
        respond(request, status, JSON, buffer_text(body));
    buffer_free(body);
}

static void respond_failure(struct evhttp_request *request, const struct error *error)
{
    struct buffer body = {0};
    buffer_append_text(&body, TEXT("{\"ok\":false,\"error\":"));
    error_append_json(&body, error);
    buffer_append_text(&body, TEXT("}\n"));
    respond_json(request, error_code_status(error->code), &body);
}

static void respond_unavailable(struct evhttp_request *request, const char *problem)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "%s", problem);
    respond_failure(request, &error);
}

static void respond_to_probe(struct evhttp_request *request, const char *problem)
{
    if (problem)
        respond_unavailable(request, problem);
    else
        respond(request, HTTP_OK, JSON, TEXT("{\"ok\":true}\n"));
}

static void respond_with_glossary(struct evhttp_request *request)
{
    struct buffer body = {0};
    assets_write_glossary(&body);
    respond_json(request, HTTP_OK, &body);
}

static void pending_request_free(struct pending_request *pending)
{
    list_remove(&pending->node);
    pending->server->pending_count--;
    job_free(pending->job);
    free(pending);
}

static void on_job_finished(void *owner, struct sliced_job *job)
{
    struct pending_request *pending = owner;
    struct evbuffer *body = evhttp_request_get_output_buffer(pending->request);
    bool is_command = pending->resource->kind == COMMAND;
    if (is_command && !job->error) {
        buffer_append_text(&job->answer, TEXT("}\n"));
        job->answer.failed = job->answer.failed || evbuffer_add_printf(body, "{\"ok\":true") < 0;
    }
    if (job->answer.failed)
        respond_unavailable(pending->request, "the broker is out of memory");
    else if (job->error)
        respond_failure(pending->request, job->error);
    else
        respond(pending->request, HTTP_OK, is_command ? JSON : METRICS_TEXT,
                buffer_text(&job->answer));
    pending_request_free(pending);
}

static struct sliced_job *create_job_for(struct admin *admin, struct evhttp_request *request,
                                         const struct resource *resource, struct error *error)
{
    if (resource->kind == METRICS)
        return stats_snapshot_job_new(admin, metrics_write, error);
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    return web_query_create_job(admin, resource->command, query, error);
}

static void start_job_for_request(struct web_server *server, struct evhttp_request *request,
                                  const struct resource *resource)
{
    /* A request outlives a client that disconnects, so the limit on connections is not enough. */
    if (server->pending_count >= MAX_CONNECTIONS) {
        respond_unavailable(request, "too many requests are running");
        return;
    }
    struct error error = {ERROR_UNAVAILABLE, "the broker is out of memory"};
    struct pending_request *pending = malloc(sizeof *pending);
    struct sliced_job *job =
        pending ? create_job_for(server->admin, request, resource, &error) : NULL;
    if (!job) {
        free(pending);
        respond_failure(request, &error);
        return;
    }
    *pending = (struct pending_request){
        .server = server, .request = request, .resource = resource, .job = job};
    server->pending_count++;
    list_append(&server->pending_requests, &pending->node);
    job_start(job, on_job_finished, pending);
}

/* Guards against DNS rebinding. A hostile web page can point its own host name at this address and
 * then read our responses as its own origin. That is impossible with an IP address or with
 * localhost, so only those are accepted in Host. The port is ignored, because it may be that of a
 * tunnel. */
static bool is_own_host(const struct web_server *server, const char *header)
{
    struct text rest = text_from(header), host = rest;
    bool is_bracketed = text_starts_with(rest, TEXT("["));
    rest = text_skip(rest, is_bracketed);
    text_split(&rest, is_bracketed ? ']' : ':', &host);
    struct ip ip;
    return text_equals_folded(host, TEXT("localhost")) ||
           (ip_parse(host, &ip) && (!server->is_loopback || ip_is_loopback(&ip)));
}

/* True if a browser says that a page of another origin made the request. That page could not read
 * the reply, but could keep the master busy, or learn from the time that a search takes. */
static bool is_from_other_origin(const struct evkeyvalq *headers)
{
    const char *site = evhttp_find_header(headers, "Sec-Fetch-Site");
    return site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
}

static const struct resource *find_resource(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (strcmp(path, resources[i].path) == 0)
            return &resources[i];
    return NULL;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct web_server *server = context;
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    const char *host = evhttp_find_header(headers, "Host");
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const struct resource *resource = path ? find_resource(path) : NULL;
    const struct asset *asset = path ? asset_find(path) : NULL;
    /* Prometheus on another machine uses a host name. That is safe to allow for the metrics and the
     * probes, because they contain no topic or subject. */
    bool takes_any_host =
        !server->is_loopback && resource && (resource->kind == METRICS || resource->kind == PROBE);
    if (host && !takes_any_host && !is_own_host(server, host)) {
        respond_error(request, STATUS_FORBIDDEN,
                      "Foreign Host header. Reach this page by its address, or as localhost.\n");
    } else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", "GET, HEAD");
        respond_error(request, HTTP_BADMETHOD, "This address is read-only. Use ssectl to act.\n");
    } else if (asset) {
        respond(request, HTTP_OK, asset->type, text_from(asset->content));
    } else if (!resource) {
        respond_error(request, HTTP_NOTFOUND,
                      "Not found. The status page is /, the metrics /metrics.\n");
    } else if (resource->kind == PROBE) {
        respond_to_probe(request, resource->probe(server->admin));
    } else if (resource->kind == GLOSSARY) {
        respond_with_glossary(request);
    } else if (resource->kind == COMMAND && is_from_other_origin(headers)) {
        respond_error(request, STATUS_FORBIDDEN, "Only the status page may ask for this.\n");
    } else {
        start_job_for_request(server, request, resource);
    }
}

/* evhttp clears a connection's callbacks when it has finished with it. */
static bool is_closed(struct bufferevent *connection)
{
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(connection, NULL, NULL, &on_event, NULL);
    return !on_event;
}

/* Releases the closed connections, and shuts down the oldest open ones until at most `max_open`
 * remain. */
static void trim_connections(struct web_server *server, size_t max_open)
{
    size_t open = 0, kept = 0;
    for (size_t i = 0; i < server->connection_count; i++)
        open += !is_closed(server->connections[i]);
    for (size_t i = 0; i < server->connection_count; i++) {
        struct bufferevent *connection = server->connections[i];
        if (!is_closed(connection) && open <= max_open) {
            server->connections[kept++] = connection;
            continue;
        }
        if (!is_closed(connection)) {
            shutdown(bufferevent_getfd(connection), SHUT_RDWR);
            open--;
        }
        bufferevent_decref(connection);
    }
    server->connection_count = kept;
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
    struct web_server *server = context;
    server->last_accepted_ms = clock_monotonic_ms();
    trim_connections(server, client_limits_compute(server->admin->config).http - 1);
    /* libevent would accept every waiting client now, but the connections that were shut down keep
     * their descriptors until the next turn of the loop. */
    if (++server->accepted >= ACCEPTS_PER_TURN && loop_set_timer(server->next_turn, 0))
        evconnlistener_disable(server->listener);
    struct bufferevent *connection = bufferevent_socket_new(base, -1, 0);
    if (connection) {
        bufferevent_setwatermark(connection, EV_READ, 0, (size_t)2 * MAX_HEADER_BYTES);
        bufferevent_incref(connection);
        server->connections[server->connection_count++] = connection;
    }
    return connection;
}

/* When file descriptors run out, the listener would make the loop spin. Disable it; the cleanup
 * timer enables it again. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    degradation_report(DEGRADED_OUT_OF_DESCRIPTORS, "admin.http: %s", strerror(errno));
    evconnlistener_disable(listener);
}

static void on_cleanup_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct web_server *server = context;
    trim_connections(server, MAX_CONNECTIONS);
    server->accepted = 0;
    web_server_set_accepting(server, server->is_accepting);
}

static bool set_up_server(struct web_server *server, int fd)
{
    struct event_base *base = server->admin->base;
    server->evhttp = evhttp_new(base);
    server->cleanup_timer = event_new(base, -1, EV_PERSIST, on_cleanup_timer, server);
    server->next_turn = evtimer_new(base, on_cleanup_timer, server);
    if (!server->evhttp || !server->cleanup_timer || !server->next_turn ||
        evtimer_add(server->cleanup_timer, &(struct timeval){.tv_sec = CLEANUP_SECONDS}) != 0)
        return false;
    server->listener =
        evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_DISABLED, 0, fd);
    if (!server->listener)
        return false;
    if (!evhttp_bind_listener(server->evhttp, server->listener)) {
        evconnlistener_free(server->listener);
        return false;
    }
    evconnlistener_set_error_cb(server->listener, on_accept_error);
    evhttp_set_bevcb(server->evhttp, on_connection, server);
    evhttp_set_gencb(server->evhttp, on_request, server);
    evhttp_set_allowed_methods(server->evhttp, UINT16_MAX);
    evhttp_set_max_headers_size(server->evhttp, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->evhttp, MAX_HEADER_BYTES);
    evhttp_set_timeout(server->evhttp, IDLE_SECONDS);
    return true;
}

static bool is_loopback(const struct address *address)
{
    struct ip ip;
    uint16_t port;
    return !address_to_ip(address, &ip, &port) || ip_is_loopback(&ip);
}

struct web_server *web_server_new(struct admin *admin, int fd)
{
    struct web_server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->admin = admin;
    server->is_loopback = is_loopback(&admin->config->admin.http);
    list_init(&server->pending_requests);
    if (!set_up_server(server, fd)) {
        web_server_free(server);
        return NULL;
    }
    char address[ADDRESS_TEXT_BYTES];
    address_format(&admin->config->admin.http, address);
    if (!server->is_loopback)
        logging_warning("admin.http is bound to %s, beyond loopback: it asks for no password, and "
                        "shows subjects, topics and clients' addresses to whoever can reach it",
                        address);
    return server;
}

void web_server_free(struct web_server *server)
{
    if (!server)
        return;
    for (struct list *node; (node = list_take(&server->pending_requests));) {
        struct pending_request *pending = container_of(node, struct pending_request, node);
        respond_error(pending->request, HTTP_SERVUNAVAIL, "The broker is stopping.\n");
        pending_request_free(pending);
    }
    if (server->evhttp)
        evhttp_free(server->evhttp);
    trim_connections(server, 0);
    if (server->cleanup_timer)
        event_free(server->cleanup_timer);
    if (server->next_turn)
        event_free(server->next_turn);
    free(server);
}

void web_server_set_accepting(struct web_server *server, bool is_accepting)
{
    if (!server)
        return;
    server->is_accepting = is_accepting;
    if (is_accepting)
        evconnlistener_enable(server->listener);
    else
        evconnlistener_disable(server->listener);
}

bool web_server_is_idle(const struct web_server *server)
{
    return !server || clock_monotonic_ms() >= server->last_accepted_ms + REQUEST_GRACE_MS;
}
