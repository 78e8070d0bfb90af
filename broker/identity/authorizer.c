/* A question is on one of three lists in turn: queued, calling and kept. It is in the hash table
 * throughout, where a repeat of it finds it. */
#include "broker/identity/authorizer.h"

#include "base/crypto/claims.h"
#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/util/clock.h"
#include "base/util/list.h"
#include "base/util/random.h"

#include <stdlib.h>

/* The limits on the questions that have no answer yet, with their askers, and on those that do. */
#define MAX_OPEN_BYTES (4u << 20)
#define MAX_KEPT_BYTES (16u << 20)

struct question {
    struct hash_node by_text, by_subject;
    struct list link;
    struct authorizer *authorizer;
    size_t bytes; /* what it counts against its limit */
    /* Monotonic. A queued question is not worth sending after this, and a kept one is stale. */
    uint64_t until_ms;

    struct askers askers;
    struct outgoing_call *call;

    bool is_kept;
    struct message_answer answer; /* its text points into `kept` */
    struct buffer kept;           /* the answer's text, and then its subject */
    struct text subject;          /* if it is not empty, by_subject is in its table */

    size_t header_bytes, text_bytes;
    char text[]; /* the request's headers, and then its body */
};

struct authorizer {
    const struct config *config;
    struct outgoing *outgoing;
    const struct worker_list *workers;
    const struct revocations *revoked;
    struct hash_key key;
    struct hash_table by_text, by_subject;
    struct list queued, calling, kept; /* oldest first */
    size_t open_bytes, kept_bytes;
};

static struct question *question_of(struct list *link)
{
    return container_of(link, struct question, link);
}

static struct text text_of(const struct hash_node *node)
{
    const struct question *question = container_of(node, const struct question, by_text);
    return (struct text){question->text, question->text_bytes};
}

static struct text subject_of(const struct hash_node *node)
{
    return container_of(node, const struct question, by_subject)->subject;
}

static void drop(struct question *question)
{
    struct authorizer *authorizer = question->authorizer;
    askers_answer(&question->askers, authorizer->workers,
                  answer_retry("auth.authorize_url gave no answer; try again"));
    outgoing_cancel(question->call);
    *(question->is_kept ? &authorizer->kept_bytes : &authorizer->open_bytes) -= question->bytes;
    list_remove(&question->link);
    hash_table_remove(&authorizer->by_text, &question->by_text);
    if (question->subject.length > 0)
        hash_table_remove(&authorizer->by_subject, &question->by_subject);
    buffer_free(&question->kept);
    free(question);
}

static void drop_all(struct list *questions)
{
    list_for_each (node, questions)
        drop(question_of(node));
}

/* The cause is for the operator. It may name internal hosts, so the client is not told it. */
static void fail(struct question *question, const char *cause)
{
    activity_count_result(ACTIVITY_AUTHORIZE_CALLS, false);
    degradation_report(DEGRADED_AUTHORIZE_FAILING, "%s", cause);
    drop(question);
}

void authorizer_tick(struct authorizer *authorizer)
{
    uint64_t now_ms = clock_monotonic_ms();
    list_for_each (node, &authorizer->kept) {
        if (authorizer->kept_bytes <= MAX_KEPT_BYTES && now_ms < question_of(node)->until_ms)
            break;
        drop(question_of(node));
    }
}

