/* A fetch is one request to jwks_url, or a request for the OpenID configuration and then one to its
 * jwks_uri. Each set has at most one fetch in progress. */
#include "broker/identity/key_sets.h"

#include "base/crypto/jwks.h"
#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "base/os/url.h"
#include "base/util/json_load.h"
#include "base/util/list.h"
#include "broker/identity/key_files.h"

#include <stdio.h>
#include <stdlib.h>

/* Anyone can send a token with an unknown key, so such tokens cause a fetch only this often. It is
 * also the delay before a fetch that failed is tried again. */
#define MIN_FETCH_INTERVAL_MS 10000

struct key_set {
    struct list link;
    struct key_sets *sets;
    const struct config_issuer *issuer;
    char *source;       /* see key_files.h */
    struct buffer jwks; /* the last good set; empty if there is none */

    struct event *timer;
    struct outgoing_call *call; /* NULL unless a fetch is in progress */
    struct askers askers;
    uint64_t next_ask_ms; /* monotonic; an ask before this time causes no fetch */
    struct error failure; /* of the last fetch; its code is ERROR_NONE if that succeeded */
};

struct key_sets {
    struct event_base *base;
    const struct config *config;
    struct outgoing *outgoing;
    const struct worker_list *workers;
    struct callback changed;
    struct key_files files;
    struct list all;
};

static struct key_set *set_of(struct list *link)
{
    return container_of(link, struct key_set, link);
}

static struct key_set *find_set(const struct key_sets *sets, struct text issuer)
{
    list_for_each (node, &sets->all)
        if (text_equals(text_from(set_of(node)->issuer->issuer), issuer))
            return set_of(node);
    return NULL;
}

static void send_set(const struct key_set *set, const struct worker_process *only)
{
    const struct worker_list *workers = set->sets->workers;
    const struct message_key_set message = {text_from(set->issuer->issuer),
                                            buffer_text(&set->jwks)};
    for (size_t slot = 0; message.jwks.length > 0 && slot < workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(workers, slot);
        if (worker && (!only || worker == only))
            message_send_key_set(worker->channel, &message);
    }
}

static void report_health(const struct key_sets *sets)
{
    list_for_each (node, &sets->all) {
        const struct key_set *set = set_of(node);
        if (set->failure.code) {
            degradation_report(DEGRADED_KEY_SET_STALE, "%s %s: %s", set->issuer->issuer,
                               set->jwks.length > 0 ? "keeps its last set, which may be stale"
                                                    : "has no keys, so its users must wait",
                               set->failure.message);
            return;
        }
    }
    degradation_clear(DEGRADED_KEY_SET_STALE);
}

static void end_fetch(struct key_set *set)
{
    activity_count_result(ACTIVITY_KEY_SET_FETCHES, !set->failure.code);
    uint64_t delay_ms = set->issuer->refresh_interval_ms;
    if (set->failure.code)
        delay_ms = min_u64(delay_ms, MIN_FETCH_INTERVAL_MS);
    if (!loop_set_timer(set->timer, delay_ms))
        error_set(&set->failure, ERROR_UNAVAILABLE, "out of memory");
    report_health(set->sets);
    askers_answer(&set->askers, set->sets->workers, (struct message_answer){0});
}

/* Takes the set if it has a usable key, and otherwise sets `failure`. */
static bool adopt(struct key_set *set, struct text jwks)
{
    struct token_keys keys = {0};
    bool is_usable =
        jwks_load_fetched(&keys, set->issuer->issuer, jwks, JWKS_LOG_SKIPPED_KEYS, &set->failure);
    token_keys_free(&keys);
    if (!is_usable)
        return false;
    struct buffer copy = {0};
    buffer_append_text(&copy, jwks);
    if (copy.failed)
        return error_set(&set->failure, ERROR_UNAVAILABLE, "out of memory");
    buffer_free(&set->jwks);
    set->jwks = copy;
    return true;
}

static void on_key_set(void *context, const struct outgoing_response *response)
{
    struct key_set *set = context;
    set->call = NULL;
    set->failure.code = ERROR_NONE;
    bool is_unchanged =
        set->jwks.length > 0 && text_equals(response->body, buffer_text(&set->jwks));
    if (response->status != 200) {
        error_set(&set->failure, ERROR_UNAVAILABLE, "%s: %s",
                  set->issuer->jwks_url ? "jwks_url" : "its jwks_uri", response->failure);
    } else if (!is_unchanged && adopt(set, response->body)) {
        logging_info("fetched a new key set for %s", set->issuer->issuer);
        key_files_save(&set->sets->files, set->source, response->body);
        send_set(set, NULL);
        callback_call(set->sets->changed);
    }
    end_fetch(set);
}

static void request(struct key_set *set, enum endpoint_kind kind, const char *discovered_url,
                    outgoing_done *done)
{
    size_t index = (size_t)(set->issuer - set->sets->config->auth.issuers);
    const struct outgoing_request get = {.endpoint = {kind, index, discovered_url}};
    set->call = outgoing_send(set->sets->outgoing, &get, done, set, &set->failure);
    if (!set->call)
        end_fetch(set);
}

