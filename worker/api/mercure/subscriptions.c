/* GET /.well-known/mercure/subscriptions: lists the active subscriptions of every node, or shows
 * one. The token's version says how the rest of the path is read, and which subscriptions are
 * listed.
 *
 * The newest update's id is taken before the master is asked for the list. A client that resumes
 * from that id therefore learns of every change that the list may lack. */
#include "base/pattern/canonical_url.h"
#include "worker/api/mercure/access.h"
#include "worker/api/mercure/cursor.h"
#include "worker/api/mercure/hub.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"
#include "worker/http/waiting.h"

#include <stdlib.h>

struct listing {
    struct exchange *exchange;
    struct master_publish *pending;
    enum mercure_version version;
    bool is_single;
    struct buffer path;   /* what follows SUBSCRIPTIONS_PATH, encoded as the hub would */
    struct buffer prefix; /* of the names to list; the whole name if is_single */
    struct buffer after;  /* the last name that was listed */
    struct buffer newest_id, etag, link;
    struct buffer documents; /* separated by commas */
    size_t held_bytes;
};

static void free_listing(struct listing *listing)
{
    struct error ignored;
    master_publishes_hold(listing->exchange->worker, &listing->held_bytes, 0, &ignored);
    struct buffer *buffers[] = {&listing->path,      &listing->prefix, &listing->after,
                                &listing->newest_id, &listing->etag,   &listing->link,
                                &listing->documents};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    free(listing);
}

static void refuse(struct listing *listing, const struct mercure_refusal *refusal)
{
    struct exchange *exchange = listing->exchange;
    free_listing(listing);
    mercure_respond_refusal(exchange, refusal);
}

static void fail(struct listing *listing, enum error_code code, const char *message)
{
    struct mercure_refusal refusal = {.challenge = CHALLENGE_NONE};
    error_set(&refusal.error, code, "%s", message);
    refuse(listing, &refusal);
}

static void append_body(const struct listing *listing, struct buffer *out)
{
    bool is_old = listing->version == MERCURE_0;
    struct text documents = buffer_text(&listing->documents);
    if (listing->is_single) {
        buffer_append(out, documents.bytes, documents.length - strlen("}"));
    } else {
        buffer_append_text(out, is_old
                                    ? TEXT("{" SUBSCRIPTION_CONTEXT ",\"type\":\"Subscriptions\",")
                                    : TEXT("{\"type\":\"subscriptions\","));
        subscription_append_id(out, listing->exchange->worker->config, buffer_text(&listing->path));
        buffer_append_text(out, TEXT(",\"subscriptions\":["));
        buffer_append_text(out, documents);
        buffer_append_text(out, TEXT("]"));
    }
    if (is_old) {
        buffer_append_text(out, TEXT(",\"lastEventID\":"));
        buffer_append_json(out, buffer_text(&listing->newest_id));
    }
    buffer_append_text(out, TEXT("}\n"));
}

static void respond(struct listing *listing, int status)
{
    struct exchange *exchange = listing->exchange;
    struct response response;
    response_start(&response, status, &exchange->cors);
    response_add_header(&response, TEXT("Cache-Control"), TEXT("private, no-cache"));
    response_add_header(&response, TEXT("ETag"), buffer_text(&listing->etag));
    if (listing->version == MERCURE_1)
        response_add_header(&response, TEXT("Link"), buffer_text(&listing->link));
    if (exchange->cors.origin.bytes)
        response_add_header(&response, TEXT("Access-Control-Expose-Headers"), TEXT("Link, ETag"));
    if (status == 200) {
        response_add_header(&response, TEXT("Content-Type"),
                            listing->version == MERCURE_0 ? TEXT("application/ld+json")
                                                          : TEXT("application/json"));
        append_body(listing, &response.body);
    }
    /* free_listing needs the exchange, which answering frees. It must therefore come first, and
     * leave the buffers that the headers borrow from. */
    struct buffer etag = listing->etag, link = listing->link;
    listing->etag = listing->link = (struct buffer){0};
    free_listing(listing);
    exchange_respond(exchange, &response);
    buffer_free(&etag);
    buffer_free(&link);
}

