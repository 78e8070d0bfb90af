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
#define NO_ANSWER_MS 2000
#define NOTICE_MS 5000
#define PAGE_ROWS 10

struct top {
    const struct command_line *command_line;
    struct top_model model;
    struct admin_socket admin;
    struct terminal terminal;
    uint64_t interval_ms;
    size_t awaited; /* replies that have not arrived yet */
    uint64_t asked_ms, notice_until_ms;
    bool quitting;
};

static void disconnect(struct top *top)
{
    (void)snprintf(top->model.outage, sizeof top->model.outage, "%s", top->admin.error.message);
    admin_socket_close(&top->admin);
    top->awaited = 0;
}

static void ask(struct top *top)
{
    top->asked_ms = clock_monotonic_ms();
    if (top->admin.fd < 0 && !admin_socket_open(&top->admin, top->command_line)) {
        disconnect(top);
        return;
    }
    top_model_ask(&top->model, &top->admin.output);
    top->awaited += REPORT_COUNT;
}

static void handle_replies(struct top *top)
{
    if (!admin_socket_transfer(&top->admin)) {
        disconnect(top);
        return;
    }
    struct text line;
    while (top->awaited > 0 && line_reader_take(&top->admin.input, &line)) {
        top_model_update(&top->model, line);
        top->awaited--;
    }
}

static void confirm_close(struct top *top, int key)
{
    struct top_model *model = &top->model;
    if (key == 'y' || key == 'Y') {
        bool connected = top->admin.fd >= 0;
        if (connected) {
            top_model_ask_close(model, &top->admin.output);
            if (top->awaited++ == 0)
                top->asked_ms = clock_monotonic_ms();
        }
        (void)snprintf(model->notice, sizeof model->notice, "%s %s",
                       connected ? "Closing" : "No broker to close", model->close_id);
        top->notice_until_ms = clock_monotonic_ms() + NOTICE_MS;
    }
    model->close_id[0] = '\0';
}

static void move_selection(struct top_model *model, int key)
{
    size_t last = max_u64(json_array_size(model->stuck_or_leaked), 1) - 1;
    size_t step = key == KEY_PAGE_UP || key == KEY_PAGE_DOWN ? PAGE_ROWS
                  : key == KEY_HOME || key == KEY_END        ? last
                                                             : 1;
    if (key == KEY_UP || key == 'k' || key == KEY_PAGE_UP || key == KEY_HOME)
        model->selected -= min_u64(step, model->selected);
    else if (key == KEY_DOWN || key == 'j' || key == KEY_PAGE_DOWN || key == KEY_END)
        model->selected = min_u64(model->selected + step, last);
}

static void handle_key(struct top *top, int key)
{
    struct top_model *model = &top->model;
    model->notice[0] = '\0';
    if (model->close_id[0]) {
        confirm_close(top, key);
    } else if (key == 'q' || key == 'Q') {
        top->quitting = true;
    } else if (key == 'c') {
        /* Copy the id, because the list may change before the user confirms. */
        (void)snprintf(model->close_id, sizeof model->close_id, "%s",
                       reply_string(json_array_get(model->stuck_or_leaked, model->selected), "id"));
    } else if (key == 't') {
        model->topics_by_rate = !model->topics_by_rate;
        if (top->awaited == 0)
            ask(top);
    } else {
        move_selection(model, key);
    }
}

static void read_keys(struct top *top)
{
    char bytes[256];
    ssize_t count = read(top->terminal.key_fd, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
        top->quitting = true;
    for (struct text input = {bytes, count > 0 ? (size_t)count : 0}; input.length > 0;)
        handle_key(top, terminal_take_key(&input));
}

/* Expires the notice and starts the next round if they are due. Returns the milliseconds until it
 * should be called again. */
static uint64_t run_timers(struct top *top)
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
    if (waited >= NO_ANSWER_MS)
        (void)snprintf(model->outage, sizeof model->outage,
                       "The broker has not answered for %s; it may be stopped or hung.",
                       format_duration(waited).text);
    return NO_ANSWER_MS / 2;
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
        print_error("cannot set up the terminal: %s", strerror(errno));
        return STATUS_REFUSED;
    }
    uint64_t count = argument_number(top->command_line, "count", UINT64_MAX);
    ask(top);
    for (bool changed = true; !top->quitting && top->model.rounds < count;) {
        uint64_t idle_ms = run_timers(top);
        if (changed)
            draw(top);
        struct pollfd fds[] = {admin_socket_pollfd(&top->admin),
                               {.fd = top->terminal.key_fd, .events = POLLIN},
                               {.fd = top->terminal.signal_fd, .events = POLLIN}};
        if (poll_retrying(fds, COUNT_OF(fds), idle_ms) < 0)
            break;
        if (fds[0].revents)
            handle_replies(top);
        if (fds[1].revents)
            read_keys(top);
        if (fds[2].revents && !terminal_handle_signal(&top->terminal))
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
        if (!admin_socket_receive(&top->admin, &line))
            return false;
        top_model_update(&top->model, line);
        if (top->command_line->json)
            print_line(line);
    }
    return true;
}

static enum status run_plain_reports(struct top *top)
{
    /* A rate needs two samples, so the text report starts with a round that is not printed. */
    uint64_t silent = top->command_line->json ? 0 : 1;
    uint64_t rounds = silent + argument_number(top->command_line, "count", 1);
    for (uint64_t round = 0; round < rounds && fflush(stdout) == 0; round++) {
        if (round > 0)
            (void)poll_retrying(NULL, 0, top->interval_ms);
        if (!fetch_round(top))
            return admin_socket_print_error(&top->admin);
        if (top->model.notice[0]) {
            print_error("%s", top->model.notice);
            return STATUS_REFUSED;
        }
        if (round >= silent && !top->command_line->json) {
            struct canvas canvas = {0};
            if (round > silent)
                canvas_newline(&canvas);
            top_draw(&canvas, &top->model, 0);
            canvas_print(&canvas);
        }
    }
    return STATUS_DONE;
}

enum status run_top(const struct command_line *command_line)
{
    struct top top = {.command_line = command_line,
                      .interval_ms =
                          argument_number(command_line, "interval", DEFAULT_INTERVAL_MS)};
    const char *kind = getenv("TERM");
    enum status status;
    if (!admin_socket_open(&top.admin, command_line))
        status = admin_socket_print_error(&top.admin);
    else if (isatty(STDOUT_FILENO) && !command_line->json && !(kind && strcmp(kind, "dumb") == 0))
        status = run_on_terminal(&top);
    else
        status = run_plain_reports(&top);
    admin_socket_close(&top.admin);
    top_model_free(&top.model);
    return status;
}
