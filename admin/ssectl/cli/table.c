/* The table of ssectl's commands and their parameters. The argument parser, the help, the admin
 * requests, the manuals and the shell completion are all derived from it. Run `make manuals` after
 * changing it. */
#include "admin/ssectl/cli/cli.h"

#include "admin/ssectl/commands/commands.h"
#include "base/model/stream_state.h"

#define OPTION(flag, value, text, ...) \
    (&(const struct parameter){.name = (flag), .placeholder = (value), .help = (text), __VA_ARGS__})
#define FLAG(flag, text) OPTION(flag, NULL, text, .type = PARAMETER_FLAG)
#define WORD(flag, value, text) OPTION(flag, value, text, .type = PARAMETER_TEXT)
#define PATH(flag, text) OPTION(flag, "FILE", text, .type = PARAMETER_FILE)
#define FIELD(flag, value, text) OPTION(flag, value, text, .field = (flag))
#define REASON_CHOICE(symbol, name, description) name " "

/* clang-format off */
#define FILTERS \
    FIELD("id", "ID", "Only the stream with this id."), \
    OPTION("state", "STATE", "Only streams in this state.", .field = "state", \
           .choices = "opening streaming blocked draining error complete "), \
    FIELD("topic", "SELECTOR", "Only streams that subscribed with exactly this selector."), \
    FIELD("subject", "SUBJECT", "Only streams whose token has this subject.")

#define PAGING \
    OPTION("limit", "N", "Show one page of at most N.", .field = "limit", \
           .type = PARAMETER_NUMBER), \
    FIELD("after", "CURSOR", "Start where an earlier page stopped."), \
    FLAG("all", "Fetch every page, even with --limit or --json.")

const struct parameter *const global_parameters[] = {
    OPTION("socket", "PATH", "The broker's admin socket. The default is $SSE_BROKER_SOCKET, or "
           "else the socket of a broker that does not set admin.socket.", .type = PARAMETER_FILE),
    FLAG("json", "Print the broker's JSON reply unchanged."),
    OPTION("timeout", "DURATION", "How long to wait for an answer. The default is 10s.",
           .type = PARAMETER_DURATION),
    FLAG("help", "Show the help, for one command or for all."),
    FLAG("version", "Show the version."),
    NULL,
};

