/* The load generator. It reads one command a line from standard input, and answers each with one
 * line of JSON once it is done; the next command must wait for that. Streams are served all the
 * while. It exits 0 at the end of its input, or 1 after a line {"error":...}. */
#include "base/util/clock.h"
#include "bench/load/fail.h"
#include "bench/load/publishers.h"
#include "bench/load/subscribers.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define PROGRESS_TIMEOUT_MS 30000 /* a command that makes no progress for this long fails */
#define LONGEST_WAIT_MS 1000

struct load {
    struct loop *loop;
    struct subscribers subscribers;
    struct publishers *publishers;
    const struct command *command; /* in progress, or NULL */
    struct options options;        /* its options */
    uint64_t progress, progress_ms;
    char line[1024];
    size_t line_length;
};

struct command {
    const char *name;
    void (*start)(struct load *load);        /* or NULL */
    bool (*is_done)(struct load *load);      /* or NULL: done at once */
    void (*print_result)(struct load *load); /* JSON members; or NULL */
    const char *help;
};

static void start_subscribing(struct load *load)
{
    subscribers_start(&load->subscribers, load->loop, &load->options, false);
}

static void start_churning(struct load *load)
{
    subscribers_start(&load->subscribers, load->loop, &load->options, true);
}

static bool all_are_open(struct load *load)
{
    return subscribers_advance(&load->subscribers);
}

static void start_publishing(struct load *load)
{
    publishers_start(load->publishers, &load->options);
}

static void stop_publishing(struct load *load)
{
    publishers_stop(load->publishers);
}

static bool all_are_acknowledged(struct load *load)
{
    return publishers_are_done(load->publishers);
}

static void print_events(struct load *load)
{
    printf("\"events\":%" PRIu64, publishers_acknowledged(load->publishers));
}

/* Each stream checks that its events are consecutive, and none can get more than were published.
 * So the right total means that every stream has every event. */
static bool all_have_arrived(struct load *load)
{
    const struct tally *tally = &load->loop->tally;
    if (tally->deliveries > load->options.deliveries)
        fail("%" PRIu64 " deliveries, where %" PRIu64 " were due", tally->deliveries,
             load->options.deliveries);
    return tally->deliveries == load->options.deliveries &&
           tally->heartbeating >= load->options.heartbeats;
}

static void print_report(struct load *load)
{
    tally_report(&load->loop->tally);
}

static void release_streams(struct load *load)
{
    load->loop->tally.streams_may_end = true;
}

static const struct command commands[] = {
    {"subscribe", start_subscribing, all_are_open, NULL, "open streams and keep them"},
    {"churn", start_churning, all_are_open, NULL, "open streams, read each one's head, and close"},
    {"publish", start_publishing, NULL, NULL, "begin to publish"},
    {"finish", NULL, all_are_acknowledged, print_events, "wait for the last acknowledgement"},
    {"stop", stop_publishing, all_are_acknowledged, print_events, "publish no more, and finish"},
    {"report", NULL, all_have_arrived, print_report, "wait for deliveries, and describe them"},
    {"release", release_streams, NULL, NULL, "let the server end streams from now on"},
};

static void start_command(struct load *load, struct text line)
{
    if (load->command)
        fail("%s is still in progress", load->command->name);
    struct text name = {0};
    text_split(&line, ' ', &name);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_equals(name, text_from(commands[i].name)))
            load->command = &commands[i];
    if (!load->command)
        fail("%.*s: no such command; see --help", TEXT_FORMAT(name));

    options_parse(line, &load->options);
    load->progress_ms = clock_monotonic_ms();
    if (load->command->start)
        load->command->start(load);
}

/* False at the end of the input. */
static bool read_command(struct load *load)
{
    ssize_t length =
        read(STDIN_FILENO, load->line + load->line_length, sizeof load->line - load->line_length);
    if (length <= 0)
        return false;
    load->line_length += (size_t)length;
    if (load->line[load->line_length - 1] == '\n') {
        start_command(load, (struct text){load->line, load->line_length - 1});
        load->line_length = 0;
    } else if (load->line_length == sizeof load->line) {
        fail("the command is too long");
    }
    return true;
}

static void check_progress(struct load *load)
{
    const struct tally *tally = &load->loop->tally;
    uint64_t acknowledged = publishers_acknowledged(load->publishers);
    uint64_t progress = tally->opened + tally->deliveries + tally->heartbeating + acknowledged;
    uint64_t now_ms = clock_monotonic_ms();
    if (progress != load->progress) {
        load->progress = progress;
        load->progress_ms = now_ms;
    } else if (now_ms - load->progress_ms > PROGRESS_TIMEOUT_MS) {
        fail("%s makes no progress, with %" PRIu64 " streams opened, %" PRIu64
             " events acknowledged and %" PRIu64 " deliveries",
             load->command->name, tally->opened, acknowledged, tally->deliveries);
    }
}

static void advance_command(struct load *load)
{
    const struct command *command = load->command;
    if (command->is_done && !command->is_done(load)) {
        check_progress(load);
        return;
    }
    printf("{");
    if (command->print_result)
        command->print_result(load);
    printf("}\n");
    fflush(stdout);
    load->command = NULL;
}

static void print_help(void)
{
    printf("usage: load SOURCE_BLOCK\n\n"
           "Connects from 127.1.SOURCE_BLOCK.*, and reads lines of COMMAND [OPTION=VALUE]...\n\n"
           "Commands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-13s %s\n", commands[i].name, commands[i].help);
    printf("\nOptions:\n");
    options_print_help();
}

int main(int argc, char **argv)
{
    uint64_t source_block;
    if (argc != 2 || !text_to_u64(text_from(argv[1]), &source_block) || source_block > UINT8_MAX) {
        print_help();
        return argc == 2 && strcmp(argv[1], "--help") == 0 ? 0 : 2;
    }
    signal(SIGPIPE, SIG_IGN);

    static struct load load;
    load.loop = loop_new((uint8_t)source_block);
    load.publishers = publishers_new(load.loop);
    for (;;) {
        int wait_ms = publishers_advance(load.publishers);
        if (load.command)
            advance_command(&load);
        if (loop_turn(load.loop, wait_ms < 0 ? LONGEST_WAIT_MS : wait_ms) && !read_command(&load))
            return 0;
    }
}
