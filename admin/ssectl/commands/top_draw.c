/* Lays out the screen of ssectl top. Stuck and leaked streams get space first, and the tables of
 * workers and topics share the rest. */
#include "admin/ssectl/commands/top.h"

#include "admin/ssectl/commands/stats_health.h"
#include "admin/ssectl/output/explain.h"
#include "admin/ssectl/output/table.h"

#include <stdlib.h>

#define MAX_ERRORS 3
#define MAX_PREFIXES 5
#define WORKERS_WIDTH 40
#define MIN_TOPICS_WIDTH 37
#define MIN_LOWER_ROWS 4
#define TALL_HEIGHT 30
#define CHART_COLUMN 66

static const struct column stuck_or_leaked_columns[] = {
    {.title = "ID", .field = "id"},
    {.title = "VERDICT", .field = "verdict", .format = CELL_VERDICT, .drop_priority = 7},
    {.title = "CAUSE", .field = "cause", .format = CELL_VERDICT},
    {.title = "FOR", .field = "stuck_ms", .format = CELL_DURATION, .drop_priority = 1},
    {.title = "BEHIND", .field = "behind", .format = CELL_COUNT, .drop_priority = 2},
    {.title = "WORKER", .field = "worker", .drop_priority = 5},
    {.title = "PROTOCOL", .field = "protocol", .drop_priority = 6},
    {.title = "PEER", .field = "peer", .drop_priority = 3},
    {.title = "SUBJECT", .field = "subject", .shrinkable = true},
    {.title = "TOPICS", .field = "topics", .shrinkable = true},
    {0},
};

static const struct column topic_columns[] = {
    {.title = "BUSIEST TOPICS", .field = "topic", .shrinkable = true},
    {.title = "SUBSCRIBERS", .field = "subscribers", .format = CELL_COUNT},
    {.title = "EVENTS/S", .field = "rate", .format = CELL_RATE},
    {.title = "RETAINED", .field = "events", .format = CELL_COUNT, .drop_priority = 1},
    {0},
};

static const struct column prefix_columns[] = {
    {.title = "BUSIEST PREFIXES", .field = "prefix", .format = CELL_PREFIX, .shrinkable = true},
    {.title = "EVENTS/S", .field = "rate", .format = CELL_RATE},
    {.title = "BYTES/S", .field = "bytes_rate", .format = CELL_BYTES},
    {0},
};

static struct canvas pane(const struct canvas *canvas, size_t width)
{
    return (struct canvas){.width = width, .colour = canvas->colour};
}

/* Moves up to `most` lines of `from` to the end of `canvas`, and empties `from`. */
static void place(struct canvas *canvas, struct canvas *from, size_t most)
{
    struct text rest = buffer_text(&from->bytes), line;
    for (size_t i = 0; i < min_u64(from->row, most) && text_split(&rest, '\n', &line); i++) {
        buffer_append_text(&canvas->bytes, line);
        canvas_newline(canvas);
    }
    buffer_free(&from->bytes);
}

static void put_heading(struct canvas *canvas, const struct top_model *model)
{
    const json_t *stats = model->reports[REPORT_STATS], *health = model->reports[REPORT_HEALTH];
    canvas_put(canvas, STYLE_BOLD, "sse-broker %s  ", reply_string(stats, "version"));
    if (model->outage[0])
        canvas_put(canvas, STYLE_BAD, "NO ANSWER");
    else if (reply_is_true(health, "healthy"))
        canvas_put(canvas, STYLE_GOOD, "HEALTHY");
    else
        canvas_put(canvas, STYLE_BAD, "UNHEALTHY");
    canvas_line(canvas, STYLE_DIM, "  up %s  as of %s",
                format_duration(reply_number(stats, "uptime_ms")).text,
                format_time(model->updated_wall_ms).text);

    const json_t *errors = json_object_get(health, "problems");
    if (model->outage[0])
        canvas_wrap(canvas, STYLE_BAD, 0, "%s", model->outage);
    for (size_t i = 0; !model->outage[0] && i < min_u64(json_array_size(errors), MAX_ERRORS); i++)
        canvas_line(canvas, STYLE_BAD, "! %.*s",
                    TEXT_FORMAT(text_from(json_string_value(json_array_get(errors, i)))));
}

static bool terminal_has_blocks(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && value[0])
            return strcasestr(value, "UTF-8") || strcasestr(value, "UTF8");
    }
    return false;
}

