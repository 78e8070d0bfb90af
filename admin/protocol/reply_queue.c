/* Keeps replies in request order. A reply that is first in the queue, as nearly all are, is written
 * directly to the output buffer. Any other is held in a buffer of its own until those before it are
 * ready. */
#include "admin/protocol/reply_queue.h"

#include <event2/event.h>
#include <stdlib.h>

#define MAX_PENDING 4096
#define MAX_PENDING_BYTES (1u << 20)

struct reply {
    struct list node;
    struct reply_queue *queue; /* NULL once the connection has closed */
    bool is_ready;
    struct buffer line;                        /* holds the reply while it waits for earlier ones */
    const char *warned_field, *warned_problem; /* NULL if there is no warning */
    struct command_origin origin;
    size_t ref_length;
    char ref[]; /* followed by the origin's texts */
};

void reply_queue_init(struct reply_queue *queue, struct output_buffer *output, struct event *wake)
{
    *queue = (struct reply_queue){.output = output, .wake = wake};
    list_init(&queue->pending);
}

static void reply_free(struct reply *reply)
{
    buffer_free(&reply->line);
    free(reply);
}

void reply_queue_abandon(struct reply_queue *queue)
{
    for (struct list *node; (node = list_take(&queue->pending));) {
        struct reply *reply = container_of(node, struct reply, node);
        reply->queue = NULL;
        if (reply->is_ready)
            reply_free(reply);
    }
}

bool reply_queue_is_full(const struct reply_queue *queue)
{
    return queue->count >= MAX_PENDING || queue->bytes >= MAX_PENDING_BYTES;
}

struct text reply_queue_first_ref(const struct reply_queue *queue)
{
    if (list_is_empty(&queue->pending))
        return TEXT("");
    const struct reply *reply = container_of(queue->pending.next, struct reply, node);
    return (struct text){reply->ref, reply->ref_length};
}

struct reply *reply_begin(struct reply_queue *queue, struct text ref,
                          const struct command_origin *origin)
{
    size_t bytes = ref.length + command_origin_bytes(origin);
    struct reply *reply = malloc(sizeof *reply + bytes);
    if (!reply) {
        queue->output->lines.failed = true;
        return NULL;
    }
    *reply = (struct reply){.queue = queue, .ref_length = ref.length};
    if (ref.length > 0)
        memcpy(reply->ref, ref.bytes, ref.length);
    reply->origin = command_origin_copy(origin, reply->ref + ref.length);
    list_append(&queue->pending, &reply->node);
    queue->count++;
    queue->bytes += bytes;
    return reply;
}

void reply_warn(struct reply *reply, const char *field, const char *problem)
{
    reply->warned_field = field;
    reply->warned_problem = problem;
}

static void append_warning(const struct reply *reply, struct buffer *out)
{
    struct buffer sentence = {0};
    buffer_printf(&sentence, "\"%s\" %s", reply->warned_field, reply->warned_problem);
    buffer_append_text(out, TEXT(",\"warnings\":["));
    buffer_append_json(out, buffer_text(&sentence));
    buffer_append_text(out, TEXT("]"));
    buffer_free(&sentence);
}

static struct buffer *begin_line(struct reply *reply, bool ok)
{
    bool is_first = reply->queue && reply->queue->pending.next == &reply->node;
    struct buffer *out = is_first ? &reply->queue->output->lines : &reply->line;
    buffer_append_text(out, ok ? TEXT("{\"ok\":true") : TEXT("{\"ok\":false"));
    if (reply->ref_length > 0) {
        buffer_append_text(out, TEXT(",\"ref\":"));
        buffer_append(out, reply->ref, reply->ref_length);
    }
    if (ok && reply->warned_field)
        append_warning(reply, out);
    return out;
}

static void move_ready_to_output(struct reply_queue *queue)
{
    while (!list_is_empty(&queue->pending) &&
           container_of(queue->pending.next, struct reply, node)->is_ready) {
        struct reply *reply = container_of(list_take(&queue->pending), struct reply, node);
        buffer_append_text(&queue->output->lines, buffer_text(&reply->line));
        queue->output->lines.failed |= reply->line.failed;
        queue->count--;
        queue->bytes -= reply->ref_length + command_origin_bytes(&reply->origin);
        reply_free(reply);
    }
    event_active(queue->wake, 0, 0);
}

static void end_line(struct reply *reply, struct buffer *out)
{
    buffer_append_text(out, TEXT("}\n"));
    reply->is_ready = true;
    if (reply->queue)
        move_ready_to_output(reply->queue);
    else
        reply_free(reply);
}

void reply_succeed(struct reply *reply, struct text members)
{
    struct buffer *out = begin_line(reply, true);
    buffer_append_text(out, members);
    end_line(reply, out);
}

void reply_fail(struct reply *reply, const struct error *error)
{
    command_origin_record_refusal(&reply->origin, error);
    if (reply->queue)
        reply->queue->last_code = error->code;
    struct buffer *out = begin_line(reply, false);
    buffer_append_text(out, TEXT(",\"error\":"));
    error_append_json(out, error);
    end_line(reply, out);
}

static void on_outcome(void *owner, uint64_t shape, const struct outcome *outcome)
{
    struct reply *reply = owner;
    if (outcome->error) {
        reply_fail(reply, outcome->error);
        return;
    }
    struct buffer *out = begin_line(reply, true);
    if (shape == REPLY_ID) {
        /* An id is URL-safe, so it needs no escapes. */
        buffer_append_text(out, TEXT(",\"id\":\""));
        buffer_append_text(out, outcome->id);
        buffer_append_text(out, TEXT("\""));
    } else if (shape == REPLY_UPGRADED) {
        buffer_append_text(out, TEXT(",\"version\":"));
        buffer_append_json(out, outcome->id);
        buffer_printf(out, ",\"streams_kept\":%s", outcome->count ? "true" : "false");
    } else if (shape != REPLY_PLAIN) {
        static const char *const counts[] = {
            [REPLY_CLOSED] = "closed", [REPLY_DELETED] = "deleted", [REPLY_BYTES] = "bytes"};
        buffer_printf(out, ",\"%s\":", counts[shape]);
        buffer_append_decimal(out, outcome->count);
    }
    end_line(reply, out);
}

struct completion reply_completion(struct reply *reply, enum reply_shape shape)
{
    return (struct completion){on_outcome, reply, shape};
}
