/* What ssectl adds to the broker's commands in base/commands/table.c, and the commands that only
 * ssectl has. The argument parser, the help, the manuals and the shell completion are derived from
 * the two tables. Run `make manuals` after changing either. */
#include "admin/ssectl/cli/cli.h"

#include "admin/ssectl/commands/commands.h"

#define OPTION(flag, value, text, ...) \
    (&(const struct parameter){.name = (flag), .placeholder = (value), .help = (text), __VA_ARGS__})
#define FLAG(flag, text) OPTION(flag, NULL, text, .type = PARAMETER_FLAG)
#define WORD(flag, value, text) OPTION(flag, value, text, .type = PARAMETER_TEXT)
#define PATH(flag, text) OPTION(flag, "FILE", text, .type = PARAMETER_FILE)
#define ALL_PAGES FLAG("all", "Fetch every page, even with --limit or --json.")

/* clang-format off */
const struct parameter *const global_parameters[] = {
    OPTION("socket", "PATH", "The broker's admin socket. The default is $SSE_BROKER_SOCKET, or "
           "else a default socket or the one in /etc/sse-broker/broker.json.",
           .type = PARAMETER_FILE),
    PATH("config", "Take the admin socket from this configuration. The token command takes the "
         "secret, its kid, the issuer and the audience from it."),
    WORD("url", "URL", "Reach the broker at this http:// or https:// address instead of its admin "
         "socket."),
    PATH("token-file", "A file with the token to send over HTTP, read again for each request."),
    WORD("token", "TOKEN", "The token to send over HTTP. The default is $SSE_BROKER_TOKEN, which "
         "unlike this option is not visible to other users."),
    PATH("ca-file", "Trust the certificate authorities in this file instead of the system's."),
    FLAG("json", "Print the broker's JSON reply unchanged."),
    OPTION("timeout", "DURATION", "How long to wait for an answer. The default is 10s.",
           .type = PARAMETER_DURATION),
    FLAG("help", "Show the help, for one command or for all."),
    FLAG("version", "Show the version."),
    NULL,
};

const struct command command_additions[] = {
    {.name = "publish", .run = run_publish, .operands = "TOPIC [DATA]",
     .notes = "Prints the event's id. Without DATA, the data is all of standard input, byte for "
        "byte. With --lines, each line of input is an event, sent as soon as it is read; line N has "
        "the key KEY:N, and --final applies after the last line. A line that is too long or not "
        "UTF-8 is reported and skipped, and the exit status is 1. If the broker refuses a line for "
        "any other reason, no more lines are sent. --sse treats each event of an event stream in "
        "the same way, but stops at any bad event. If that stream is incomplete, the exit status is "
        "1, and --final finishes the topics as abandoned.",
     .parameters = {
        FLAG("lines", "Publish each line of standard input, empty or not, as one event."),
        FLAG("sse", "Read standard input as an event stream, and publish each event with its name."),
        WORD("until", "TEXT", "With --sse: the stream is incomplete unless an event has this name or "
             "data.")}},
    {.name = "backup", .run = run_backup, .notes = "The default --timeout is 24h."},
    {.name = "finish", .run = run_finish},
    {.name = "history", .run = run_history, .parameters = {ALL_PAGES},
     .notes = "A gap is reported on standard error."},
    {.name = "presence", .run = run_presence, .parameters = {ALL_PAGES}},
    {.name = "topics", .run = run_topics, .parameters = {ALL_PAGES},
     .notes = "SUBSCRIBERS includes the streams that match the topic by a wildcard. EVENTS/S is the "
        "rate of publishing over about the last five seconds."},
    {.name = "health", .run = run_health, .notes = "Otherwise the exit status is 1."},
    {.name = "stats", .run = run_stats},
    {.name = "streams", .run = run_streams, .parameters = {ALL_PAGES},
     .notes = "BEHIND estimates how many events are waiting to be sent to the stream. With an ID, "
        "it shows that stream's details and its latest changes of state."},
    {.name = "stuck", .run = run_stuck_or_leaked, .parameters = {ALL_PAGES},
     .notes = "Each cause is explained, with what to do about it."},
    {.name = "leaked", .run = run_stuck_or_leaked, .parameters = {ALL_PAGES},
     .notes = "`ssectl ended --reason leaked` lists them afterwards."},
    {.name = "ended", .run = run_ended, .parameters = {ALL_PAGES}},
    {.name = "refused", .run = run_refused, .parameters = {ALL_PAGES},
     .notes = "CLAIMED is the subject of a token that was not verified."},
    {.name = "event", .run = run_event},
    {.name = "publishers", .run = run_publishers},
    {.name = "why", .run = run_why, .operands = "SUBJECT ID"},
    {.name = "watch", .run = run_watch,
     .notes = "It runs until it is interrupted. It prints readable lines to a terminal, and one "
        "JSON object per line to a pipe. With --json, the broker's acknowledgement comes first."},
    {.name = "close", .run = run_close},
    {.name = "revoke", .run = run_revoke},
    {.name = "reload", .run = run_reload},
    {.name = "upgrade", .run = run_upgrade},
    {0},
};

