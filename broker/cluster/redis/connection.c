/* A connection resolves the server's name, connects, and then matches each reply to the oldest
 * command that is waiting for one. A single deadline covers that oldest command.
 *
 * A bufferevent reads 4 KiB in each turn of the loop, and starts to write only in the next turn. So
 * without TLS, commands and the rest of a long reply bypass it while its buffers are empty. */
#include "broker/cluster/redis/connection.h"

#include "base/os/loop.h"
#include "base/util/list.h"
#include "broker/cluster/redis/dns_thread.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Long enough for a resolver to fall back on its second server. */
#define RESOLVE_MS 15000
#define WRITE_BYTES ((size_t)1 << 20)
#define READ_BYTES 65536
#define DIRECT_READS_PER_TURN 4
/* The limit on a reply that is decoded. No command of ours comes near it. */
#define MAX_REPLY_BYTES ((size_t)64 << 20)
/* A larger buffer is freed after its reply. */
#define KEPT_REPLY_BYTES ((size_t)1 << 20)

struct awaited {
    struct list link;
    uint64_t blocks_ms;
    size_t raw_bytes;
    redis_replied *replied;
    void *context;
    uint64_t tag;
};

struct redis_connection {
    struct redis_address server;
    uint64_t timeout_ms;
    redis_failed *failed;
    void (*redirected)(void *context, const struct redis_address *server);
    void *context;
    bool has_failed;
    bool is_direct; /* it is connected, and has no TLS */

    struct dns_lookup *lookup;     /* NULL once the address is known */
    struct event *connect_to_path; /* NULL unless the server is a Unix socket */
    struct event *deadline;
    struct bufferevent *socket;
    redisReader *reader;
    struct redis_scanner scanner;
    struct buffer reply; /* the start of the reply that is arriving */
    struct list awaited;
};

void redis_connection_fail(struct redis_connection *connection, const char *format, ...)
{
    if (connection->has_failed)
        return;
    connection->has_failed = true;
    char cause[512];
    const struct redis_address *server = &connection->server;
    int used = server->port ? snprintf(cause, sizeof cause, "%s:%u: ", server->host, server->port)
                            : snprintf(cause, sizeof cause, "%s: ", server->host);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause + used, sizeof cause - (size_t)used, format, arguments);
    va_end(arguments);
    connection->failed(connection->context, cause);
}

static bool restart_deadline(struct redis_connection *connection)
{
    if (list_is_empty(&connection->awaited))
        return event_del(connection->deadline) == 0;
    const struct awaited *next = container_of(connection->awaited.next, struct awaited, link);
    return loop_set_timer(connection->deadline,
                          connection->timeout_ms +
                              (connection->lookup ? RESOLVE_MS : next->blocks_ms));
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis_connection *connection = context;
    redis_connection_fail(connection, connection->lookup ? "the name did not resolve in time"
                                                         : "no answer within redis.timeout");
}

static void give_reply(struct redis_connection *connection, const redisReply *reply)
{
    struct awaited *awaited = container_of(list_take(&connection->awaited), struct awaited, link);
    if (awaited->replied)
        awaited->replied(awaited->context, awaited->tag, reply);
    free(awaited);
}

static bool says_not_master(const char *redis_error)
{
    static const char *const signs[] = {"READONLY", "UNBLOCKED", "MASTERDOWN", "LOADING"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(redis_error, signs[i]))
            return true;
    return false;
}

/* The error is "MOVED SLOT HOST:PORT". An empty host means the server's own. */
static void follow_redirection(struct redis_connection *connection, const char *redis_error)
{
    const char *host = strrchr(redis_error, ' ') + 1;
    const char *colon = strrchr(host, ':');
    struct redis_address server;
    if (colon && connection->redirected &&
        redis_address_set(&server,
                          colon > host ? (struct text){host, (size_t)(colon - host)}
                                       : text_from(connection->server.host),
                          text_from(colon + 1)))
        connection->redirected(connection->context, &server);
    redis_connection_fail(connection, "%s", redis_error);
}

