/* ssectl streams, stuck, leaked, ended, refused, topics, publishers, history and presence. Each
 * fetches its list page by page. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "admin/ssectl/output/explain.h"
#include "admin/ssectl/output/table.h"
#include "base/model/cause_advice.h"

#include <stdio.h>

#define PAGE_ROWS "1000"

static const struct column live_columns[] = {
    {.title = "ID", .field = "id"},
    {.title = "STATE", .field = "state"},
    {.title = "VERDICT", .field = "verdict", .format = CELL_VERDICT},
    {.title = "PROTOCOL", .field = "protocol"},
    {.title = "PEER", .field = "peer"},
    {.title = "AGE", .field = "age_ms", .format = CELL_DURATION},
    {.title = "EVENTS", .field = "events", .format = CELL_COUNT},
    {.title = "BEHIND", .field = "behind", .format = CELL_COUNT},
    {.title = "SUBJECT", .field = "subject"},
    {.title = "TOPICS", .field = "topics"},
    {0},
};

static const struct column stuck_or_leaked_columns[] = {
    {.title = "ID", .field = "id"},
    {.title = "CAUSE", .field = "cause", .format = CELL_VERDICT},
    {.title = "FOR", .field = "stuck_ms", .format = CELL_DURATION},
    {.title = "BEHIND", .field = "behind", .format = CELL_COUNT},
    {.title = "WORKER", .field = "worker"},
    {.title = "PROTOCOL", .field = "protocol"},
    {.title = "PEER", .field = "peer"},
    {.title = "SUBJECT", .field = "subject"},
    {.title = "TOPICS", .field = "topics"},
    {0},
};

static const struct column ended_columns[] = {
    {.title = "ID", .field = "id"},
    {.title = "REASON", .field = "reason", .format = CELL_VERDICT},
    {.title = "AGO", .field = "ended_ago_ms", .format = CELL_DURATION},
    {.title = "LASTED", .field = "age_ms", .format = CELL_DURATION},
    {.title = "EVENTS", .field = "events", .format = CELL_COUNT},
    {.title = "PROTOCOL", .field = "protocol"},
    {.title = "PEER", .field = "peer"},
    {.title = "SUBJECT", .field = "subject"},
    {.title = "TOPICS", .field = "topics"},
    {0},
};

static const struct column topic_columns[] = {
    {.title = "TOPIC", .field = "topic"},
    {.title = "SUBSCRIBERS", .field = "subscribers", .format = CELL_COUNT},
    {.title = "EVENTS", .field = "events", .format = CELL_COUNT},
    {.title = "EVENTS/S", .field = "rate", .format = CELL_RATE},
    {.title = "FINISHED", .field = "finished"},
    {.title = "BYTES", .field = "bytes", .format = CELL_BYTES},
    {0},
};

static const struct column prefix_columns[] = {
    {.title = "PREFIX", .field = "prefix", .format = CELL_PREFIX},
    {.title = "TOPICS", .field = "topics", .format = CELL_COUNT},
    {.title = "EVENTS", .field = "events", .format = CELL_COUNT},
    {.title = "BYTES", .field = "bytes", .format = CELL_BYTES},
    {.title = "EVENTS/S", .field = "rate", .format = CELL_RATE},
    {0},
};

static const struct column refusal_columns[] = {
    {.title = "TIME", .field = "time_ms", .format = CELL_TIME},
    {.title = "STATUS", .field = "status"},
    {.title = "CODE", .field = "code"},
    {.title = "PEER", .field = "peer"},
    {.title = "SUBJECT", .field = "subject"},
    {.title = "CLAIMED", .field = "claimed_subject"},
    {.title = "PATH", .field = "path"},
    {.title = "TOPICS", .field = "topics"},
    {.title = "MESSAGE", .field = "message"},
    {0},
};

static const struct column publisher_columns[] = {
    {.title = "PEER", .field = "peer"},
    {.title = "EVENTS/S", .field = "rate", .format = CELL_RATE},
    {.title = "BYTES/S", .field = "bytes_rate", .format = CELL_BYTES},
    {.title = "SUBJECT", .field = "subject"},
    {0},
};

static const struct column event_columns[] = {
    {.title = "TIME", .field = "time_ms", .format = CELL_TIME},
    {.title = "ID", .field = "id"},
    {.title = "TOPIC", .field = "topic"},
    {.title = "EVENT", .field = "event"},
    {.title = "DATA", .field = "data"},
    {0},
};

static const struct column member_columns[] = {
    {.title = "SUBJECT", .field = "subject"},
    {.title = "STREAMS", .field = "streams", .format = CELL_COUNT},
    {.title = "INFO", .field = "info", .format = CELL_JSON},
    {0},
};

struct listing {
    const char *field; /* the reply field that holds the rows */
    const char *adjective;
    bool explains_causes, has_gap;
    struct table table;
    struct canvas canvas;
    uint64_t row_count;
    bool causes_seen[CAUSE_COUNT];
};

