/* The data behind ssectl top: the replies of the latest round, and the rates between rounds. */
#include "admin/ssectl/commands/top.h"

#include "base/util/clock.h"

#include <stdio.h>

#define MAX_STUCK_OR_LEAKED 200
#define MAX_TOPICS 50
#define CLOSE_REF REPORT_COUNT

void top_model_free(struct top_model *model)
{
    for (size_t i = 0; i < REPORT_COUNT; i++)
        json_decref(model->reports[i]);
    json_decref(model->stuck_or_leaked);
}

void top_model_ask(const struct top_model *model, struct buffer *out)
{
    static const char *const names[REPORT_COUNT] = {
        [REPORT_STATS] = "stats", [REPORT_HEALTH] = "health", [REPORT_LEAKED] = "leaked",
        [REPORT_STUCK] = "stuck", [REPORT_TOPICS] = "topics",
    };
    for (enum top_report report = 0; report < REPORT_COUNT; report++) {
        request_begin(out, names[report]);
        buffer_printf(out, ",\"ref\":%u", report);
        if (report == REPORT_LEAKED || report == REPORT_STUCK)
            buffer_printf(out, ",\"limit\":%d", MAX_STUCK_OR_LEAKED);
        if (report == REPORT_TOPICS)
            buffer_printf(out, ",\"limit\":%d,\"sort\":\"%s\"", MAX_TOPICS,
                          model->topics_by_rate ? "rate" : "subscribers");
        request_end(out);
    }
}

void top_model_ask_close(const struct top_model *model, struct buffer *out)
{
    request_begin(out, "close");
    buffer_printf(out, ",\"ref\":%d", CLOSE_REF);
    request_add_text(out, "id", text_from(model->close_id));
    request_end(out);
}

static void add_rates(struct top_model *model, const json_t *before, const json_t *now)
{
    static const char *const paths[] = {
#define X(symbol, path) path,
        TOP_RATES(X)
#undef X
    };
    /* Measure the interval by the broker's uptime, so that a late reply does not distort a rate. */
    uint64_t ms = clock_since(reply_number(now, "uptime_ms"), reply_number(before, "uptime_ms"));
    if (reply_number(before, "master.pid") != reply_number(now, "master.pid"))
        model->rate_samples = 0;
    else if (ms > 0) {
        for (size_t i = 0; i < RATE_COUNT; i++) {
            double *rates = model->rates[i];
            uint64_t count =
                clock_since(reply_number(now, paths[i]), reply_number(before, paths[i]));
            memmove(rates, rates + 1, (TOP_RATE_SAMPLES - 1) * sizeof *rates);
            rates[TOP_RATE_SAMPLES - 1] = (double)count * 1000 / (double)ms;
        }
        model->rate_samples = min_u64(model->rate_samples + 1, TOP_RATE_SAMPLES);
    }
}

static void gather_stuck_or_leaked(struct top_model *model)
{
    json_t *stuck_or_leaked = json_array();
    (void)json_array_extend(stuck_or_leaked,
                            json_object_get(model->reports[REPORT_LEAKED], "streams"));
    (void)json_array_extend(stuck_or_leaked,
                            json_object_get(model->reports[REPORT_STUCK], "streams"));

    const char *id = reply_string(json_array_get(model->stuck_or_leaked, model->selected), "id");
    size_t count = json_array_size(stuck_or_leaked);
    model->selected = count ? min_u64(model->selected, count - 1) : 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(reply_string(json_array_get(stuck_or_leaked, i), "id"), id) == 0)
            model->selected = i;
    json_decref(model->stuck_or_leaked);
    model->stuck_or_leaked = stuck_or_leaked;
}

static void store_report(struct top_model *model, enum top_report report, json_t *reply)
{
    if (report == REPORT_STATS && model->reports[report])
        add_rates(model, model->reports[report], reply);
    json_decref(model->reports[report]);
    model->reports[report] = json_incref(reply);
    if (report == REPORT_COUNT - 1) {
        gather_stuck_or_leaked(model);
        model->rounds++;
        model->updated_wall_ms = clock_wall_ms();
        model->outage[0] = '\0';
    }
}

void top_model_update(struct top_model *model, struct text line)
{
    json_t *reply = reply_parse(line);
    uint64_t ref = reply_number(reply, "ref");
    if (!reply_is_true(reply, "ok"))
        (void)snprintf(model->notice, sizeof model->notice, "The broker refused: %s",
                       reply_string(reply, "error.message"));
    else if (ref == CLOSE_REF)
        (void)snprintf(model->notice, sizeof model->notice, "%s",
                       reply_number(reply, "closed")
                           ? "Closed. If it takes no bytes, it goes within liveness.drain_timeout."
                           : "It was already ending.");
    if (ref < REPORT_COUNT)
        store_report(model, (enum top_report)ref, reply);
    json_decref(reply);
}
