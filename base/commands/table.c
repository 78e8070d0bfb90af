/* The commands, with their fields and the access that each needs. The master's code for each is
 * listed in admin/commands/dispatch.c. Run `make manuals` after changing this file. */
#include "base/commands/table.h"

#include "base/commands/replies.h"
#include "base/model/stream_state.h"

#define FIELD(symbol, kind, value, ...)                                                            \
    {                                                                                              \
        .field = FIELD_##symbol, .type = VALUE_##kind, .placeholder = (value), .help = __VA_ARGS__ \
    }
#define REQUIRED .is_required = true
#define REASON_CHOICE(symbol, name, description) name " "

#define AS_PUBLISHER (ACCESS_BIT(PUBLISH) | ACCESS_BIT(OPEN_PUBLISH))
#define AS_SUBSCRIBER (ACCESS_BIT(SUBSCRIBE) | ACCESS_BIT(PUBLIC))
#define AS_ADMIN ACCESS_BIT(ADMIN)

/* clang-format off */
#define FILTERS \
    FIELD(ID, TEXT, "ID", "Only the stream with this id."), \
    FIELD(STATE, TEXT, "STATE", "Only streams in this state.", \
          .choices = "opening streaming blocked draining error complete "), \
    FIELD(TOPIC, TEXT, "SELECTOR", "Only streams that subscribed with exactly this selector."), \
    FIELD(SUBJECT, TEXT, "SUBJECT", "Only streams whose token has this subject.")

#define SEARCH_STREAMS \
    FIELD(SEARCH, TEXT, "TEXT", "Only streams with this text in their subject, selectors, peer or " \
          "id. The case of ASCII letters is ignored.")

#define SORT_STREAMS \
    FIELD(SORT, TEXT, "COLUMN", "Put the largest first, or subjects in byte order. A page then has " \
          "at most 1,000 rows.", .choices = "age events bytes behind subject "), \
    FIELD(REVERSE, FLAG, NULL, "Reverse the order of the sorted column.")

#define PAGING \
    FIELD(LIMIT, COUNT, "N", "One page of at most this many rows."), \
    FIELD(AFTER, TEXT, "CURSOR", "Start where an earlier page stopped.")

