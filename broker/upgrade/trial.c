/* The result is taken from the child's output alone, because the supervisor reaps every child. */
#include "broker/upgrade/trial.h"

#include "base/os/loop.h"
#include "shm/abi.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define LINE_START "upgrade: "
#define ERROR_START "sse-broker: "
#define TIMEOUT_MS 8000
#define MAX_OUTPUT_BYTES (1u << 20)
#define READ_BYTES 4096

struct trial {
    const struct program *program;
    pid_t pid; /* 0 once it has closed its output */
    int output_fd;
    struct event *readable, *timeout;
    struct buffer output;
    struct buffer fixed_settings; /* of the running broker */
    trial_done *done;
    void *context;
};

/* The settings that old workers depend on, or that only root could apply. */
static void write_fixed_settings(const struct config *config, struct buffer *out)
{
    buffer_printf(out, LINE_START "history.dir %s\n", config->history.dir);
    buffer_printf(out, LINE_START "user %s\n", config->user ? config->user : "");
    buffer_printf(out, LINE_START "redis.url %s\n", config->redis.url ? "set" : "unset");
}

bool trial_report(const struct config *config, char **arguments, struct error *error)
{
    struct program program;
    struct inheritance inherited;
    struct listeners listeners = {0};
    program_init(&program, arguments, &inherited);
    bool can_listen = listeners_open(&listeners, config, NULL, &inherited.sockets, error);
    listeners_close(&listeners);
    if (!can_listen)
        return false;

    struct buffer settings = {0};
    write_fixed_settings(config, &settings);
    bool is_printed = !settings.failed &&
                      printf(LINE_START "version " SSE_BROKER_VERSION "\n" LINE_START
                                        "abi %s\n%.*s" LINE_START "ok\n",
                             BROKER_ABI, TEXT_FORMAT(buffer_text(&settings))) > 0 &&
                      fflush(stdout) == 0;
    buffer_free(&settings);
    return is_printed || error_set(error, ERROR_UNAVAILABLE, "cannot write the report: %m");
}

/* Returns the rest of the last line that begins with `start`, or an absent text. */
static struct text find_line(struct text lines, struct text start)
{
    struct text found = TEXT_ABSENT;
    for (struct text line; text_split(&lines, '\n', &line);)
        if (line.length > 0 && text_starts_with(line, start))
            found = text_skip(line, start.length);
    return found;
}

static void explain_failure(const struct trial *trial, struct error *error)
{
    struct text output = buffer_text(&trial->output);
    struct text refusal = find_line(output, TEXT(ERROR_START));
    struct text last = find_line(output, TEXT(""));
    if (text_starts_with(refusal, TEXT("unknown argument")))
        error_set(error, ERROR_RESTART_REQUIRED,
                  "%s cannot take over from a running broker (%.*s); restart the broker instead",
                  trial->program->path, TEXT_FORMAT(refusal));
    else if (refusal.bytes)
        error_set(error, ERROR_BAD_CONFIG, "%.*s", TEXT_FORMAT(refusal));
    else if (last.bytes)
        error_set(error, ERROR_UNAVAILABLE, "%s cannot start: %.*s", trial->program->path,
                  TEXT_FORMAT(last));
    else
        error_set(error, ERROR_UNAVAILABLE, "%s cannot start: it ended without a message",
                  trial->program->path);
}

static void compare_fixed_settings(const struct trial *trial, struct error *error)
{
    struct text running = buffer_text(&trial->fixed_settings);
    for (struct text line; text_split(&running, '\n', &line) && line.length > 0;) {
        struct text setting = text_skip(line, strlen(LINE_START)), key;
        text_split(&setting, ' ', &key);
        struct text start = {line.bytes, strlen(LINE_START) + key.length + 1};
        struct text value = find_line(buffer_text(&trial->output), start);
        if (!value.bytes || !text_equals(value, text_skip(line, start.length)))
            error_set(error, ERROR_RESTART_REQUIRED,
                      "%.*s: changing this needs a restart; restart the broker, or undo the change "
                      "and upgrade",
                      TEXT_FORMAT(key));
    }
}

static void finish(struct trial *trial)
{
    struct trial_result result = {0};
    struct text output = buffer_text(&trial->output);
    struct text version = find_line(output, TEXT(LINE_START "version "));
    if (version.bytes && find_line(output, TEXT(LINE_START "ok")).bytes) {
        (void)snprintf(result.version, sizeof result.version, "%.*s", TEXT_FORMAT(version));
        result.is_compatible =
            text_equals(find_line(output, TEXT(LINE_START "abi ")), TEXT(BROKER_ABI));
        compare_fixed_settings(trial, &result.error);
    } else {
        explain_failure(trial, &result.error);
    }
    trial->done(trial->context, &result);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct trial *trial = context;
    char bytes[READ_BYTES];
    ssize_t length = read(fd, bytes, sizeof bytes);
    if (length == 0)
        trial->pid = 0;
    else if (length > 0)
        buffer_append(&trial->output, bytes, (size_t)length);
    if (length == 0 || trial->output.length > MAX_OUTPUT_BYTES)
        finish(trial);
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct trial *trial = context;
    struct trial_result result = {0};
    error_set(&result.error, ERROR_UNAVAILABLE, "%s did not check the configuration within %d s",
              trial->program->path, TIMEOUT_MS / 1000);
    trial->done(trial->context, &result);
}

static bool launch(struct trial *trial, struct event_base *base, int fd,
                   const struct listeners *listeners)
{
    static char flag[] = TRIAL_FLAG;
    int ends[2];
    if (trial->fixed_settings.failed || pipe2(ends, O_CLOEXEC) != 0)
        return false;
    trial->output_fd = ends[0];
    trial->readable = event_new(base, ends[0], EV_READ | EV_PERSIST, on_readable, trial);
    trial->timeout = evtimer_new(base, on_timeout, trial);
    struct passed_sockets sockets = listeners_to_pass(listeners);
    if (trial->readable && trial->timeout && evutil_make_socket_nonblocking(ends[0]) == 0 &&
        event_add(trial->readable, NULL) == 0 && loop_set_timer(trial->timeout, TIMEOUT_MS))
        trial->pid = program_spawn(trial->program, fd, flag, &sockets, ends[1]);
    close(ends[1]);
    return trial->pid > 0;
}

struct trial *trial_start(struct event_base *base, const struct program *program, int fd,
                          const struct listeners *listeners, const struct config *config,
                          trial_done *done, void *context)
{
    struct trial *trial = malloc(sizeof *trial);
    if (!trial)
        return NULL;
    *trial = (struct trial){.program = program, .output_fd = -1, .done = done, .context = context};
    write_fixed_settings(config, &trial->fixed_settings);
    if (launch(trial, base, fd, listeners))
        return trial;
    int cause = errno;
    trial_free(trial);
    errno = cause;
    return NULL;
}

void trial_free(struct trial *trial)
{
    if (!trial)
        return;
    /* Once the child has been reaped, its pid may belong to another process. */
    siginfo_t info;
    if (trial->pid > 0 && waitid(P_PID, (id_t)trial->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
        (void)kill(trial->pid, SIGKILL);
    if (trial->readable)
        event_free(trial->readable);
    if (trial->timeout)
        event_free(trial->timeout);
    if (trial->output_fd >= 0)
        close(trial->output_fd);
    buffer_free(&trial->output);
    buffer_free(&trial->fixed_settings);
    free(trial);
}
