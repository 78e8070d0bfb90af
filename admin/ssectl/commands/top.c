/* The main loop of ssectl top. On a terminal it never blocks on a reply, so the keys still work
 * when the broker hangs. Without a terminal it prints plain reports. */
#include "admin/ssectl/commands/top.h"

#include "admin/ssectl/commands/commands.h"
#include "admin/ssectl/output/terminal.h"
#include "base/util/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_INTERVAL_MS 1000
#define PATIENCE_MS 2000
#define NOTICE_MS 5000
#define PAGE_ROWS 10

struct top {
    const struct invocation *invocation;
    struct top_model model;
    struct connection connection;
    struct terminal terminal;
    uint64_t interval_ms;
    size_t awaited; /* replies that have not arrived yet */
    uint64_t asked_ms, notice_until_ms;
    bool quitting;
};

static void drop_connection(struct top *top)
{
    (void)snprintf(top->model.outage, sizeof top->model.outage, "%s",
                   top->connection.error.message);
    connection_close(&top->connection);
    top->awaited = 0;
}

static void ask(struct top *top)
{
    top->asked_ms = clock_monotonic_ms();
    if (top->connection.fd < 0 && !connection_open(&top->connection, top->invocation)) {
        drop_connection(top);
        return;
    }
    top_model_ask(&top->model, &top->connection.output);
    top->awaited += REPORT_COUNT;
}

static void take_replies(struct top *top)
{
    if (!connection_transfer(&top->connection)) {
        drop_connection(top);
        return;
    }
    struct text line;
    while (top->awaited > 0 && lines_take(&top->connection.input, &line)) {
        top_model_take(&top->model, line);
        top->awaited--;
    }
}

static void answer_question(struct top *top, int key)
{
    struct top_model *model = &top->model;
    if (key == 'y' || key == 'Y') {
        bool connected = top->connection.fd >= 0;
        if (connected) {
            top_model_ask_close(model, &top->connection.output);
            if (top->awaited++ == 0)
                top->asked_ms = clock_monotonic_ms();
        }
        (void)snprintf(model->notice, sizeof model->notice, "%s %s",
                       connected ? "Closing" : "No broker to close", model->doomed);
        top->notice_until_ms = clock_monotonic_ms() + NOTICE_MS;
    }
    model->doomed[0] = '\0';
}

static void move_selection(struct top_model *model, int key)
{
    size_t last = max_u64(json_array_size(model->troubled), 1) - 1;
    size_t step = key == KEY_PAGE_UP || key == KEY_PAGE_DOWN ? PAGE_ROWS
                  : key == KEY_HOME || key == KEY_END        ? last
                                                             : 1;
    if (key == KEY_UP || key == 'k' || key == KEY_PAGE_UP || key == KEY_HOME)
        model->selected -= min_u64(step, model->selected);
    else if (key == KEY_DOWN || key == 'j' || key == KEY_PAGE_DOWN || key == KEY_END)
        model->selected = min_u64(model->selected + step, last);
}

static void take_key(struct top *top, int key)
{
    struct top_model *model = &top->model;
    model->notice[0] = '\0';
    if (model->doomed[0]) {
        answer_question(top, key);
    } else if (key == 'q' || key == 'Q') {
        top->quitting = true;
    } else if (key == 'c') {
        /* Copy the id, because the list may change before the user confirms. */
        (void)snprintf(model->doomed, sizeof model->doomed, "%s",
                       reply_string(json_array_get(model->troubled, model->selected), "id"));
    } else if (key == 't') {
        model->topics_by_rate = !model->topics_by_rate;
        if (top->awaited == 0)
            ask(top);
    } else {
        move_selection(model, key);
    }
}