static void give_decoded_reply(struct redis_connection *connection)
{
    redisReply *reply = NULL;
    struct buffer *bytes = &connection->reply;
    if (redisReaderFeed(connection->reader, bytes->bytes, bytes->length) != REDIS_OK ||
        redisReaderGetReply(connection->reader, (void **)&reply) != REDIS_OK || !reply) {
        redis_connection_fail(connection, "sent a reply that cannot be decoded");
        return;
    }
    give_reply(connection, reply);
    if (reply->type == REDIS_REPLY_ERROR && text_starts_with(text_from(reply->str), TEXT("MOVED ")))
        follow_redirection(connection, reply->str);
    else if (reply->type == REDIS_REPLY_ERROR && says_not_master(reply->str))
        redis_connection_fail(connection, "%s", reply->str);
    freeReplyObject(reply);
}

static void complete_reply(struct redis_connection *connection, bool wants_raw)
{
    struct buffer *bytes = &connection->reply;
    uint64_t count;
    if (wants_raw && redis_take_array(&(struct text){bytes->bytes, bytes->length}, &count))
        give_reply(
            connection,
            &(redisReply){.type = REDIS_REPLY_STRING, .str = bytes->bytes, .len = bytes->length});
    else
        give_decoded_reply(connection);
    if (bytes->capacity > KEPT_REPLY_BYTES)
        buffer_free(bytes);
    buffer_clear(bytes);
}

/* Takes the bytes that belong to the next reply from *input, and delivers it if it is complete. */
static void take_input(struct redis_connection *connection, struct text *input)
{
    if (list_is_empty(&connection->awaited)) {
        redis_connection_fail(connection, "sent a reply to no command");
        return;
    }
    size_t raw_bytes = container_of(connection->awaited.next, struct awaited, link)->raw_bytes;
    struct text taken = *input;
    enum redis_scan scan = redis_scanner_feed(&connection->scanner, input);
    taken.length -= input->length;
    if (raw_bytes > 0)
        taken.length = min_u64(taken.length, raw_bytes - connection->reply.length);
    buffer_append_text(&connection->reply, taken);

    if (scan == REDIS_SCAN_MALFORMED)
        redis_connection_fail(connection, "does not speak the Redis protocol");
    else if (connection->reply.failed || connection->reply.length > MAX_REPLY_BYTES)
        redis_connection_fail(connection, "sent a reply that is too large to hold");
    else if (scan == REDIS_SCAN_COMPLETE)
        complete_reply(connection, raw_bytes > 0);
}

static void take_all_input(struct redis_connection *connection, struct text input)
{
    while (input.length > 0 && !connection->has_failed)
        take_input(connection, &input);
}

static void on_readable(struct bufferevent *socket, void *context)
{
    struct redis_connection *connection = context;
    char bytes[READ_BYTES];
    for (size_t length;
         !connection->has_failed && (length = bufferevent_read(socket, bytes, sizeof bytes)) > 0;)
        take_all_input(connection, (struct text){bytes, length});
    for (int i = 0; i < DIRECT_READS_PER_TURN && connection->is_direct && !connection->has_failed &&
                    connection->reply.length > 0;
         i++) {
        ssize_t length = recv(bufferevent_getfd(socket), bytes, sizeof bytes, 0);
        if (length < 0 && errno != EAGAIN && errno != EINTR)
            redis_connection_fail(connection, "%s", strerror(errno));
        if (length <= 0) /* the bufferevent reports the end of the input */
            break;
        take_all_input(connection, (struct text){bytes, (size_t)length});
    }
    if (!restart_deadline(connection))
        redis_connection_fail(connection, "out of memory");
}

static void on_event(struct bufferevent *socket, short what, void *context)
{
    struct redis_connection *connection = context;
    int errnum = errno;
    if (what & BEV_EVENT_CONNECTED) {
        /* This fails on a Unix socket, which does not need it. */
        (void)setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1},
                         sizeof(int));
        connection->is_direct = !bufferevent_openssl_get_ssl(socket);
        return;
    }
    SSL *tls = bufferevent_openssl_get_ssl(socket);
    const char *tls_failure =
        tls ? ERR_reason_error_string(bufferevent_get_openssl_error(socket)) : NULL;
    if (tls && SSL_get_verify_result(tls) != X509_V_OK)
        redis_connection_fail(connection, "its certificate is not trusted: %s",
                              X509_verify_cert_error_string(SSL_get_verify_result(tls)));
    else if (tls_failure)
        redis_connection_fail(connection, "TLS failed: %s", tls_failure);
    else
        redis_connection_fail(connection, "%s",
                              (what & BEV_EVENT_EOF) || errnum == 0 ? "closed the connection"
                                                                    : strerror(errnum));
}