const struct command_spec command_specs[] = {
    {.name = "publish",
     .summary = "Publish an event",
     .description = "Stores the event, and sends it to the subscribers of its topics.",
     .fields = {
        FIELD(TOPIC, TEXTS, "TOPIC", "A topic of the event.", REQUIRED),
        FIELD(DATA, JSON, "DATA", "The event's data.", REQUIRED),
        FIELD(EVENT, TEXT, "NAME", "The event's name. Without one, browsers fire \"message\"."),
        FIELD(KEY, TEXT, "KEY", "An idempotency key: publishing again with the same key adds no "
              "second event."),
        FIELD(FINAL, FLAG, NULL, "Finish the topics after this event."),
        FIELD(FINISH_AFTER, DURATION, "DURATION", "Finish the topics as abandoned if nothing is "
              "published to them for this long."),
        FIELD(FIRST, FLAG, NULL, "Declare that the topics start here, so that no earlier loss "
              "counts against them. It counts only on the event that creates a topic."),
        FIELD(TTL, DURATION, "DURATION", "Delete the topics if nothing is published to them for "
              "this long. It counts only on the event that creates a topic.")},
     .reply = id_reply, .access = AS_PUBLISHER, .scope = FIELD_BIT(TOPIC), .is_publishing = true,
     .operand_count = 2, .example = "tail -f app.log | ssectl publish logs --lines"},

    {.name = "finish",
     .summary = "Finish a topic, so that its subscribers stop for good",
     .description = "Sends broker.end to the topic's subscribers, and answers with that event's "
        "id. The topic refuses new events for as long as broker.end stays in the history.",
     .fields = {
        FIELD(TOPIC, TEXTS, "TOPIC", "A topic to finish.", REQUIRED),
        FIELD(ABANDONED, FLAG, NULL, "Give the reason \"abandoned\", which tells subscribers that "
              "the producer failed.")},
     .reply = id_reply, .access = AS_PUBLISHER, .scope = FIELD_BIT(TOPIC), .is_publishing = true,
     .operand_count = 1, .example = "ssectl finish answer/17"},

    {.name = "touch",
     .summary = "Restart a topic's timers without publishing",
     .description = "Restarts the finish_after and ttl timers, so that a producer that has nothing "
        "to publish yet keeps its topic open. Subscribers get no event.",
     .fields = {
        FIELD(TOPIC, TEXTS, "TOPIC", "A topic to touch.", REQUIRED),
        FIELD(FINISH_AFTER, DURATION, "DURATION", "Set the topic's finish_after timer to this, "
              "and create the topic if it is unknown."),
        FIELD(FIRST, FLAG, NULL, "As for publish. It counts only if this touch creates the topic."),
        FIELD(TTL, DURATION, "DURATION", "As for publish. It counts only if this touch creates "
              "the topic.")},
     .reply = touch_reply, .access = AS_PUBLISHER, .scope = FIELD_BIT(TOPIC), .is_publishing = true,
     .operand_count = 1, .example = "ssectl touch answer/17 --finish-after 30s"},

    {.name = "delete",
     .summary = "Delete topics and their events",
     .description = "The events are unreadable at once, and the names can be used again. An event "
        "that has other topics stays readable under those. Streams stay open.",
     .fields = {FIELD(TOPIC, TEXTS, "SELECTOR", "A topic or a wildcard to delete.", REQUIRED)},
     .reply = deleted_reply, .access = AS_ADMIN, .scope = FIELD_BIT(TOPIC),
     .operand_count = 1, .example = "ssectl delete 'user/42/*'"},

    {.name = "topic",
     .summary = "Show one topic's state, size and subscribers",
     .description = "A topic that the broker does not know is no error: its state is unknown.",
     .fields = {FIELD(TOPIC, TEXT, "TOPIC", "The topic.", REQUIRED)},
     .reply = topic_reply, .access = AS_SUBSCRIBER | ACCESS_BIT(PUBLISH),
     .scope = FIELD_BIT(TOPIC), .only_reads = true,
     .operand_count = 1, .example = "ssectl topic answer/17"},

    {.name = "history",
     .summary = "Read retained events in pages",
     .description = "Gives the events of the selected topics in the order of publishing, and says "
        "if any were evicted.",
     .fields = {
        FIELD(TOPIC, TEXTS, "SELECTOR", "A topic or a wildcard to read.", REQUIRED),
        FIELD(AFTER, TEXT, "ID", "Start after the event with this id, in the order of reading."),
        FIELD(SINCE, TIME, "TIME", "Only events from this time on, such as 2026-01-31T09:00:00Z."),
        FIELD(LIMIT, COUNT, "N", "One page of at most this many events, up to 1,000."),
        FIELD(REVERSE, FLAG, NULL, "Read from the newest event to the oldest.")},
     .reply = history_reply, .access = AS_SUBSCRIBER, .scope = FIELD_BIT(TOPIC), .only_reads = true,
     .operand_count = 1, .example = "ssectl history room/7 --reverse --limit 20"},

    {.name = "presence",
     .summary = "List the subjects that are subscribed to a topic",
     .description = "Lists the members of a topic in presence.topics, on every node, in the order "
        "of their subjects.",
     .fields = {FIELD(TOPIC, TEXT, "TOPIC", "The topic.", REQUIRED), PAGING},
     .reply = presence_reply, .access = ACCESS_BIT(SUBSCRIBE), .scope = FIELD_BIT(TOPIC),
     .only_reads = true, .operand_count = 1, .example = "ssectl presence room/7"},

    {.name = "topics",
     .summary = "List topics with their subscribers and retained events",
     .description = "Lists each topic that has retained events or that a live stream names.",
     .fields = {
        FIELD(PREFIX, TEXT, "PREFIX", "Only topics that start with this."),
        FIELD(SEARCH, TEXT, "TEXT", "Only topics that contain this. The case of ASCII letters is "
              "ignored."),
        FIELD(SORT, TEXT, "COLUMN", "Give one page, with the largest first.",
              .choices = "subscribers events bytes rate "),
        FIELD(BY_PREFIX, FLAG, NULL, "Instead of topics, give what each prefix retains, up to the "
              "next slash. The most bytes come first, in one page of at most 100 rows."),
        PAGING},
     .reply = topics_reply, .access = AS_ADMIN, .scope = FIELD_BIT(PREFIX), .only_reads = true,
     .operand_count = 1, .example = "ssectl topics --sort subscribers --limit 10"},

    {.name = "health",
     .summary = "Say whether the broker is healthy, and if not, why",
     .description = "Healthy means that every worker keeps up with the event log, no stream is "
        "leaked, and publishing works.",
     .reply = health_reply, .access = AS_ADMIN, .only_reads = true, .example = "ssectl health"},

    {.name = "stats",
     .summary = "Show counts of streams, events, history and workers",
     .description = "Totals are counted since the broker started, and include workers that have "
        "died.",
     .reply = stats_reply, .access = AS_ADMIN, .only_reads = true,
     .example = "ssectl --json stats"},

    {.name = "streams",
     .summary = "List live streams, or show one in full",
     .description = "Lists the streams of this node that match every given filter.",
     .fields = {FILTERS, SEARCH_STREAMS, SORT_STREAMS, PAGING},
     .reply = streams_reply, .access = AS_ADMIN, .scope = FIELD_BIT(TOPIC), .only_reads = true,
     .operand_count = 1, .example = "ssectl streams --subject user-42"},

    {.name = "stuck",
     .summary = "List streams that make no progress, and say why",
     .description = "A stream is stuck when its connection is open but it has made no progress for "
        "liveness.stuck_after.",
     .fields = {FILTERS, SEARCH_STREAMS, SORT_STREAMS, PAGING},
     .reply = streams_reply, .access = AS_ADMIN, .only_reads = true,
     .operand_count = 1, .example = "ssectl stuck --topic news"},

    {.name = "leaked",
     .summary = "List streams that should have ended, and say why",
     .description = "A stream is leaked when the broker still holds it although its connection "
        "has closed or it should have ended. The audit releases such streams, which then end with "
        "the reason leaked.",
     .fields = {FILTERS, SEARCH_STREAMS, SORT_STREAMS, PAGING},
     .reply = streams_reply, .access = AS_ADMIN, .only_reads = true,
     .operand_count = 1, .example = "ssectl leaked"},

    {.name = "ended",
     .summary = "List recently ended streams, with the reason",
     .description = "The newest comes first. The broker remembers at least the last 1,000.",
     .fields = {
        FILTERS,
        FIELD(REASON, TEXT, "REASON", "Only streams that ended for this reason.",
              .choices = END_REASONS(REASON_CHOICE)),
        SEARCH_STREAMS,
        PAGING},
     .reply = streams_reply, .access = AS_ADMIN, .only_reads = true,
     .operand_count = 1, .example = "ssectl ended --reason stalled --limit 20"},

    {.name = "refused",
     .summary = "List the latest refused requests, and say why",
     .description = "Lists this node's last 1,000 refusals, newest first: answers with a status of "
        "400 or more, failed commands of a socket or a batch, shed subscribers, and failed TLS "
        "handshakes.",
     .fields = {
        FIELD(TOPIC, TEXT, "SELECTOR", "Only requests that named exactly this topic or selector."),
        FIELD(SUBJECT, TEXT, "SUBJECT", "Only requests whose token has this subject, verified or not."),
        FIELD(CODE, TEXT, "CODE", "Only refusals with this code, such as unauthorized."),
        FIELD(SEARCH, TEXT, "TEXT", "Only refusals with this text in their status, code, message, "
              "peer, subject, path or topics. The case of ASCII letters is ignored."),
        FIELD(ID, TEXT, "ID", "As for streams. A refusal has no stream id, so none matches."),
        FIELD(STATE, TEXT, "STATE", "As for streams. A refusal has no state, so none matches."),
        PAGING},
     .reply = refused_reply, .access = AS_ADMIN, .only_reads = true,
     .example = "ssectl refused --code unauthorized --limit 20"},

    {.name = "event",
     .summary = "Show when and by whom an event was published",
     .description = "Finds the event by its id, or for ten minutes by its idempotency key.",
     .fields = {
        FIELD(ID, TEXT, "ID", "The event's id."),
        FIELD(KEY, TEXT, "KEY", "The event's idempotency key."),
        FIELD(TOPIC, TEXT, "SELECTOR", "With a tenant's key: any topic or wildcard of that tenant.")},
     .reply = event_reply, .access = AS_ADMIN, .only_reads = true,
     .operand_count = 1, .example = "ssectl event --key order-1042-paid"},

    {.name = "publishers",
     .summary = "List the busiest publishers",
     .description = "Rates are of stored events, over about the last five seconds. In a cluster "
        "they cover every node.",
     .fields = {
        FIELD(SUBJECT, TEXT, "SUBJECT", "Only publishers whose token has this subject."),
        FIELD(LIMIT, COUNT, "N", "At most this many rows.")},
     .reply = publishers_reply, .access = AS_ADMIN, .only_reads = true,
     .example = "ssectl publishers --limit 10"},

    {.name = "why",
     .summary = "Say whether an event was sent to a user, and if not, why",
     .description = "The answer is inferred from the records of this node's live and ended "
        "streams, and of its refusals.",
     .fields = {
        FIELD(SUBJECT, TEXT, "SUBJECT", "The sub claim of the user's token.", REQUIRED),
        FIELD(EVENT, TEXT, "ID", "The event's id.", REQUIRED)},
     .reply = why_reply, .access = AS_ADMIN, .only_reads = true,
     .operand_count = 2, .example = "ssectl why --subject user-42 --event 5f3a9c01b2d4-1187"},

    {.name = "watch",
     .summary = "Report each stream that opens, gets stuck or ends",
     .description = "Also reports recoveries, leaks and workers that die.",
     .fields = {FILTERS},
     .only_reads = true, .operand_count = 1, .example = "ssectl watch --topic room/7"},

    {.name = "close",
     .summary = "End streams, by id, topic or subject",
     .description = "Ends the streams that match every given condition, of which there must be at "
        "least one. Their clients may reconnect and resume; to prevent that, use revoke.",
     .fields = {
        FIELD(ID, TEXT, "ID", "The stream with this id."),
        FIELD(TOPIC, TEXT, "SELECTOR", "Streams that subscribed with exactly this selector."),
        FIELD(SUBJECT, TEXT, "SUBJECT", "Streams whose token has this subject.")},
     .reply = closed_reply, .access = AS_ADMIN, .scope = FIELD_BIT(TOPIC),
     .operand_count = 1, .example = "ssectl close --subject user-42"},

    {.name = "revoke",
     .summary = "End a subject's streams and refuse its current tokens",
     .description = "Tokens issued after the revocation are accepted. A revocation survives "
        "restarts.",
     .fields = {
        FIELD(SUBJECT, TEXT, "SUBJECT", "The tokens' sub claim.", REQUIRED),
        FIELD(FOR, DURATION, "DURATION", "How long to refuse the tokens. The default is 24h.")},
     .reply = closed_reply, .access = AS_ADMIN,
     .operand_count = 1, .example = "ssectl revoke user-42 --for 7d"},

    {.name = "pass",
     .summary = "Get a short-lived token that may subscribe to every topic",
     .description = "For ten seconds, this node accepts it as the Bearer token of GET /events. The "
        "stream then stays open. `ssectl tail` gets one by itself.",
     .reply = pass_reply, .example = "ssectl pass"},

    {.name = "backup",
     .summary = "Copy the history into a folder, while publishing goes on",
     .description = "The copy has every event that was acknowledged before the command, and opens "
        "as a history.dir. The reply comes when it is complete and synced to disk.",
     .fields = {
        FIELD(DIR, TEXT, "DIR", "A new or empty folder on the broker's machine, which the broker "
              "may write to. Except in ssectl, the path must be absolute.", REQUIRED)},
     .reply = backup_reply,
     .operand_count = 1, .example = "ssectl backup /var/lib/sse-broker/backups/monday"},

    {.name = "reload",
     .summary = "Make the broker read its configuration again",
     .description = "No stream is dropped. If the file is bad, or a change needs a restart, "
        "nothing changes and the command fails with the reason.",
     .example = "ssectl reload"},

    {.name = "upgrade",
     .summary = "Start the program now at the broker's path, and drop no stream",
     .description = "The master keeps its pid, and reads the configuration again, including "
        "`workers`, `listen` and `admin`. The old workers keep their streams for up to "
        "`liveness.retire_timeout`. If the new program cannot start, the old one goes on and the "
        "command fails with the reason.",
     .reply = upgrade_reply,
     .example = "ssectl upgrade"},

    {0},
};
/* clang-format on */
