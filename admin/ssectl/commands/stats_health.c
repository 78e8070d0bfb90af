/* ssectl stats and ssectl health. */
#include "admin/ssectl/commands/stats_health.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/commands/commands.h"
#include "admin/ssectl/output/explain.h"
#include "admin/ssectl/output/table.h"

void stats_put_count(struct canvas *canvas, enum style style, uint64_t count, const char *name)
{
    canvas_put(canvas, count ? style : STYLE_PLAIN, "%s %s", format_count(count).text, name);
    canvas_pad(canvas, STYLE_PLAIN, canvas->column + 3);
}

void stats_put_counts(struct canvas *canvas, const char *label, json_t *counts)
{
    struct buffer words = {0};
    const char *name;
    json_t *value;
    json_object_foreach (counts, name, value)
        if (json_integer_value(value) > 0)
            buffer_printf(&words, "%s%s %s", words.length ? ", " : "",
                          format_count((uint64_t)json_integer_value(value)).text, name);
    explain_label(canvas, label);
    canvas_wrap(canvas, STYLE_PLAIN, EXPLAIN_INDENT, "%.*s",
                TEXT_FORMAT(words.length ? buffer_text(&words) : TEXT("-")));
    buffer_free(&words);
}

void stats_put_history(struct canvas *canvas, const json_t *stats)
{
    uint64_t events = reply_number(stats, "history.events");
    explain_label(canvas, "History");
    canvas_put(canvas, STYLE_PLAIN, "%s event%s in %s", format_count(events).text, plural(events),
               format_bytes(reply_number(stats, "history.bytes")).text);
    if (events > 0)
        canvas_put(canvas, STYLE_PLAIN, ", the oldest from %s ago",
                   format_duration(reply_number(stats, "history.oldest_age_ms")).text);
    canvas_newline(canvas);
}

void stats_put_redis(struct canvas *canvas, const json_t *stats)
{
    if (!json_object_get(stats, "redis"))
        return;
    bool connected = reply_is_true(stats, "redis.connected");
    explain_label(canvas, "Redis");
    canvas_put(canvas, connected ? STYLE_PLAIN : STYLE_BAD, "%s   ",
               connected ? "connected" : "not connected");
    /* While Redis is disconnected, the number of waiting events is unknown. */
    if (connected)
        stats_put_count(canvas, STYLE_WARNING, reply_number(stats, "redis.lag_events"), "behind");
    else
        canvas_put(canvas, STYLE_PLAIN, "last up to date %s ago   ",
                   format_duration(reply_number(stats, "redis.lag_ms")).text);
    stats_put_count(canvas, STYLE_PLAIN, reply_number(stats, "redis.reconnects"), "reconnects");
    canvas_newline(canvas);
}

void stats_put_workers(struct canvas *canvas, const json_t *stats, size_t most)
{
    static const struct column columns[] = {
        {.title = "WORKER", .field = "pid"},
        {.title = "STREAMS", .field = "streams", .format = CELL_COUNT},
        {.title = "LAST TURN", .field = "loop_age_ms", .format = CELL_DURATION},
        {.title = "RESTARTS", .field = "restarts", .format = CELL_COUNT},
        {0},
    };
    const json_t *workers = json_object_get(stats, "workers");
    struct table table = {.columns = columns};
    table_measure(&table, workers);
    table_put_titles(&table, canvas);
    size_t count = json_array_size(workers), shown = 0;
    size_t room = count > most && most > 1 ? most - 1 : most;
    /* Two passes: the stalled workers, then the others. */
    for (size_t i = 0; i < 2 * count && shown < room; i++) {
        const json_t *worker = json_array_get(workers, i < count ? i : i - count);
        bool stalled = reply_is_true(worker, "stalled");
        if (stalled == (i < count)) {
            table_put_row(&table, canvas, worker, stalled ? STYLE_BAD : STYLE_PLAIN);
            shown++;
        }
    }
    if (shown < count && shown < most)
        canvas_line(canvas, STYLE_DIM, "and %zu more", count - shown);
}

static void put_streams(struct canvas *canvas, const json_t *stats)
{
    explain_label(canvas, "Streams");
    stats_put_count(canvas, STYLE_BOLD, reply_number(stats, "streams.live"), "live");
    stats_put_count(canvas, STYLE_WARNING, reply_number(stats, "streams.stuck"), "stuck");
    stats_put_count(canvas, STYLE_BAD, reply_number(stats, "streams.leaked"), "leaked");
    stats_put_count(canvas, STYLE_PLAIN, reply_number(stats, "streams.opened"), "opened");
    stats_put_count(canvas, STYLE_PLAIN, reply_number(stats, "streams.completed"), "completed");
    canvas_newline(canvas);
    stats_put_counts(canvas, "States", reply_get(stats, "streams.by_state"));
    stats_put_counts(canvas, "Protocols", reply_get(stats, "streams.by_protocol"));
    stats_put_counts(canvas, "Ended", reply_get(stats, "streams.by_reason"));
}

static enum status print_stats(struct canvas *canvas, const json_t *stats)
{
    explain_label(canvas, "Broker");
    canvas_line(canvas, STYLE_PLAIN, "version %s, up %s%s", reply_string(stats, "version"),
                format_duration(reply_number(stats, "uptime_ms")).text,
                reply_is_true(stats, "draining") ? ", shutting down" : "");
    put_streams(canvas, stats);

    explain_label(canvas, "Events");
    stats_put_count(canvas, STYLE_PLAIN, reply_number(stats, "events.published"), "published");
    stats_put_count(canvas, STYLE_PLAIN, reply_number(stats, "events.delivered"), "delivered");
    stats_put_count(canvas, STYLE_WARNING, reply_number(stats, "events.gaps"), "gaps");
    stats_put_count(canvas, STYLE_PLAIN, reply_number(stats, "heartbeats"), "heartbeats");
    canvas_newline(canvas);
    stats_put_history(canvas, stats);
    stats_put_redis(canvas, stats);

    uint64_t leaks = reply_number(stats, "streams.leaked_total");
    explain_label(canvas, "Audit");
    canvas_line(canvas, STYLE_PLAIN, "last pass %s ago, kernel witness %s, %s leak%s found so far",
                format_duration(reply_number(stats, "audit.age_ms")).text,
                reply_string(stats, "audit.kernel"), format_count(leaks).text, plural(leaks));
    canvas_newline(canvas);
    stats_put_workers(canvas, stats, SIZE_MAX);
    return STATUS_DONE;
}

enum status run_stats(const struct command_line *command_line)
{
    return request_run(command_line, print_stats);
}

static void put_sentences(struct canvas *canvas, const char *prefix, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        canvas_line(canvas, STYLE_PLAIN, "  %s%.*s", prefix,
                    TEXT_FORMAT(text_from(json_string_value(json_array_get(sentences, i)))));
}

static enum status print_health(struct canvas *canvas, const json_t *reply)
{
    bool healthy = reply_is_true(reply, "healthy");
    canvas_line(canvas, healthy ? STYLE_GOOD : STYLE_BAD, "%s", healthy ? "healthy" : "unhealthy");
    put_sentences(canvas, "", json_object_get(reply, "problems"));
    put_sentences(canvas, "warning: ", json_object_get(reply, "warnings"));
    return healthy ? STATUS_DONE : STATUS_REFUSED;
}

enum status run_health(const struct command_line *command_line)
{
    return request_run(command_line, print_health);
}