const struct command own_commands[] = {
    {.name = "top", .run = run_top,
     .summary = "Watch the broker live, and close stuck streams",
     .description = "Shows rates, states, workers, the busiest topics and prefixes, and each stuck or leaked "
        "stream with its cause. The arrow keys select a stream, c closes it, t changes the order "
        "of topics, and q quits. If the output is not a terminal, it prints one plain report.",
     .example = "ssectl top",
     .parameters = {
        OPTION("interval", "DURATION", "Time between updates. The default is 1s.",
               .type = PARAMETER_DURATION),
        OPTION("count", "N", "Stop after N updates.", .type = PARAMETER_NUMBER)}},

    {.name = "tail", .run = run_tail, .operands = "[URL] [SELECTOR...]", .operand_count = 1,
     .many_operands = true,
     .summary = "Subscribe over HTTP, and print each event's data",
     .description = "Reconnects and resumes by itself, reports gaps on standard error, and stops "
        "when its topics are finished. Without a URL, it asks the local broker where it listens. "
        "It then needs no token, even for private topics, and without a token or --ca-file it does "
        "not verify the certificate. "
        "With --json, each event, the broker's own included, is an object with id, event and data.",
     .example = "ssectl tail 'orders/*' --replay all",
     .parameters = {
        OPTION("topic", "SELECTOR", "A selector. Use this form for a topic that is a URL.",
               .repeats = true),
        OPTION("replay", "WHAT", "Start with retained events.", .choices = "all latest "),
        WORD("last-event-id", "ID", "Start after this event."),
        FLAG("envelope", "Print each event's data with its topic, as JSON."),
        OPTION("count", "N", "Stop after N events.", .type = PARAMETER_NUMBER),
        OPTION("silence", "DURATION", "Reconnect after this long without a heartbeat. "
               "The default is 60s.", .type = PARAMETER_DURATION)}},

    {.name = "token", .run = run_token, .operands = "[SUBJECT]", .operand_count = 1,
     .summary = "Create a token for subscribing, publishing or administering",
     .description = "Signs with --secret-file, --private-key, or the first matching secret in "
        "--config. It needs no running broker.",
     .example = "ssectl token user-42 --config broker.json --subscribe 'user/42/*'",
     .parameters = {
        WORD("subject", "SUBJECT", "The sub claim."),
        OPTION("subscribe", "SELECTOR", "Allow subscribing to these topics.", .repeats = true),
        OPTION("publish", "SELECTOR", "Allow publishing to these topics.", .repeats = true),
        OPTION("admin", "SELECTOR", "Allow administering these topics over the HTTP API. With '*', "
               "also allow the commands that concern the whole broker.", .repeats = true),
        OPTION("for", "DURATION", "How long the token lasts. The default is 1h.",
               .type = PARAMETER_DURATION),
        PATH("secret-file", "Sign with the secret in this file."),
        PATH("private-key", "Sign with the RSA, ECDSA or EdDSA key in this PEM file."),
        OPTION("alg", "ALG", "The algorithm, if not HS256 or the one that the key implies.",
               .choices = "HS256 HS384 HS512 RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 "
               "ES512 EdDSA Ed25519 Ed448 "),
        WORD("kid", "KID", "The key's name."),
        WORD("issuer", "ISSUER", "The iss claim."),
        WORD("audience", "AUDIENCE", "The aud claim.")}},

    {0},
};
/* clang-format on */