/* Answers the askers, and keeps the answer for those that follow. */
static void settle(struct question *question, enum error_code code, struct text text,
                   const struct claims *claims)
{
    struct authorizer *authorizer = question->authorizer;
    activity_count_result(ACTIVITY_AUTHORIZE_CALLS, true);
    question->answer.code = code;
    question->answer.text = text;
    askers_answer(&question->askers, authorizer->workers, question->answer);

    struct text subject = claims ? claims->subject : TEXT_ABSENT;
    buffer_append_text(&question->kept, text);
    if (subject.bytes)
        buffer_append_text(&question->kept, subject);
    if (question->kept.failed ||
        (subject.length > 0 && !hash_table_insert(&authorizer->by_subject, &question->by_subject,
                                                  hash_text(&authorizer->key, subject)))) {
        drop(question);
        return;
    }
    question->answer.text.bytes = question->kept.bytes;
    question->subject = text_skip(buffer_text(&question->kept), text.length);

    /* A reused answer must leave its stream some time before it expires. */
    uint64_t reuse_ms = authorizer->config->auth.authorize_reuse_ms;
    if (claims)
        reuse_ms = min_u64(reuse_ms, clock_since(claims->expires_ms, clock_wall_ms()) / 2);
    question->until_ms = clock_monotonic_ms() + reuse_ms;
    question->is_kept = true;
    authorizer->open_bytes -= question->bytes;
    question->bytes = sizeof *question + question->text_bytes + question->kept.capacity;
    authorizer->kept_bytes += question->bytes;
    list_remove(&question->link);
    list_append(&authorizer->kept, &question->link);
    authorizer_tick(authorizer);
}

static void accept_answer(struct question *question, struct text body)
{
    struct error error;
    struct claims *claims = claims_from_answer(body, question->answer.issued_us, &error);
    const struct revocations *revoked = question->authorizer->revoked;
    if (!claims)
        fail(question, error.message);
    else if (claims->subject.bytes &&
             revocations_refuse(revoked, claims->subject, claims->issued_us, clock_wall_ms()))
        drop(question);
    else
        settle(question, ERROR_NONE, body, claims);
    free(claims);
}

static void start_calls(struct authorizer *authorizer);

static void on_response(void *context, const struct outgoing_response *response)
{
    struct question *question = context;
    struct authorizer *authorizer = question->authorizer;
    question->call = NULL;
    if (response->status == 200)
        accept_answer(question, response->body);
    else if (response->status == 401)
        settle(question, ERROR_UNAUTHORIZED, TEXT("the application answered 401: sign in"), NULL);
    else if (response->status == 403)
        settle(question, ERROR_FORBIDDEN, TEXT("the application answered 403 for these topics"),
               NULL);
    else
        fail(question, response->failure);
    start_calls(authorizer);
}

static void start_call(struct question *question)
{
    struct authorizer *authorizer = question->authorizer;
    const struct outgoing_request request = {
        .endpoint = {.kind = ENDPOINT_AUTHORIZE},
        .headers = {question->text, question->header_bytes},
        .body = text_skip(text_of(&question->by_text), question->header_bytes),
    };
    struct error error;
    /* The answer counts as issued now, before the application looks at the session. A revocation
     * during the call then refuses it. */
    question->answer.issued_us = clock_wall_us();
    question->call = outgoing_send(authorizer->outgoing, &request, on_response, question, &error);
    list_remove(&question->link);
    list_append(&authorizer->calling, &question->link);
    if (!question->call)
        fail(question, error.message);
}

static void start_calls(struct authorizer *authorizer)
{
    uint64_t now_ms = clock_monotonic_ms();
    list_for_each (node, &authorizer->queued) {
        if (now_ms >= question_of(node)->until_ms)
            fail(question_of(node), "clients waited for a free call until outgoing.timeout");
        else if (outgoing_has_room(authorizer->outgoing, ENDPOINT_AUTHORIZE))
            start_call(question_of(node));
        else
            break;
    }
}

/* Returns NULL if memory runs out. */
static struct question *queue_question(struct authorizer *authorizer, struct text text,
                                       size_t header_bytes, uint64_t hash)
{
    struct question *question = malloc(sizeof *question + text.length);
    if (!question)
        return NULL;
    *question = (struct question){
        .authorizer = authorizer,
        .bytes = sizeof *question + text.length,
        .until_ms = clock_monotonic_ms() + authorizer->config->outgoing.timeout_ms,
        .header_bytes = header_bytes,
        .text_bytes = text.length,
    };
    text_copy(question->text, text);
    if (!hash_table_insert(&authorizer->by_text, &question->by_text, hash)) {
        free(question);
        return NULL;
    }
    list_append(&authorizer->queued, &question->link);
    authorizer->open_bytes += question->bytes;
    return question;
}