static void connect_to(struct redis_connection *connection, const struct address *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, (const struct sockaddr *)&address->storage, address->length) != 0 &&
                   errno != EINPROGRESS)) {
        redis_connection_fail(connection, "%s", strerror(errno));
        if (fd >= 0)
            close(fd);
    } else if (bufferevent_setfd(connection->socket, fd) != 0 ||
               (!bufferevent_openssl_get_ssl(connection->socket) &&
                bufferevent_socket_connect(connection->socket, NULL, 0) != 0) ||
               bufferevent_enable(connection->socket, EV_READ | EV_WRITE) != 0 ||
               !restart_deadline(connection)) {
        redis_connection_fail(connection, "out of memory");
    }
}

static void on_resolved(void *context, int status, const struct address *address)
{
    struct redis_connection *connection = context;
    connection->lookup = NULL;
    if (status != 0)
        redis_connection_fail(connection, "cannot resolve the name: %s", gai_strerror(status));
    else
        connect_to(connection, address);
}

static void on_connect_to_path(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis_connection *connection = context;
    struct address address = {0};
    on_resolved(connection, address_from_path(connection->server.host, &address) ? 0 : EAI_NONAME,
                &address);
}

static bool start_connecting(struct redis_connection *connection, struct event_base *base,
                             unsigned attempt)
{
    const struct redis_address *server = &connection->server;
    if (server->port != 0) {
        connection->lookup =
            dns_lookup_start(base, server->host, server->port, attempt, on_resolved, connection);
        return connection->lookup != NULL;
    }
    /* A Unix socket needs no lookup, but a failure to connect must still be reported from the loop.
     */
    connection->connect_to_path = evtimer_new(base, on_connect_to_path, connection);
    return connection->connect_to_path && loop_set_timer(connection->connect_to_path, 0);
}

static struct bufferevent *new_socket(struct event_base *base, SSL_CTX *context, const char *host)
{
    if (!context)
        return bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    struct ip ip;
    SSL *tls = SSL_new(context);
    bool named = tls && (ip_parse(text_from(host), &ip)
                             ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host)
                             : X509_VERIFY_PARAM_set1_host(SSL_get0_param(tls), host, 0) &&
                                   SSL_set_tlsext_host_name(tls, host));
    if (!named) {
        SSL_free(tls);
        return NULL;
    }
    return bufferevent_openssl_socket_new(base, -1, tls, BUFFEREVENT_SSL_CONNECTING,
                                          BEV_OPT_CLOSE_ON_FREE);
}

static void on_logged_in(void *connection, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    /* Report only the error's first word. Some errors quote the command, and so the password. */
    if (reply && reply->type == REDIS_REPLY_ERROR)
        redis_connection_fail(connection, "refused the user or password (%.*s)",
                              (int)strcspn(reply->str, " "), reply->str);
}

static bool log_in(struct redis_connection *connection, const struct redis_login *login)
{
    struct text arguments[3] = {TEXT("AUTH")};
    size_t count = 1;
    if (login->user.length > 0)
        arguments[count++] = buffer_text(&login->user);
    arguments[count++] = buffer_text(&login->password);
    return (login->user.length == 0 && login->password.length == 0) ||
           redis_connection_send(connection, &(struct redis_command){.arguments = arguments,
                                                                     .argument_count = count,
                                                                     .replied = on_logged_in,
                                                                     .context = connection});
}

