/* libcurl says which sockets and timeouts it waits for, and libevent does the waiting. */
#include "outgoing/transfers.h"

#include "base/os/loop.h"
#include "base/os/url.h"
#include "base/util/list.h"
#include "outgoing/libcurl.h"

#include <stdio.h>
#include <stdlib.h>

/* Enough to keep a connection for each request that may be in flight to auth.authorize_url. */
#define KEPT_CONNECTIONS 64L

struct transfers {
    struct event_base *base;
    struct channel *master;
    CURLM *multi;
    struct event *timer;
    struct list running;
    long timeout_ms;
    struct buffer authorities; /* PEM; empty for the system's */
};

struct transfer {
    struct list link;
    uint64_t call;
    CURL *easy;
    struct curl_slist *headers;
    struct buffer body;
    uint32_t max_body_bytes; /* 0 discards the body */
    bool is_too_long;
    char failure[CURL_ERROR_SIZE];
};

static void free_transfer(struct transfers *transfers, struct transfer *transfer)
{
    list_remove(&transfer->link);
    if (transfer->easy)
        libcurl.multi_remove_handle(transfers->multi, transfer->easy);
    libcurl.easy_cleanup(transfer->easy);
    libcurl.slist_free_all(transfer->headers);
    buffer_free(&transfer->body);
    free(transfer);
}

static void finish(struct transfers *transfers, struct transfer *transfer, CURLcode code)
{
    long status = 0;
    if (code == CURLE_OK)
        code = libcurl.easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (transfer->is_too_long)
        (void)snprintf(transfer->failure, sizeof transfer->failure,
                       "its answer is longer than %u KiB", transfer->max_body_bytes >> 10);
    struct message_response response = {transfer->call, (uint32_t)status,
                                        buffer_text(&transfer->body)};
    if (status == 0)
        response.body =
            text_from(transfer->failure[0] ? transfer->failure : libcurl.easy_strerror(code));
    message_send_response(transfers->master, &response);
    free_transfer(transfers, transfer);
}

static void run(struct transfers *transfers, curl_socket_t socket, int readiness)
{
    int count;
    libcurl.multi_socket_action(transfers->multi, socket, readiness, &count);
    for (CURLMsg *message; (message = libcurl.multi_info_read(transfers->multi, &count));) {
        void *transfer;
        if (message->msg == CURLMSG_DONE &&
            libcurl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer) == CURLE_OK)
            finish(transfers, transfer, message->data.result);
    }
}