/* Returns false if the asker has been neither answered nor queued. */
static bool ask_question(struct authorizer *authorizer, struct text text, size_t header_bytes,
                         struct asker asker)
{
    uint64_t hash = hash_text(&authorizer->key, text);
    struct hash_node *node = hash_table_find(&authorizer->by_text, hash, text, text_of);
    struct question *question = node ? container_of(node, struct question, by_text) : NULL;
    if (question && question->is_kept) {
        if (clock_monotonic_ms() < question->until_ms) {
            asker_answer(asker, authorizer->workers, question->answer);
            return true;
        }
        drop(question);
        question = NULL;
    }
    if (authorizer->open_bytes > MAX_OPEN_BYTES) {
        degradation_report(DEGRADED_AUTHORIZE_FAILING, "too many clients are waiting for it");
        return false;
    }
    question = question ? question : queue_question(authorizer, text, header_bytes, hash);
    if (!question || !askers_add(&question->askers, asker))
        return false;
    question->bytes += sizeof asker;
    authorizer->open_bytes += sizeof asker;
    return true;
}

/* The HTTP parsers let no line break into a value, but the master does not rely on a worker. */
static void append_header(struct buffer *out, const char *name, struct text value)
{
    if (value.length > 0 && !memchr(value.bytes, '\n', value.length) &&
        !memchr(value.bytes, '\r', value.length))
        buffer_printf(out, "%s: %.*s\n", name, TEXT_FORMAT(value));
}

void authorizer_ask(struct authorizer *authorizer, const struct message_ask *ask,
                    struct asker asker)
{
    struct buffer text = {0};
    append_header(&text, "Cookie", ask->cookie);
    append_header(&text, "Authorization", ask->authorization);
    size_t header_bytes = text.length;
    buffer_append_text(&text, ask->body);
    if (text.failed || !ask_question(authorizer, buffer_text(&text), header_bytes, asker))
        asker_answer(
            asker, authorizer->workers,
            answer_retry("too many clients are waiting for auth.authorize_url; try again"));
    buffer_free(&text);
    start_calls(authorizer);
}

void authorizer_revoke(struct authorizer *authorizer, struct text subject)
{
    uint64_t hash = hash_text(&authorizer->key, subject);
    for (struct hash_node *node;
         (node = hash_table_find(&authorizer->by_subject, hash, subject, subject_of));)
        drop(container_of(node, struct question, by_subject));
}

void authorizer_configure(struct authorizer *authorizer, const struct config *config)
{
    authorizer->config = config;
    drop_all(&authorizer->kept);
}

struct authorizer *authorizer_new(const struct config *config, struct outgoing *outgoing,
                                  const struct worker_list *workers,
                                  const struct revocations *revoked)
{
    struct authorizer *authorizer = malloc(sizeof *authorizer);
    if (!authorizer)
        return NULL;
    *authorizer = (struct authorizer){
        .config = config, .outgoing = outgoing, .workers = workers, .revoked = revoked};
    list_init(&authorizer->queued);
    list_init(&authorizer->calling);
    list_init(&authorizer->kept);
    if (random_fill(&authorizer->key, sizeof authorizer->key))
        return authorizer;
    free(authorizer);
    return NULL;
}

bool authorizer_is_idle(const struct authorizer *authorizer)
{
    return list_is_empty(&authorizer->queued) && list_is_empty(&authorizer->calling);
}

void authorizer_free(struct authorizer *authorizer)
{
    if (!authorizer)
        return;
    drop_all(&authorizer->queued);
    drop_all(&authorizer->calling);
    drop_all(&authorizer->kept);
    hash_table_free(&authorizer->by_text, NULL);
    hash_table_free(&authorizer->by_subject, NULL);
    free(authorizer);
}