struct redis_connection *redis_connection_open(struct event_base *base,
                                               const struct redis_connect_options *options)
{
    struct redis_connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct redis_connection){
        .server = *options->server,
        .timeout_ms = options->target->timeout_ms,
        .failed = options->failed,
        .redirected = options->redirected,
        .context = options->context,
        .deadline = evtimer_new(base, on_deadline, connection),
        .socket = new_socket(base, options->target->tls, options->server->host),
        .reader = redisReaderCreate(),
    };
    list_init(&connection->awaited);
    if (!connection->deadline || !connection->socket || !connection->reader ||
        bufferevent_disable(connection->socket, EV_READ | EV_WRITE) != 0 ||
        bufferevent_set_max_single_write(connection->socket, WRITE_BYTES) != 0 ||
        !start_connecting(connection, base, options->attempt) ||
        !log_in(connection, options->login)) {
        redis_connection_close(connection);
        return NULL;
    }
    bufferevent_setcb(connection->socket, on_readable, NULL, on_event, connection);
    return connection;
}

void redis_connection_close(struct redis_connection *connection)
{
    if (!connection)
        return;
    connection->has_failed = true;
    while (!list_is_empty(&connection->awaited))
        give_reply(connection, NULL);
    if (connection->lookup)
        dns_lookup_cancel(connection->lookup);
    if (connection->connect_to_path)
        event_free(connection->connect_to_path);
    if (connection->deadline)
        event_free(connection->deadline);
    if (connection->socket)
        bufferevent_free(connection->socket);
    if (connection->reader)
        redisReaderFree(connection->reader);
    buffer_free(&connection->reply);
    free(connection);
}

/* Sends what the socket takes at once, and leaves the rest in `bytes`. After an error that is all
 * of it, and the bufferevent's own write reports the failure. */
static void send_directly(const struct redis_connection *connection, struct evbuffer_iovec *bytes)
{
    ssize_t sent =
        send(bufferevent_getfd(connection->socket), bytes->iov_base, bytes->iov_len, MSG_NOSIGNAL);
    if (sent <= 0)
        return;
    bytes->iov_len -= (size_t)sent;
    memmove(bytes->iov_base, (char *)bytes->iov_base + sent, bytes->iov_len);
}

/* Sends or queues all of the command, or none of it. */
static bool write_command(struct redis_connection *connection, const struct redis_command *command)
{
    struct evbuffer *out = bufferevent_get_output(connection->socket);
    struct redis_arguments head = {0};
    size_t count = command->argument_count, bytes = 0;
    bool failed = false;
    for (size_t i = 0; i < command->list_count; i++) {
        count += command->lists[i].count;
        bytes += command->lists[i].bytes.length;
        failed = failed || command->lists[i].bytes.failed;
    }
    buffer_printf(&head.bytes, "*%zu\r\n", count);
    for (size_t i = 0; i < command->argument_count; i++)
        redis_arguments_add(&head, command->arguments[i]);

    struct evbuffer_iovec space;
    bytes += head.bytes.length;
    failed = failed || head.bytes.failed ||
             evbuffer_reserve_space(out, (ev_ssize_t)bytes, &space, 1) != 1;
    if (!failed) {
        space.iov_len = text_copy(space.iov_base, buffer_text(&head.bytes)).length;
        for (size_t i = 0; i < command->list_count; i++)
            space.iov_len += text_copy((char *)space.iov_base + space.iov_len,
                                       buffer_text(&command->lists[i].bytes))
                                 .length;
        if (connection->is_direct && evbuffer_get_length(out) == 0)
            send_directly(connection, &space);
        failed = space.iov_len > 0 && evbuffer_commit_space(out, &space, 1) != 0;
    }
    buffer_free(&head.bytes);
    return !failed;
}

bool redis_connection_send(struct redis_connection *connection, const struct redis_command *command)
{
    struct awaited *awaited = connection->has_failed ? NULL : malloc(sizeof *awaited);
    if (!awaited)
        return false;
    *awaited = (struct awaited){.blocks_ms = command->blocks_ms,
                                .raw_bytes = command->raw_bytes,
                                .replied = command->replied,
                                .context = command->context,
                                .tag = command->tag};
    bool is_first = list_is_empty(&connection->awaited);
    list_append(&connection->awaited, &awaited->link);
    if ((!is_first || restart_deadline(connection)) && write_command(connection, command))
        return true;
    list_remove(&awaited->link);
    free(awaited);
    return false;
}