static void add_page(struct listing *listing, struct binary_reader *page)
{
    for (struct presence_member member; presence_member_get(page, &member);) {
        buffer_clear(&listing->after);
        buffer_append_text(&listing->after, member.subject);
        if (listing->is_single && !text_equals(member.subject, buffer_text(&listing->prefix)))
            continue;
        buffer_append(&listing->documents, ",", listing->documents.length > 0);
        subscription_append_json(&listing->documents, listing->exchange->worker->config, &member,
                                 true);
    }
}

static void on_page(void *owner, const struct error *error, struct text reply);

static void ask_for_page(struct listing *listing)
{
    listing->pending =
        master_subscriptions_begin(listing->exchange->worker, buffer_text(&listing->prefix),
                                   buffer_text(&listing->after), on_page, listing);
    if (listing->pending)
        master_publish_submit(listing->pending);
    else
        fail(listing, ERROR_UNAVAILABLE, "out of memory");
}

static void on_page(void *owner, const struct error *error, struct text reply)
{
    struct listing *listing = owner;
    listing->pending = NULL;
    if (error) {
        fail(listing, ERROR_UNAVAILABLE, "the broker cannot list the subscriptions now; try again");
        return;
    }
    struct binary_reader page = {.rest = reply};
    bool is_last = binary_get_u8(&page) || listing->is_single;
    add_page(listing, &page);
    struct error ignored;
    if (page.failed || listing->documents.failed || listing->after.failed ||
        !master_publishes_hold(listing->exchange->worker, &listing->held_bytes,
                               listing->documents.length, &ignored))
        fail(listing, ERROR_UNAVAILABLE,
             "the list is too long for the memory that is free; ask for one selector");
    else if (!is_last)
        ask_for_page(listing);
    else if (listing->is_single && listing->documents.length == 0)
        fail(listing, ERROR_NOT_FOUND, "no such subscription is active");
    else
        respond(listing, 200);
}

/* Clients differ in which characters they encode. Returns the number of segments. */
static size_t normalise_path(struct text path, struct buffer *out)
{
    struct buffer decoded = {0};
    size_t count = 0;
    struct text segment;
    for (text_split(&path, '/', &segment); text_split(&path, '/', &segment); count++) {
        buffer_clear(&decoded);
        percent_decode(&decoded, segment);
        buffer_append_text(out, TEXT("/"));
        percent_encode(out, buffer_text(&decoded));
        out->failed |= decoded.failed;
    }
    buffer_free(&decoded);
    return count;
}

static bool check_path(struct listing *listing, const struct request *request,
                       const struct mercure_token *token, struct mercure_refusal *refusal)
{
    size_t segments =
        normalise_path(text_skip(request->path, strlen(SUBSCRIPTIONS_PATH)), &listing->path);
    size_t selector_segments = token->version == MERCURE_0 ? 1 : 2;
    listing->version = token->version;
    listing->is_single = segments == selector_segments + 1;
    if (segments > 0 && segments != selector_segments && !listing->is_single)
        return error_set(&refusal->error, ERROR_NOT_FOUND,
                         "the path must be " SUBSCRIPTIONS_PATH
                         "[%s[/SUBSCRIBER]], with each part percent-encoded",
                         token->version == MERCURE_0 ? "/TOPIC" : "/MATCH_TYPE/MATCH");
    buffer_printf(&listing->prefix, "%d%.*s%s", (int)token->version,
                  TEXT_FORMAT(buffer_text(&listing->path)), listing->is_single ? "" : "/");
    struct buffer topic = {0};
    buffer_printf(&topic, SUBSCRIPTIONS_PATH "%.*s", TEXT_FORMAT(buffer_text(&listing->path)));
    bool ok = !(topic.failed || listing->path.failed || listing->prefix.failed) ||
              error_set(&refusal->error, ERROR_UNAVAILABLE, "out of memory");
    if (ok && !mercure_token_grants(token, buffer_text(&topic))) {
        ok = mercure_refuse_topic(refusal, token, "subscribe to", buffer_text(&topic));
        refusal->error.code = token->version == MERCURE_0 ? ERROR_UNAUTHORIZED : ERROR_FORBIDDEN;
    }
    buffer_free(&topic);
    return ok;
}

