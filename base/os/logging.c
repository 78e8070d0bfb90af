/* Formats log lines as text or JSON, and writes them to standard error without blocking. */
#include "base/os/logging.h"

#include "base/util/buffer.h"
#include "base/util/clock.h"
#include "base/util/rfc3339.h"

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
#define FIELD_BYTES 1024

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

static void append_escaped(struct buffer *line, struct text message)
{
    while (message.length > 0) {
        uint32_t character;
        size_t length = text_decode_utf8(message, &character);
        if (length == 0 || character_is_control(character) || character_changes_layout(character)) {
            buffer_printf(line, "\\x%02x", (unsigned char)message.bytes[0]);
            length = 1;
        } else {
            buffer_append(line, message.bytes, length);
        }
        message = text_skip(message, length);
    }
}

/* What one line says. */
struct entry {
    struct text message;
    const struct log_field *fields;
    size_t field_count;
};

static void append_field(struct buffer *line, const struct log_field *field)
{
    if (field->kind != LOG_FIELD_NUMBER && field->text.length == 0)
        return;
    buffer_printf(line, logger.json ? ",\"%s\":" : " %s=", field->name);
    struct text rest = {field->text.bytes, min_u64(field->text.length, FIELD_BYTES)}, part;
    if (field->kind == LOG_FIELD_NUMBER) {
        buffer_append_decimal(line, field->number);
    } else if (field->kind == LOG_FIELD_TEXT) {
        buffer_append_json_for_display(line, rest);
    } else {
        for (const char *before = "["; text_split(&rest, '\n', &part); before = ",") {
            buffer_append(line, before, 1);
            buffer_append_json_for_display(line, part);
        }
        buffer_append(line, "]", 1);
    }
}

static void append_fields(struct buffer *line, const struct entry *entry)
{
    for (size_t i = 0; i < entry->field_count && line->length < LINE_BYTES; i++) {
        size_t length = line->length;
        append_field(line, &entry->fields[i]);
        if (line->length + strlen("}\n") > LINE_BYTES)
            line->length = length;
    }
}

static void format_line(struct buffer *line, enum log_level level, const struct entry *entry)
{
    char time[RFC3339_BYTES];
    rfc3339_format(clock_wall_ms(), time);
    buffer_clear(line);
    /* The systemd journal reads the priority from this prefix, and adds its own timestamp. */
    if (logger.to_journal)
        buffer_printf(line, "<%d>", levels[level].priority);
    if (logger.json) {
        buffer_printf(line, "{\"time\":\"%s\",\"level\":\"%s\",\"process\":\"%s\",\"pid\":%d,",
                      time, levels[level].name, logger.process, logger.pid);
        buffer_append_text(line, TEXT("\"message\":"));
        buffer_append_json_for_display(line, entry->message);
        append_fields(line, entry);
        buffer_append_text(line, TEXT("}"));
    } else {
        if (!logger.to_journal)
            buffer_printf(line, "%s %s ", time, levels[level].name);
        buffer_printf(line, "%s[%d]: ", logger.process, logger.pid);
        append_escaped(line, entry->message);
        append_fields(line, entry);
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

static bool emit(enum log_level level, struct entry entry)
{
    /* There is room for a message in which every byte is escaped, so the buffer never grows, and a
     * process that has no memory left can still say so. */
    char bytes[MESSAGE_BYTES * sizeof "\\u0000"];
    struct buffer line = {.bytes = bytes, .capacity = sizeof bytes};
    format_line(&line, level, &entry);
    while (line.length > LINE_BYTES) {
        entry.message.length /= 2;
        format_line(&line, level, &entry);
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
    if (!emit(LEVEL_WARNING, (struct entry){.message = text_from(message)}))
        logger.dropped += dropped;
}

static void write_entry(enum log_level level, struct entry entry)
{
    report_dropped();
    if (!emit(level, entry)) {
        logger.dropped++;
        logger.dropped_total++;
    }
}

void logging_write_fields(enum log_level level, const char *message, const struct log_field *fields,
                          size_t count)
{
    int saved_errno = errno;
    if ((int)level >= logger.level)
        write_entry(level, (struct entry){text_from(message), fields, count});
    errno = saved_errno;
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

    write_entry(level, (struct entry){.message = text_from(message)});
    errno = saved_errno;
}

uint64_t logging_count_dropped(void)
{
    report_dropped();
    return logger.dropped_total;
}