/* Ends the line with a bar chart of the rate's recent samples, scaled to their peak. */
static void put_chart(struct canvas *canvas, const struct top_model *model, enum top_rate rate)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    size_t start = max_u64(canvas->column, CHART_COLUMN);
    size_t count = canvas->width > start && terminal_has_blocks() ? canvas->width - start : 0;
    count = min_u64(count, model->rate_samples);
    const double *rates = model->rates[rate] + TOP_RATE_SAMPLES - count;
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = rates[i] > peak ? rates[i] : peak;
    canvas_pad(canvas, STYLE_PLAIN, start);
    for (size_t i = 0; peak > 0 && i < count; i++) {
        size_t level = rates[i] > 0 ? 1 + (size_t)(rates[i] / peak * 5) : 0;
        canvas_put(canvas, level ? STYLE_ACCENT : STYLE_DIM, "%s", blocks[level]);
    }
    canvas_newline(canvas);
}

static void put_rate(struct canvas *canvas, const struct top_model *model, enum top_rate rate,
                     const char *name)
{
    double value = model->rates[rate][TOP_RATE_SAMPLES - 1];
    struct short_text label =
        rate == RATE_BYTES ? format_bytes((uint64_t)value) : format_rate(value);
    canvas_put(canvas, STYLE_PLAIN, "%s/s %s   ", model->rate_samples ? label.text : "-", name);
}

static void put_figures(struct canvas *canvas, const struct top_model *model, bool is_tall)
{
    const json_t *stats = model->reports[REPORT_STATS];
    explain_label(canvas, "Streams");
    stats_put_count(canvas, STYLE_BOLD, reply_number(stats, "streams.live"), "live");
    stats_put_count(canvas, STYLE_WARNING, reply_number(stats, "streams.stuck"), "stuck");
    stats_put_count(canvas, STYLE_BAD, reply_number(stats, "streams.leaked"), "leaked");
    put_rate(canvas, model, RATE_OPENED, "opened");
    put_rate(canvas, model, RATE_ENDED, "ended");
    canvas_newline(canvas);

    explain_label(canvas, "Events");
    put_rate(canvas, model, RATE_PUBLISHED, "published");
    put_rate(canvas, model, RATE_DELIVERED, "delivered");
    put_rate(canvas, model, RATE_BYTES, "sent");
    put_chart(canvas, model, RATE_DELIVERED);

    stats_put_counts(canvas, "States", reply_get(stats, "streams.by_state"));
    if (is_tall) {
        stats_put_counts(canvas, "Ended", reply_get(stats, "streams.by_reason"));
        stats_put_history(canvas, stats);
    }
    stats_put_redis(canvas, stats);
}

static void put_selection(struct canvas *canvas, const json_t *stream)
{
    explain_label(canvas, "Client");
    canvas_line(canvas, STYLE_PLAIN, "%s by %s%s, %s events behind, on worker %s",
                reply_string(stream, "peer"), reply_string(stream, "protocol"),
                reply_is_true(stream, "tls") ? " with TLS" : "",
                format_count(reply_number(stream, "behind")).text,
                format_number(reply_number(stream, "worker")).text);
    explain_cause(canvas, explain_cause_of(stream));
    explain_state_history(canvas, stream);
}

/* Draws `rows` streams, scrolled so that the selected one is visible. `selected` is SIZE_MAX for no
 * selection. */
static void put_stuck_or_leaked(struct canvas *canvas, const struct top_model *model, size_t rows,
                                size_t selected)
{
    const json_t *stats = model->reports[REPORT_STATS];
    size_t count = json_array_size(model->stuck_or_leaked);
    size_t first = selected == SIZE_MAX ? 0 : min_u64(selected / rows * rows, count - rows);
    uint64_t total = reply_number(stats, "streams.stuck") + reply_number(stats, "streams.leaked");
    canvas_put(canvas, STYLE_WARNING, "Stuck and leaked streams");
    if (rows < count || total > count)
        canvas_put(canvas, STYLE_DIM, "  %zu-%zu of %s", first + 1, first + rows,
                   format_count(max_u64(total, count)).text);
    canvas_newline(canvas);

    struct table table = {.columns = stuck_or_leaked_columns};
    table_measure(&table, model->stuck_or_leaked);
    if (canvas->width)
        table_fit(&table, canvas->width - min_u64(canvas->width, 2));
    canvas_put(canvas, STYLE_PLAIN, "  ");
    table_put_titles(&table, canvas);
    for (size_t i = first; i < first + rows; i++) {
        enum style style = i == selected ? STYLE_SELECTED : STYLE_PLAIN;
        canvas_put(canvas, style, i == selected ? "> " : "  ");
        table_put_row(&table, canvas, json_array_get(model->stuck_or_leaked, i), style);
    }
}