const struct command commands[] = {
    {.name = "top", .run = run_top,
     .summary = "Watch the broker live, and close stuck streams",
     .description = "Shows rates, states, workers, the busiest topics, and each stuck or leaked "
        "stream with its cause. The arrow keys select a stream, c closes it, t changes the order "
        "of topics, and q quits. If the output is not a terminal, it prints one plain report.",
     .example = "ssectl top",
     .parameters = {
        OPTION("interval", "DURATION", "Time between updates. The default is 1s.",
               .type = PARAMETER_DURATION),
        OPTION("count", "N", "Stop after N updates.", .type = PARAMETER_NUMBER)}},

    {.name = "health", .run = run_health,
     .summary = "Say whether the broker is healthy, and if not, why",
     .description = "Healthy means that every worker keeps up with the event log, no stream is "
        "leaked, and publishing works. Otherwise the exit status is 1.",
     .example = "ssectl health"},

    {.name = "stats", .run = run_stats,
     .summary = "Show counts of streams, events, history and workers",
     .description = "Totals are counted since the broker started, and include workers that have "
        "died.",
     .example = "ssectl --json stats"},

    {.name = "streams", .run = run_streams, .operands = "[ID]", .operand_count = 1,
     .summary = "List live streams, or show one in full",
     .description = "BEHIND estimates how many events are waiting to be sent to the stream. With "
        "an ID, it shows that stream's details and its latest changes of state.",
     .example = "ssectl streams --subject user-42",
     .parameters = {FILTERS, PAGING}},

    {.name = "stuck", .run = run_stuck_or_leaked, .operands = "[ID]", .operand_count = 1,
     .summary = "List streams that make no progress, and say why",
     .description = "A stream is stuck when its connection is open but it has made no progress for "
        "liveness.stuck_after. Each cause is explained, with what to do about it.",
     .example = "ssectl stuck --topic news",
     .parameters = {FILTERS, PAGING}},

    {.name = "leaked", .run = run_stuck_or_leaked, .operands = "[ID]", .operand_count = 1,
     .summary = "List streams that should have ended, and say why",
     .description = "A stream is leaked when the broker still holds it although its connection "
        "has closed or it should have ended. The audit releases such streams, and `ssectl ended "
        "--reason leaked` lists them afterwards.",
     .example = "ssectl leaked",
     .parameters = {FILTERS, PAGING}},

    {.name = "ended", .run = run_ended, .operands = "[ID]", .operand_count = 1,
     .summary = "List recently ended streams, with the reason",
     .description = "The newest comes first. The broker remembers at least the last 1,000.",
     .example = "ssectl ended --reason stalled --limit 20",
     .parameters = {FILTERS,
        OPTION("reason", "REASON", "Only streams that ended for this reason.", .field = "reason",
               .choices = END_REASONS(REASON_CHOICE)),
        PAGING}},

    {.name = "topics", .run = run_topics, .operands = "[PREFIX]", .operand_count = 1,
     .summary = "List topics with their subscribers and retained events",
     .description = "SUBSCRIBERS includes the streams that match the topic by a wildcard. "
                    "EVENTS/S is the rate of publishing over about the last five seconds.",
     .example = "ssectl topics --sort subscribers --limit 10",
     .parameters = {
        FIELD("prefix", "PREFIX", "Only topics that start with this."),
        OPTION("sort", "COLUMN", "Show one page, with the largest first.", .field = "sort",
               .choices = "subscribers events rate "),
        PAGING}},

    {.name = "watch", .run = run_watch, .operands = "[ID]", .operand_count = 1,
     .summary = "Print a line for each stream that opens, gets stuck or ends",
     .description = "Also reports recoveries, leaks and workers that die, until it is "
        "interrupted. It prints readable lines to a terminal, and one JSON object per line to a "
        "pipe. With --json, the broker's acknowledgement comes first.",
     .example = "ssectl watch --topic room/7",
     .parameters = {FILTERS}},

    {.name = "close", .run = run_close, .operands = "[ID]", .operand_count = 1,
     .summary = "End streams, by id, topic or subject",
     .description = "Ends the streams that match every given condition, and prints how many. Their "
        "clients may reconnect and resume; to prevent that, use `ssectl revoke`.",
     .example = "ssectl close --subject user-42",
     .parameters = {
        FIELD("id", "ID", "The stream with this id."),
        FIELD("topic", "SELECTOR", "Streams that subscribed with exactly this selector."),
        FIELD("subject", "SUBJECT", "Streams whose token has this subject.")}},

    {.name = "revoke", .run = run_revoke, .operands = "SUBJECT", .operand_count = 1,
     .first_is_required = true,
     .summary = "End a subject's streams and refuse its current tokens",
     .description = "Tokens issued after the second of the revocation are accepted. A revocation "
        "survives restarts.",
     .example = "ssectl revoke user-42 --for 7d",
     .parameters = {
        FIELD("subject", "SUBJECT", "The tokens' sub claim."),
        OPTION("for", "DURATION", "How long to refuse the tokens. The default is 24h.",
               .field = "for", .type = PARAMETER_DURATION)}},

    {.name = "publish", .run = run_publish, .operands = "TOPIC [DATA]", .operand_count = 2,
     .first_is_required = true,
     .summary = "Publish an event, or one for each line of input",
     .description = "Prints the event's id. Without DATA, the data is all of standard input, "
        "byte for byte. With --lines, each line of input is an event, sent as soon as it is "
        "read. A line that is too long or not UTF-8 is reported and skipped, and the exit status "
        "is 1. If the broker refuses a line for any other reason, no more lines are sent.",
     .example = "tail -f app.log | ssectl publish logs --lines",
     .parameters = {
        OPTION("topic", "TOPIC", "An additional topic for the same event.", .field = "topic",
               .repeats = true),
        WORD("data", "DATA", "The event's data."),
        FIELD("event", "NAME", "The event's name. Without one, browsers fire \"message\"."),
        WORD("key", "KEY", "An idempotency key: publishing again with the same key adds no "
               "second event. With --lines, line N has the key KEY:N."),
        FLAG("final", "Finish the topics after this event, or after the last line."),
        OPTION("finish-after", "DURATION", "Finish the topics as abandoned if nothing is "
               "published to them for this long.", .field = "finish_after",
               .type = PARAMETER_DURATION),
        FLAG("lines", "Publish each line of standard input, empty or not, as one event.")}},

    {.name = "finish", .run = run_finish, .operands = "TOPIC", .operand_count = 1,
     .first_is_required = true,
     .summary = "Finish a topic, so that its subscribers stop for good",
     .description = "Sends broker.end to the topic's subscribers and prints that event's id. The "
        "topic refuses new events for as long as broker.end stays in the history.",
     .example = "ssectl finish answer/17",
     .parameters = {FIELD("topic", "TOPIC", "The topic.")}},

    {.name = "tail", .run = run_tail, .operands = "[URL] [SELECTOR...]", .operand_count = 1,
     .many_operands = true,
     .summary = "Subscribe over HTTP, and print each event's data",
     .description = "Reconnects and resumes by itself, reports gaps on standard error, and stops "
        "when its topics are finished. Without a URL, it asks the local broker where it listens. "
        "With --json, each event, the broker's own included, is an object with id, event and data.",
     .example = "ssectl tail 'orders/*' --replay all",
     .parameters = {
        OPTION("topic", "SELECTOR", "A selector. Use this form for a topic that is a URL.",
               .repeats = true),
        WORD("url", "URL", "The broker's http:// or https:// address."),
        OPTION("replay", "WHAT", "Start with retained events.", .choices = "all latest "),
        WORD("last-event-id", "ID", "Start after this event."),
        WORD("token", "TOKEN", "A token to send. The default is $SSE_BROKER_TOKEN."),
        PATH("token-file", "A file with the token, read again for each connection."),
        PATH("ca-file", "Trust the certificate authorities in this file instead of the system's."),
        FLAG("envelope", "Print each event's data with its topic, as JSON."),
        OPTION("count", "N", "Stop after N events.", .type = PARAMETER_NUMBER),
        OPTION("silence", "DURATION", "Reconnect after this long without a heartbeat. "
               "The default is 60s.", .type = PARAMETER_DURATION)}},

    {.name = "token", .run = run_token, .operands = "[SUBJECT]", .operand_count = 1,
     .summary = "Create a token for subscribing or publishing",
     .description = "Signs with --secret-file, --private-key, or the first matching secret in "
        "--config. It needs no running broker.",
     .example = "ssectl token user-42 --config broker.json --subscribe 'user/42/*'",
     .parameters = {
        WORD("subject", "SUBJECT", "The sub claim."),
        OPTION("subscribe", "SELECTOR", "Allow subscribing to these topics.", .repeats = true),
        OPTION("publish", "SELECTOR", "Allow publishing to these topics.", .repeats = true),
        OPTION("for", "DURATION", "How long the token lasts. The default is 1h.",
               .type = PARAMETER_DURATION),
        PATH("config", "Take the secret, its kid, the issuer and the audience from this "
             "configuration."),
        PATH("secret-file", "Sign with the secret in this file."),
        PATH("private-key", "Sign with the RSA, P-256 or Ed25519 key in this PEM file."),
        OPTION("alg", "ALG", "The algorithm, if not HS256 or the one that the key implies.",
               .choices = "HS256 HS384 HS512 RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 "
 "ES512 EdDSA Ed25519 Ed448 "),
        WORD("kid", "KID", "The key's name."),
        WORD("issuer", "ISSUER", "The iss claim."),
        WORD("audience", "AUDIENCE", "The aud claim.")}},

    {.name = "reload", .run = run_reload,
     .summary = "Make the broker read its configuration again",
     .description = "No stream is dropped. If the file is bad, or a change needs a restart, "
        "nothing changes and the reason is printed.",
     .example = "ssectl reload"},

    {0},
};
/* clang-format on */