static void take_keys(struct top *top)
{
    char bytes[256];
    ssize_t count = read(top->terminal.key_fd, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
        top->quitting = true;
    for (struct text input = {bytes, count > 0 ? (size_t)count : 0}; input.length > 0;)
        take_key(top, terminal_take_key(&input));
}

/* Expires the notice and starts the next round if they are due. Returns the milliseconds until it
 * should be called again. */
static uint64_t keep_time(struct top *top)
{
    struct top_model *model = &top->model;
    uint64_t now = clock_monotonic_ms();
    if (top->notice_until_ms && now >= top->notice_until_ms) {
        model->notice[0] = '\0';
        top->notice_until_ms = 0;
    }
    if (top->awaited == 0 && now >= top->asked_ms + top->interval_ms)
        ask(top);
    if (top->awaited == 0)
        return clock_since(top->asked_ms + top->interval_ms, now);
    uint64_t waited = clock_since(now, top->asked_ms);
    if (waited >= PATIENCE_MS)
        (void)snprintf(model->outage, sizeof model->outage,
                       "The broker has not answered for %s; it may be stopped or hung.",
                       label_duration(waited).text);
    return PATIENCE_MS / 2;
}

static void draw(const struct top *top)
{
    struct canvas canvas = canvas_for_output();
    size_t height;
    terminal_size(&canvas.width, &height);
    top_draw(&canvas, &top->model, height);
    terminal_show(&canvas, height);
}

static enum status run_on_terminal(struct top *top)
{
    if (!terminal_open(&top->terminal)) {
        complain("cannot set up the terminal: %s", strerror(errno));
        return STATUS_REFUSED;
    }
    uint64_t count = invocation_number(top->invocation, "count", UINT64_MAX);
    ask(top);
    for (bool changed = true; !top->quitting && top->model.rounds < count;) {
        uint64_t idle_ms = keep_time(top);
        if (changed)
            draw(top);
        struct pollfd fds[] = {connection_pollfd(&top->connection),
                               {.fd = top->terminal.key_fd, .events = POLLIN},
                               {.fd = top->terminal.signal_fd, .events = POLLIN}};
        if (poll_for(fds, COUNT_OF(fds), idle_ms) < 0)
            break;
        if (fds[0].revents)
            take_replies(top);
        if (fds[1].revents)
            take_keys(top);
        if (fds[2].revents && !terminal_take_signal(&top->terminal))
            break;
        /* Do not redraw in the middle of a round, when old and new figures would be mixed. */
        changed = !fds[0].revents || fds[1].revents || fds[2].revents || top->awaited == 0;
    }
    terminal_close(&top->terminal);
    return STATUS_DONE;
}

static bool fetch_round(struct top *top)
{
    ask(top);
    for (struct text line; top->awaited > 0; top->awaited--) {
        if (!connection_receive(&top->connection, &line))
            return false;
        top_model_take(&top->model, line);
        if (top->invocation->json)
            print_line(line);
    }
    return true;
}

static enum status run_plainly(struct top *top)
{
    /* A rate needs two samples, so the text report starts with a round that is not printed. */
    uint64_t silent = top->invocation->json ? 0 : 1;
    uint64_t rounds = silent + invocation_number(top->invocation, "count", 1);
    for (uint64_t round = 0; round < rounds && fflush(stdout) == 0; round++) {
        if (round > 0)
            (void)poll_for(NULL, 0, top->interval_ms);
        if (!fetch_round(top))
            return connection_complain(&top->connection);
        if (top->model.notice[0]) {
            complain("%s", top->model.notice);
            return STATUS_REFUSED;
        }
        if (round >= silent && !top->invocation->json) {
            struct canvas canvas = {0};
            if (round > silent)
                canvas_newline(&canvas);
            top_draw(&canvas, &top->model, 0);
            canvas_print(&canvas);
        }
    }
    return STATUS_DONE;
}

enum status run_top(const struct invocation *invocation)
{
    struct top top = {.invocation = invocation,
                      .interval_ms =
                          invocation_number(invocation, "interval", DEFAULT_INTERVAL_MS)};
    const char *kind = getenv("TERM");
    enum status status;
    if (!connection_open(&top.connection, invocation))
        status = connection_complain(&top.connection);
    else if (isatty(STDOUT_FILENO) && !invocation->json && !(kind && strcmp(kind, "dumb") == 0))
        status = run_on_terminal(&top);
    else
        status = run_plainly(&top);
    connection_close(&top.connection);
    top_model_free(&top.model);
    return status;
}