static void put_stuck_section(struct canvas *canvas, const struct top_model *model, size_t room)
{
    size_t count = json_array_size(model->stuck_or_leaked);
    if (count == 0) {
        canvas_line(canvas, STYLE_GOOD, "No stuck or leaked streams.");
    } else if (room == SIZE_MAX) {
        put_stuck_or_leaked(canvas, model, count, SIZE_MAX);
        bool explained[CAUSE_COUNT] = {false};
        for (size_t i = 0; i < count; i++) {
            enum stream_cause cause = explain_cause_of(json_array_get(model->stuck_or_leaked, i));
            if (!explained[cause])
                explain_cause(canvas, cause);
            explained[cause] = true;
        }
    } else {
        struct canvas detail = pane(canvas, canvas->width);
        put_selection(&detail, json_array_get(model->stuck_or_leaked, model->selected));
        size_t fixed = 2 + detail.row + MIN_LOWER_ROWS;
        size_t rows = max_u64(room > fixed ? room - fixed : 0, min_u64(3, room / 3 + 1));
        put_stuck_or_leaked(canvas, model, min_u64(rows, count), model->selected);
        place(canvas, &detail, SIZE_MAX);
    }
}

static void put_table(struct canvas *canvas, const struct column *columns, const json_t *rows,
                      size_t most)
{
    struct table table = {.columns = columns};
    table_measure(&table, rows);
    if (canvas->width)
        table_fit(&table, canvas->width);
    table_put_titles(&table, canvas);
    for (size_t i = 0; i < min_u64(json_array_size(rows), most); i++)
        table_put_row(&table, canvas, json_array_get(rows, i), STYLE_PLAIN);
}

/* The prefixes come first: in a flood over many topics, no single topic stands out. */
static void put_topics(struct canvas *canvas, const struct top_model *model, size_t most)
{
    const json_t *report = model->reports[REPORT_TOPICS];
    const json_t *prefixes = json_object_get(report, "prefixes");
    size_t prefix_rows = min_u64(json_array_size(prefixes), min_u64(most / 3, MAX_PREFIXES));
    if (prefix_rows > 0) {
        put_table(canvas, prefix_columns, prefixes, prefix_rows);
        most -= prefix_rows + 1;
    }
    struct column columns[COUNT_OF(topic_columns)];
    memcpy(columns, topic_columns, sizeof columns);
    if (!model->topics_by_rate)
        columns[0].title = "MOST SUBSCRIBED";
    put_table(canvas, columns, json_object_get(report, "topics"), most);
}

static void put_workers_and_topics(struct canvas *canvas, const struct top_model *model,
                                   size_t rows)
{
    const json_t *stats = model->reports[REPORT_STATS];
    if (canvas->width < WORKERS_WIDTH + MIN_TOPICS_WIDTH) {
        stats_put_workers(canvas, stats, rows);
        canvas_newline(canvas);
        put_topics(canvas, model, min_u64(rows, 10));
        return;
    }
    struct canvas left = pane(canvas, WORKERS_WIDTH);
    struct canvas right = pane(canvas, canvas->width - WORKERS_WIDTH);
    stats_put_workers(&left, stats, rows);
    put_topics(&right, model, rows);
    canvas_join(canvas, &left, &right);
}

static void put_key(struct canvas *canvas, const char *key, const char *meaning)
{
    canvas_put(canvas, STYLE_BOLD, "%s", key);
    canvas_put(canvas, STYLE_PLAIN, " %s   ", meaning);
}

static void put_footer(struct canvas *canvas, const struct top_model *model)
{
    if (model->close_id[0]) {
        canvas_put(canvas, STYLE_WARNING, "Close stream %s?   ", model->close_id);
        put_key(canvas, "y", "close it");
        put_key(canvas, "n", "leave it");
    } else if (model->notice[0]) {
        canvas_put(canvas, STYLE_BOLD, "%s", model->notice);
    } else {
        put_key(canvas, "q", "quit");
        if (json_array_size(model->stuck_or_leaked) > 0) {
            put_key(canvas, "c", "close the stream");
            put_key(canvas, "up/down", "select");
        }
        put_key(canvas, "t", model->topics_by_rate ? "topics by subscribers" : "topics by rate");
    }
    canvas_newline(canvas);
}

void top_draw(struct canvas *canvas, const struct top_model *model, size_t height)
{
    struct canvas body = pane(canvas, canvas->width);
    size_t last = height ? height - 1 : SIZE_MAX;
    if (model->rounds == 0) {
        canvas_wrap(&body, STYLE_PLAIN, 0, "%s",
                    model->outage[0] ? model->outage : "Waiting for the broker...");
    } else {
        put_heading(&body, model);
        put_figures(&body, model,
                    !height || height >= TALL_HEIGHT ||
                        json_array_size(model->stuck_or_leaked) == 0);
        canvas_newline(&body);
        put_stuck_section(&body, model, height ? last - min_u64(last, body.row) : SIZE_MAX);
        canvas_newline(&body);
        if (body.row + 1 < last)
            put_workers_and_topics(&body, model, last - body.row - 1);
    }
    place(canvas, &body, last);
    if (!height)
        return;
    while (canvas->row < last)
        canvas_newline(canvas);
    put_footer(canvas, model);
}