static bool check(struct listing *listing, const struct request *request,
                  struct mercure_refusal *refusal)
{
    struct exchange *exchange = listing->exchange;
    const struct config *config = exchange->worker->config;
    struct mercure_access access;
    if (!config->mercure.subscriptions)
        return error_set(&refusal->error, ERROR_NOT_FOUND,
                         "the subscription API needs mercure.subscriptions");
    if (!mercure_check_access(exchange, request, GRANT_SUBSCRIBE,
                              mercure_likely_version(config, GRANT_SUBSCRIBE), &access, refusal))
        return false;
    return access.token ? check_path(listing, request, access.token, refusal)
                        : mercure_refuse_no_token(refusal, "the subscription API needs a token");
}

/* Returns false if memory runs out. */
static bool make_headers(struct listing *listing)
{
    struct text id = buffer_text(&listing->newest_id);
    buffer_append_text(&listing->etag, TEXT("\""));
    for (size_t i = 0; i < id.length; i++) {
        uint8_t byte = (uint8_t)id.bytes[i];
        if (byte <= ' ' || byte > '~' || strchr("\",;\\", byte))
            percent_encode(&listing->etag, (struct text){&id.bytes[i], 1});
        else
            buffer_append(&listing->etag, &byte, 1);
    }
    buffer_append_text(&listing->etag, TEXT("\""));
    buffer_printf(&listing->link, "<%s>; rel=\"mercure\"; last-event-id=\"",
                  listing->exchange->worker->config->mercure.url);
    mercure_append_quotable(&listing->link, id);
    buffer_append_text(&listing->link, TEXT("\""));
    return !listing->newest_id.failed && !listing->etag.failed && !listing->link.failed;
}

/* Some clients send the id without its quotes. */
static bool is_unchanged(const struct listing *listing, const struct request *request)
{
    return request_has_etag(request, buffer_text(&listing->etag)) ||
           request_has_etag(request, buffer_text(&listing->newest_id));
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing) {
        exchange_respond_error(exchange, &(struct error){ERROR_UNAVAILABLE, "out of memory"});
        return;
    }
    listing->exchange = exchange;
    struct mercure_refusal refusal = {.challenge = CHALLENGE_NONE};
    if (!check(listing, request, &refusal)) {
        refuse(listing, &refusal);
    } else if (!mercure_append_newest_id(exchange->worker->log_tail, &listing->newest_id)) {
        if (exchange_retry_soon(exchange, request))
            free_listing(listing);
        else
            fail(listing, ERROR_UNAVAILABLE, "the history cannot be read now; try again");
    } else if (!make_headers(listing)) {
        fail(listing, ERROR_UNAVAILABLE, "out of memory");
    } else if (is_unchanged(listing, request)) {
        respond(listing, 304);
    } else {
        exchange->state = listing;
        ask_for_page(listing);
    }
}

static void on_abort(struct exchange *exchange)
{
    struct listing *listing = exchange->state;
    if (listing->pending)
        master_publish_cancel(listing->pending);
    free_listing(listing);
}

static bool match(const struct config *config, struct text path)
{
    return config->mercure.url && (text_equals(path, TEXT(SUBSCRIPTIONS_PATH)) ||
                                   text_starts_with(path, TEXT(SUBSCRIPTIONS_PATH "/")));
}

const struct handler mercure_subscriptions_handler = {
    .match = match,
    .methods = "GET, HEAD",
    .head = on_head,
    .abort = on_abort,
    .find_token = mercure_find_token,
};