static void print_page(struct listing *listing, const json_t *rows, bool in_full)
{
    table_measure(&listing->table, rows);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (listing->row_count++ == 0 && !in_full)
            table_put_titles(&listing->table, &listing->canvas);
        if (in_full) {
            explain_stream(&listing->canvas, row);
        } else {
            table_put_row(&listing->table, &listing->canvas, row, STYLE_PLAIN);
            listing->causes_seen[explain_cause_of(row)] = listing->explains_causes;
        }
    }
    canvas_print(&listing->canvas);
}

static void print_ending(struct listing *listing, const char *next)
{
    struct canvas *canvas = &listing->canvas;
    if (listing->row_count == 0)
        canvas_line(canvas, STYLE_PLAIN, "no %s%s%s", listing->adjective,
                    listing->adjective[0] ? " " : "", listing->field);
    bool closable = false;
    for (enum stream_cause cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++) {
        if (listing->causes_seen[cause]) {
            canvas_newline(canvas);
            explain_cause(canvas, cause);
            closable |= cause_advice[cause].closing_helps;
        }
    }
    if (closable) {
        canvas_newline(canvas);
        canvas_line(canvas, STYLE_DIM, "`ssectl streams ID` shows one; `ssectl close ID` ends it.");
    }
    canvas_print(canvas);
    if (listing->has_gap)
        print_error("gap: some events of this range were evicted, or may have been");
    if (next)
        print_error("there are more; use --all, or --after '%s'", next);
}

static void ask_for_page(struct buffer *out, const struct command_line *command_line,
                         const char *after, bool every_page)
{
    request_begin(out, command_line->command->name);
    request_add_arguments(out, command_line, FIELD_BIT(AFTER));
    if (after)
        request_add_text(out, "after", text_from(after));
    if (every_page && !argument_value(command_line, "limit"))
        buffer_append_text(out, TEXT(",\"limit\":" PAGE_ROWS));
    request_end(out);
}

static enum status fetch_pages(struct admin_socket *admin, const struct command_line *command_line,
                               struct listing *listing)
{
    bool every_page = argument_value(command_line, "all") ||
                      !(command_line->json || argument_value(command_line, "limit") ||
                        argument_value(command_line, "sort"));
    const char *after = argument_value(command_line, "after");
    json_t *reply = NULL;
    enum status status;
    do {
        ask_for_page(&admin->output, command_line, after, every_page);
        json_decref(reply);
        status = request_await_reply(admin, command_line->json, &reply);
        after = json_string_value(json_object_get(reply, "next"));
        listing->has_gap |= reply_is_true(reply, "gap");
        if (!command_line->json)
            print_page(listing, json_object_get(reply, listing->field),
                       argument_value(command_line, "id") != NULL);
    } while (after && every_page && !ferror(stdout));

    if (status == STATUS_DONE && !command_line->json)
        print_ending(listing, after);
    json_decref(reply);
    return status;
}

static enum status list(const struct command_line *command_line, const char *field,
                        const char *adjective, const struct column *columns)
{
    struct listing listing = {.field = field,
                              .adjective = adjective,
                              .explains_causes = columns == stuck_or_leaked_columns,
                              .table = {.columns = columns},
                              .canvas = canvas_for_output()};
    struct admin_socket admin;
    enum status status = admin_socket_open(&admin, command_line)
                             ? fetch_pages(&admin, command_line, &listing)
                             : admin_socket_print_error(&admin);
    admin_socket_close(&admin);
    return status;
}

enum status run_streams(const struct command_line *command_line)
{
    return list(command_line, "streams", "live", live_columns);
}

enum status run_stuck_or_leaked(const struct command_line *command_line)
{
    return list(command_line, "streams", command_line->command->name, stuck_or_leaked_columns);
}

enum status run_ended(const struct command_line *command_line)
{
    return list(command_line, "streams", "ended", ended_columns);
}

enum status run_topics(const struct command_line *command_line)
{
    if (argument_value(command_line, "by-prefix"))
        return list(command_line, "prefixes", "", prefix_columns);
    return list(command_line, "topics", "", topic_columns);
}

enum status run_refused(const struct command_line *command_line)
{
    return list(command_line, "requests", "refused", refusal_columns);
}

enum status run_publishers(const struct command_line *command_line)
{
    return list(command_line, "publishers", "active", publisher_columns);
}

enum status run_presence(const struct command_line *command_line)
{
    return list(command_line, "members", "", member_columns);
}

enum status run_history(const struct command_line *command_line)
{
    return list(command_line, "events", "retained", event_columns);
}