/* Returns the jwks_uri of an OpenID configuration, or NULL after setting `failure`. */
static const char *find_jwks_uri(struct key_set *set, const json_t *document)
{
    const char *issuer = json_string_value(json_object_get(document, "issuer"));
    const char *uri = json_string_value(json_object_get(document, "jwks_uri"));
    struct error *failure = &set->failure;
    if (!issuer || !uri)
        error_set(failure, ERROR_UNAVAILABLE,
                  "discovery: the answer is not JSON with an issuer and a jwks_uri; set jwks_url");
    else if (strcmp(issuer, set->issuer->issuer) != 0)
        error_set(failure, ERROR_UNAVAILABLE,
                  "discovery: the provider calls itself \"%.200s\"; write that as the issuer",
                  issuer);
    else if (url_secure_error(uri))
        error_set(failure, ERROR_UNAVAILABLE, "discovery: the jwks_uri %s", url_secure_error(uri));
    else if (url_is_loopback(uri) && !url_is_loopback(issuer))
        error_set(failure, ERROR_UNAVAILABLE,
                  "discovery: the jwks_uri is on loopback, and the issuer is not; set jwks_url");
    else
        return uri;
    return NULL;
}

static void on_discovery(void *context, const struct outgoing_response *response)
{
    struct key_set *set = context;
    set->call = NULL;
    json_t *document = json_load_text(response->body, JSON_DECODE_INT_AS_REAL, NULL);
    const char *uri = NULL;
    if (response->status == 200)
        uri = find_jwks_uri(set, document);
    else
        error_set(&set->failure, ERROR_UNAVAILABLE, "discovery: %s", response->failure);
    if (uri)
        request(set, ENDPOINT_KEY_SET, uri, on_key_set);
    else
        end_fetch(set);
    json_decref(document);
}

static void fetch(struct key_set *set)
{
    if (set->call)
        return;
    if (set->issuer->jwks_url)
        request(set, ENDPOINT_KEY_SET, NULL, on_key_set);
    else
        request(set, ENDPOINT_DISCOVERY, NULL, on_discovery);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    fetch(context);
}

void key_sets_ask(struct key_sets *sets, struct text issuer, struct asker asker)
{
    struct key_set *set = find_set(sets, issuer);
    uint64_t now_ms = clock_monotonic_ms();
    if (set && !set->call && now_ms >= set->next_ask_ms) {
        set->next_ask_ms = now_ms + MIN_FETCH_INTERVAL_MS;
        fetch(set);
    }
    if (!set || !set->call || !askers_add(&set->askers, asker))
        asker_answer(asker, sets->workers, (struct message_answer){0});
}

static void free_set(struct key_set *set)
{
    list_remove(&set->link);
    outgoing_cancel(set->call);
    askers_answer(&set->askers, set->sets->workers, (struct message_answer){0});
    event_free(set->timer);
    buffer_free(&set->jwks);
    free(set->source);
    free(set);
}

/* Takes the issuer's set off the list `old`, or makes one. Returns NULL if memory runs out. */
static struct key_set *take_set(struct key_sets *sets, struct list *old,
                                const struct config_issuer *issuer)
{
    char *source;
    if (asprintf(&source, "%s %s", issuer->issuer, issuer->jwks_url ? issuer->jwks_url : "-") < 0)
        return NULL;
    list_for_each (node, old) {
        if (strcmp(set_of(node)->source, source) == 0) {
            free(source);
            list_remove(node);
            return set_of(node);
        }
    }
    struct key_set *set = calloc(1, sizeof *set);
    if (set && (set->timer = evtimer_new(sets->base, on_timer, set))) {
        set->sets = sets;
        set->source = source;
        return set;
    }
    free(set);
    free(source);
    return NULL;
}

void key_sets_configure(struct key_sets *sets, const struct config *config)
{
    struct list old;
    list_init(&old);
    list_append_all(&old, &sets->all);
    sets->config = config;
    for (size_t i = 0; i < config->auth.issuer_count; i++) {
        const struct config_issuer *issuer = &config->auth.issuers[i];
        if (!config_issuer_fetches_keys(issuer))
            continue;
        struct key_set *set = take_set(sets, &old, issuer);
        if (!set) {
            logging_error("cannot fetch the keys of %s: out of memory; reload", issuer->issuer);
            continue;
        }
        set->issuer = issuer;
        list_append(&sets->all, &set->link);
        fetch(set);
    }
    list_for_each (node, &old) {
        key_files_save(&sets->files, set_of(node)->source, TEXT_ABSENT);
        free_set(set_of(node));
    }
    report_health(sets);
}

void key_sets_send(const struct key_sets *sets, const struct worker_process *worker)
{
    list_for_each (node, &sets->all)
        send_set(set_of(node), worker);
}

struct text key_sets_find(const struct key_sets *sets, struct text issuer)
{
    const struct key_set *set = find_set(sets, issuer);
    return set ? buffer_text(&set->jwks) : TEXT("");
}

struct key_sets *key_sets_new(struct event_base *base, const struct config *config,
                              struct outgoing *outgoing, const struct worker_list *workers,
                              int history_fd, struct callback changed)
{
    struct key_sets *sets = malloc(sizeof *sets);
    if (!sets)
        return NULL;
    *sets = (struct key_sets){.base = base,
                              .outgoing = outgoing,
                              .workers = workers,
                              .changed = changed,
                              .files = {.base = base, .folder = history_fd}};
    list_init(&sets->all);
    key_sets_configure(sets, config);
    list_for_each (node, &sets->all) {
        struct buffer saved = {0};
        key_files_load(&sets->files, set_of(node)->source, &saved);
        if (saved.length > 0)
            adopt(set_of(node), buffer_text(&saved));
        buffer_free(&saved);
    }
    return sets;
}

void key_sets_free(struct key_sets *sets)
{
    if (!sets)
        return;
    list_for_each (node, &sets->all)
        free_set(set_of(node));
    key_files_close(&sets->files);
    free(sets);
}
