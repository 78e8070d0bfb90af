/* Formats log lines as text or JSON, and writes them to standard error without blocking. */
#include "base/os/logging.h"

#include "base/util/buffer.h"
#include "base/util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A line stays under PIPE_BUF, so that it is written whole or not at all. */
#define MESSAGE_BYTES 3072
#define LINE_BYTES 4000

enum sink {
    SINK_DIRECT, /* a file, or a descriptor that we reopened as non-blocking */
    SINK_SOCKET,
    SINK_POLLED, /* a pipe or terminal that could not be reopened */
};

static const struct {
    const char *name;
    int priority;
} levels[] = {
#define X(symbol, name, priority) {name, priority},
    LOG_LEVELS(X)
#undef X
};

/* This state is global because a process has only one standard error. */
static struct {
    const char *process;
    int pid;
    int fd;
    enum sink sink;
    bool to_journal;
    atomic_int level;
    atomic_bool json;
    atomic_uint_fast64_t dropped; /* and not yet reported in the log */
    atomic_uint_fast64_t dropped_total;
} logger = {.process = "sse-broker", .fd = STDERR_FILENO, .level = LEVEL_INFO};

static bool is_journal(const struct stat *status)
{
    char own[48];
    const char *journal = getenv("JOURNAL_STREAM");
    (void)snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status->st_dev,
                   (uintmax_t)status->st_ino);
    return journal && strcmp(journal, own) == 0;
}

void logging_start(const char *process)
{
    logger.process = process;
    logger.pid = getpid();
    /* Load the time zone file now. gmtime_r would otherwise open it later, inside the sandbox. */
    tzset();

    struct stat status;
    if (fstat(STDERR_FILENO, &status) != 0 || S_ISREG(status.st_mode))
        return;
    logger.to_journal = is_journal(&status);
    if (S_ISSOCK(status.st_mode)) {
        logger.sink = SINK_SOCKET;
        return;
    }
    /* Reopen standard error, because setting O_NONBLOCK on the inherited descriptor would also
     * affect the shell that shares it. */
    int own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (own >= 0)
        logger.fd = own;
    else
        logger.sink = SINK_POLLED;
}

void logging_configure(enum log_level level, bool json)
{
    logger.level = level;
    logger.json = json;
}

static void format_time(char *out, size_t size)
{
    uint64_t now_ms = clock_wall_ms();
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm parts;
    size_t length = gmtime_r(&seconds, &parts) ? strftime(out, size, "%FT%T", &parts) : 0;
    (void)snprintf(out + length, size - length, ".%03uZ", (unsigned)(now_ms % 1000));
}

static void append_escaped(struct buffer *line, struct text message)
{
    while (message.length > 0) {
        uint32_t character;
        size_t length = text_decode_utf8(message, &character);
        if (length == 0 || character_is_control(character)) {
            buffer_printf(line, "\\x%02x", (unsigned char)message.bytes[0]);
            length = 1;
        } else {
            buffer_append(line, message.bytes, length);
        }
        message = text_skip(message, length);
    }
}

static void format_line(struct buffer *line, enum log_level level, struct text message)
{
    char time[32];
    format_time(time, sizeof time);
    buffer_clear(line);
    /* The systemd journal reads the priority from this prefix, and adds its own timestamp. */
    if (logger.to_journal)
        buffer_printf(line, "<%d>", levels[level].priority);
    if (logger.json) {
        buffer_printf(line, "{\"time\":\"%s\",\"level\":\"%s\",\"process\":\"%s\",\"pid\":%d,",
                      time, levels[level].name, logger.process, logger.pid);
        buffer_append_text(line, TEXT("\"message\":"));
        buffer_append_json(line, message);
        buffer_append_text(line, TEXT("}"));
    } else {
        if (!logger.to_journal)
            buffer_printf(line, "%s %s ", time, levels[level].name);
        buffer_printf(line, "%s[%d]: ", logger.process, logger.pid);
        append_escaped(line, message);
    }
    buffer_append_text(line, TEXT("\n"));
}

static bool put(struct text line)
{
    if (logger.sink == SINK_SOCKET)
        return send(logger.fd, line.bytes, line.length, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    struct pollfd ready = {.fd = logger.fd, .events = POLLOUT};
    if (logger.sink == SINK_POLLED && poll(&ready, 1, 0) != 1)
        return false;
    return write(logger.fd, line.bytes, line.length) > 0;
}

static bool emit(enum log_level level, struct text message)
{
    /* There is room for a message in which every byte is escaped, so the buffer never grows, and a
     * process that has no memory left can still say so. */
    char bytes[MESSAGE_BYTES * sizeof "\\u0000"];
    struct buffer line = {.bytes = bytes, .capacity = sizeof bytes};
    format_line(&line, level, message);
    while (line.length > LINE_BYTES) {
        message.length /= 2;
        format_line(&line, level, message);
    }
    return put(buffer_text(&line));
}

static void report_dropped(void)
{
    uint64_t dropped = atomic_exchange(&logger.dropped, 0);
    if (dropped == 0)
        return;
    char message[96];
    (void)snprintf(message, sizeof message,
                   "dropped %" PRIu64 " log lines: standard error was not being read", dropped);
    if (!emit(LEVEL_WARNING, text_from(message)))
        logger.dropped += dropped;
}

void logging_write(enum log_level level, const char *format, ...)
{
    if ((int)level < logger.level)
        return;
    int saved_errno = errno;
    char message[MESSAGE_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    report_dropped();
    if (!emit(level, text_from(message))) {
        logger.dropped++;
        logger.dropped_total++;
    }
    errno = saved_errno;
}

uint64_t logging_count_dropped(void)
{
    report_dropped();
    return logger.dropped_total;
}
