/* Draws the cause of a stuck or leaked stream, and the detailed view of one stream. */
#include "admin/ssectl/output/explain.h"

#include "admin/ssectl/output/table.h"
#include "base/model/cause_advice.h"

enum stream_cause explain_cause_of(const json_t *stream)
{
    for (enum stream_cause cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        if (strcmp(cause_name(cause), reply_string(stream, "cause")) == 0)
            return cause;
    return CAUSE_NONE;
}

void explain_label(struct canvas *canvas, const char *label)
{
    canvas_put(canvas, STYLE_ACCENT, "%s", label);
    canvas_pad(canvas, STYLE_PLAIN, EXPLAIN_INDENT);
}

void explain_cause(struct canvas *canvas, enum stream_cause cause)
{
    if (cause == CAUSE_NONE)
        return;
    explain_label(canvas, "Why");
    canvas_put(canvas, cause_is_leak(cause) ? STYLE_BAD : STYLE_WARNING, "%s:", cause_name(cause));
    canvas_wrap(canvas, STYLE_PLAIN, EXPLAIN_INDENT, "%s.", cause_description(cause));
    explain_label(canvas, "To do");
    canvas_wrap(canvas, STYLE_PLAIN, EXPLAIN_INDENT, "%s", cause_advice[cause].text);
}

void explain_state_history(struct canvas *canvas, const json_t *stream)
{
    const json_t *state_history = json_object_get(stream, "trail");
    struct buffer words = {0};
    for (size_t i = 0; i < json_array_size(state_history); i++) {
        const json_t *step = json_array_get(state_history, i);
        buffer_printf(&words, "%s%s %s ago", i > 0 ? ", " : "", reply_string(step, "state"),
                      format_duration(reply_number(step, "ago_ms")).text);
    }
    explain_label(canvas, "Trail");
    canvas_wrap(canvas, STYLE_PLAIN, EXPLAIN_INDENT, "%.*s", TEXT_FORMAT(buffer_text(&words)));
    buffer_free(&words);
}

static void explain_reason(struct canvas *canvas, const char *name)
{
    for (enum end_reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        if (strcmp(reason_name(reason), name) == 0) {
            explain_label(canvas, "Reason");
            canvas_line(canvas, STYLE_PLAIN, "%s: %s.", name, reason_description(reason));
        }
    }
}

void explain_facts(struct canvas *canvas, const struct column *facts, const json_t *object)
{
    struct buffer value = {0};
    for (const struct column *fact = facts; fact->title; fact++) {
        buffer_clear(&value);
        table_format(&value, fact->format, reply_get(object, fact->field));
        explain_label(canvas, fact->title);
        canvas_put_text(canvas, STYLE_PLAIN, buffer_text(&value), SIZE_MAX);
        canvas_newline(canvas);
    }
    buffer_free(&value);
}

void explain_stream(struct canvas *canvas, const json_t *stream)
{
    static const struct column facts[] = {
        {.title = "Stream", .field = "id"},
        {.title = "State", .field = "state"},
        {.title = "Verdict", .field = "verdict"},
        {.title = "Peer", .field = "peer"},
        {.title = "Protocol", .field = "protocol"},
        {.title = "TLS", .field = "tls"},
        {.title = "Subject", .field = "subject"},
        {.title = "Topics", .field = "topics"},
        {.title = "Worker", .field = "worker"},
        {.title = "Opened", .field = "opened_ms", .format = CELL_TIME},
        {.title = "Age", .field = "age_ms", .format = CELL_DURATION},
        {.title = "Events", .field = "events", .format = CELL_COUNT},
        {.title = "Bytes", .field = "bytes", .format = CELL_BYTES},
        {.title = "Behind", .field = "behind", .format = CELL_COUNT},
        {.title = "Resumed", .field = "resumed_from"},
        {.title = "Last id", .field = "last_id"},
        {.title = "Gaps", .field = "gaps", .format = CELL_COUNT},
        {0},
    };
    explain_facts(canvas, facts, stream);
    explain_state_history(canvas, stream);
    explain_reason(canvas, reply_string(stream, "reason"));
    explain_cause(canvas, explain_cause_of(stream));
}