static void on_socket_ready(evutil_socket_t fd, short what, void *context)
{
    run(context, fd,
        (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    run(context, CURL_SOCKET_TIMEOUT, 0);
}

/* If memory runs out here, the socket is not watched, and its transfer times out. */
static int watch_socket(CURL *easy, curl_socket_t socket, int wanted, void *context, void *watch)
{
    (void)easy;
    struct transfers *transfers = context;
    if (watch)
        event_free(watch);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    int events = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    watch = event_new(transfers->base, socket, (short)(events | EV_PERSIST), on_socket_ready,
                      transfers);
    libcurl.multi_assign(transfers->multi, socket, watch);
    if (watch)
        (void)event_add(watch, NULL);
    return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *context)
{
    (void)multi;
    struct transfers *transfers = context;
    if (timeout_ms < 0)
        return event_del(transfers->timer);
    return loop_set_timer(transfers->timer, (uint64_t)timeout_ms) ? 0 : -1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl gives the signature. */
static size_t on_body(char *bytes, size_t size, size_t length, void *context)
{
    (void)size;
    struct transfer *transfer = context;
    if (transfer->max_body_bytes == 0)
        return length;
    transfer->is_too_long = transfer->body.length + length > transfer->max_body_bytes;
    if (!transfer->is_too_long)
        buffer_append(&transfer->body, bytes, length);
    return transfer->is_too_long || transfer->body.failed ? 0 : length;
}

static bool add_headers(struct transfer *transfer, struct text lines)
{
    for (struct text line; lines.length > 0 && text_split(&lines, '\n', &line);) {
        char *string = strndup(line.bytes, line.length);
        struct curl_slist *longer = string ? libcurl.slist_append(transfer->headers, string) : NULL;
        free(string);
        if (!longer)
            return false;
        transfer->headers = longer;
    }
    return true;
}

#define SET(option, value) (libcurl.easy_setopt(transfer->easy, option, value) == CURLE_OK)

/* By default libcurl verifies the certificate and the host name, and follows no redirect. */
static bool set_destination(const struct transfers *transfers, struct transfer *transfer,
                            struct text url)
{
    char *string = strndup(url.bytes, url.length);
    bool ok = string && SET(CURLOPT_URL, string) && SET(CURLOPT_PROTOCOLS_STR, "http,https") &&
              (!url_is_loopback(string) || SET(CURLOPT_PROXY, ""));
    free(string);
    struct curl_blob authorities = {transfers->authorities.bytes, transfers->authorities.length,
                                    CURL_BLOB_COPY};
    return ok && (authorities.len == 0 || (SET(CURLOPT_CAINFO_BLOB, &authorities) &&
                                           SET(CURLOPT_CAINFO, NULL) && SET(CURLOPT_CAPATH, NULL)));
}

static bool set_content(struct transfer *transfer, const struct message_request *request)
{
    /* An empty Expect stops libcurl from waiting for "100 Continue". */
    if (request->body.bytes &&
        !(add_headers(transfer, TEXT("Content-Type: application/json\nExpect:\n")) &&
          SET(CURLOPT_POSTFIELDSIZE, (long)request->body.length) &&
          SET(CURLOPT_COPYPOSTFIELDS, request->body.bytes)))
        return false;
    return add_headers(transfer, TEXT("Accept: application/json, */*\n")) &&
           add_headers(transfer, request->headers) && SET(CURLOPT_HTTPHEADER, transfer->headers) &&
           SET(CURLOPT_USERAGENT, "sse-broker/" SSE_BROKER_VERSION);
}

static bool set_handling(const struct transfers *transfers, struct transfer *transfer)
{
    /* Without QUICK_EXIT, a transfer that times out blocks the loop until its name lookup ends. */
    return SET(CURLOPT_TIMEOUT_MS, transfers->timeout_ms) && SET(CURLOPT_QUICK_EXIT, 1L) &&
           SET(CURLOPT_NOSIGNAL, 1L) && SET(CURLOPT_PRIVATE, transfer) &&
           SET(CURLOPT_ERRORBUFFER, transfer->failure) && SET(CURLOPT_WRITEFUNCTION, on_body) &&
           SET(CURLOPT_WRITEDATA, transfer);
}

void transfers_start(struct transfers *transfers, const struct message_request *request)
{
    struct transfer *transfer = malloc(sizeof *transfer);
    if (transfer) {
        *transfer = (struct transfer){.call = request->call,
                                      .easy = libcurl.easy_init(),
                                      .max_body_bytes = request->max_response_bytes};
        list_append(&transfers->running, &transfer->link);
        if (transfer->easy && set_destination(transfers, transfer, request->url) &&
            set_content(transfer, request) && set_handling(transfers, transfer) &&
            libcurl.multi_add_handle(transfers->multi, transfer->easy) == CURLM_OK)
            return;
        free_transfer(transfers, transfer);
    }
    const struct message_response failure = {
        .call = request->call,
        .body = TEXT("libcurl is out of memory, or is older than version 7.87")};
    message_send_response(transfers->master, &failure);
}

bool transfers_configure(struct transfers *transfers, const struct message_settings *settings)
{
    transfers->timeout_ms = (long)settings->timeout_ms;
    buffer_clear(&transfers->authorities);
    buffer_append_text(&transfers->authorities, settings->authorities);
    return !transfers->authorities.failed;
}

struct transfers *transfers_new(struct event_base *base, struct channel *master)
{
    struct transfers *transfers = malloc(sizeof *transfers);
    if (!transfers)
        return NULL;
    CURLM *multi = libcurl.multi_init();
    *transfers = (struct transfers){.base = base,
                                    .master = master,
                                    .multi = multi,
                                    .timer = evtimer_new(base, on_timeout, transfers)};
    list_init(&transfers->running);
    if (multi && transfers->timer &&
        libcurl.multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket) == CURLM_OK &&
        libcurl.multi_setopt(multi, CURLMOPT_SOCKETDATA, transfers) == CURLM_OK &&
        libcurl.multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer) == CURLM_OK &&
        libcurl.multi_setopt(multi, CURLMOPT_TIMERDATA, transfers) == CURLM_OK &&
        libcurl.multi_setopt(multi, CURLMOPT_MAXCONNECTS, KEPT_CONNECTIONS) == CURLM_OK)
        return transfers;
    transfers_free(transfers);
    return NULL;
}

void transfers_free(struct transfers *transfers)
{
    if (!transfers)
        return;
    list_for_each (node, &transfers->running)
        free_transfer(transfers, container_of(node, struct transfer, link));
    if (transfers->multi)
        libcurl.multi_cleanup(transfers->multi);
    if (transfers->timer)
        event_free(transfers->timer);
    buffer_free(&transfers->authorities);
    free(transfers);
}
