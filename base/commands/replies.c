/* Describes the commands' replies. The end-to-end tests compare real replies with this, through the
 * OpenAPI description. Run `make manuals` after changing it. */
#include "base/commands/replies.h"

#define MEMBER(member, kind, ...)                                   \
    {                                                               \
        .name = (member), .type = VALUE_##kind, .help = __VA_ARGS__ \
    }

/* clang-format off */
#define NEXT MEMBER("next", TEXT, "The `after` of the next page, or null if this is the last.", \
                    .is_nullable = true)
#define SUBSCRIBERS MEMBER("subscribers", COUNT, "The streams on this node that would get an " \
                           "event on the topic, including through wildcards.")
#define RATE MEMBER("rate", NUMBER, "Events published per second, over about the last five seconds.")
#define WARNINGS MEMBER("warnings", TEXTS, "A sentence for each likely mistake in the request.", \
                        .is_optional = true)

const struct reply_field touch_reply[] = {
    WARNINGS,
    {0},
};

const struct reply_field id_reply[] = {
    MEMBER("id", TEXT, "The event's id."),
    WARNINGS,
    {0},
};

const struct reply_field deleted_reply[] = {
    MEMBER("deleted", COUNT, "How many topics were deleted."),
    WARNINGS,
    {0},
};

const struct reply_field upgrade_reply[] = {
    MEMBER("version", TEXT, "The version of the new program."),
    MEMBER("streams_kept", FLAG,
           "False if the new program cannot work with the old workers. The broker then restarts in "
           "an orderly way, and clients resume."),
    {0},
};

const struct reply_field pass_reply[] = {
    MEMBER("token", TEXT, "The token."),
    MEMBER("base_path", TEXT, "The configured `base_path`, which may be empty."),
    {0},
};

const struct reply_field backup_reply[] = {
    MEMBER("bytes", COUNT, "The size of the backup."),
    {0},
};

const struct reply_field closed_reply[] = {
    MEMBER("closed", COUNT, "How many streams were ended on this node."),
    WARNINGS,
    {0},
};

const struct reply_field topic_reply[] = {
    MEMBER("state", TEXT, "`open`, `finished`, `abandoned` or `unknown`. A topic is unknown before "
           "its first event, after its deletion, and once it is forgotten."),
    MEMBER("events", COUNT, "The number of retained events."),
    MEMBER("bytes", COUNT, "The space that those events take in the history."),
    MEMBER("last_id", TEXT, "The id of its newest event, even if that was evicted, or null if it "
           "has had none.", .is_nullable = true),
    SUBSCRIBERS,
    WARNINGS,
    {0},
};

static const struct reply_field event_members[] = {
    MEMBER("id", TEXT, "The event's id. A subscriber can resume after it."),
    MEMBER("topic", TEXT, "The first of the event's topics that the request selects."),
    MEMBER("event", TEXT, "The event's name, which is `message` if it was published without one."),
    MEMBER("time_ms", COUNT, "When it was published, in Unix milliseconds."),
    MEMBER("data", TEXT, "The data, as a subscriber gets it."),
    {0},
};

const struct reply_field history_reply[] = {
    MEMBER("events", OBJECTS, "One page of events.", .members = event_members),
    NEXT,
    MEMBER("gap", FLAG, "True if events of this page's range were evicted, or may have been."),
    WARNINGS,
    {0},
};

static const struct reply_field presence_members[] = {
    MEMBER("subject", TEXT, "The subject of the member's token."),
    MEMBER("info", JSON, "The token's `sse.info`, or null.", .is_nullable = true),
    MEMBER("streams", COUNT, "Its streams on the topic, on all nodes. It is 0 during the grace "
           "period."),
    {0},
};

const struct reply_field presence_reply[] = {
    MEMBER("members", OBJECTS, "One page of members.", .members = presence_members),
    MEMBER("count", COUNT, "The number of members on all pages."),
    NEXT,
    WARNINGS,
    {0},
};

static const struct reply_field topic_members[] = {
    MEMBER("topic", TEXT, "The topic's name."),
    SUBSCRIBERS,
    MEMBER("events", COUNT, "The number of retained events."),
    MEMBER("bytes", COUNT, "The space that those events take in the history."),
    RATE,
    MEMBER("finished", FLAG, "Whether the topic is finished."),
    {0},
};

static const struct reply_field prefix_members[] = {
    MEMBER("prefix", TEXT, "The start of the topics' names. The empty prefix stands for the topics "
           "that have no slash."),
    RATE,
    MEMBER("bytes_rate", NUMBER, "Without `by_prefix`: the bytes stored per second.",
           .is_optional = true),
    MEMBER("topics", COUNT, "With `by_prefix`: the topics that retain something.",
           .is_optional = true),
    MEMBER("events", COUNT, "With `by_prefix`: their retained events.", .is_optional = true),
    MEMBER("bytes", COUNT, "With `by_prefix`: the space that those take.", .is_optional = true),
    {0},
};

const struct reply_field topics_reply[] = {
    MEMBER("topics", OBJECTS, "One page of topics.", .members = topic_members),
    MEMBER("prefixes", OBJECTS, "The 20 busiest prefixes, down to the third slash. With "
           "`by_prefix`, the largest.", .members = prefix_members),
    NEXT,
    WARNINGS,
    {0},
};

static const struct reply_field trail_members[] = {
    MEMBER("state", TEXT, "The state that the stream entered."),
    MEMBER("ago_ms", COUNT, "The time since then."),
    {0},
};

static const struct reply_field stream_members[] = {
    MEMBER("id", TEXT, "The id that the client got in `broker.open`."),
    MEMBER("worker", COUNT, "The process that serves the stream."),
    MEMBER("state", TEXT, "`opening`, `streaming`, `blocked`, `draining`, `error` or `complete`."),
    MEMBER("protocol", TEXT, "`http/1.0`, `http/1.1` or `h2`."),
    MEMBER("tls", FLAG, "Whether the connection uses TLS."),
    MEMBER("peer", TEXT, "`address:port`, or `unix`. Behind a trusted proxy, the address is the "
           "client's."),
    MEMBER("subject", TEXT, "The token's `sub`, or null.", .is_nullable = true),
    MEMBER("topics", TEXTS, "The stream's selectors."),
    MEMBER("opened_ms", COUNT, "When the stream opened, in Unix milliseconds."),
    MEMBER("resumed_from", TEXT, "The cursor that the client sent, cut to 39 bytes, or null.",
           .is_nullable = true),
    MEMBER("last_id", TEXT, "The last id that was written to the stream, with an event, "
           "`broker.open`, a gap or a heartbeat. It is null for a shed stream.", .is_nullable = true),
    MEMBER("gaps", COUNT, "How many gaps the stream has been sent, up to 65,535."),
    MEMBER("age_ms", COUNT, "The time since the stream opened. For an ended stream, how long it was "
           "open."),
    MEMBER("events", COUNT, "The events that have been written to the stream."),
    MEMBER("bytes", COUNT, "The bytes that have been written to the stream."),
    MEMBER("behind", COUNT, "About how many events are waiting to be sent."),
    MEMBER("verdict", TEXT, "`ok`, `stuck` or `leaked`. An ended stream is `ok` unless it had "
           "leaked."),
    MEMBER("cause", TEXT, "Why it is stuck or leaked, or null.", .is_nullable = true),
    MEMBER("stuck_ms", COUNT, "For a stuck stream, the time since it last made progress.",
           .is_optional = true),
    MEMBER("reason", TEXT, "Once the stream has begun to end, the end reason.",
           .is_optional = true),
    MEMBER("ended_ago_ms", COUNT, "For an ended stream, the time since it ended.",
           .is_optional = true),
    MEMBER("trail", OBJECTS, "The opening and the last four changes of state, oldest first.",
           .members = trail_members),
    {0},
};

const struct reply_field streams_reply[] = {
    MEMBER("streams", OBJECTS, "One page of streams.", .members = stream_members),
    NEXT,
    MEMBER("total", COUNT, "With `sort`, the number of matching streams on all pages.",
           .is_optional = true),
    WARNINGS,
    {0},
};

static const struct reply_field refusal_members[] = {
    MEMBER("time_ms", COUNT, "When it was refused, in Unix milliseconds."),
    MEMBER("status", COUNT, "The HTTP status. It is 200 for a shed subscriber, and 0 for a failed "
           "TLS handshake."),
    MEMBER("code", TEXT, "The error code, or else `overloaded`, `shutdown` or `tls_handshake`."),
    MEMBER("message", TEXT, "The cause."),
    MEMBER("peer", TEXT, "`address:port`, or `unix`. Behind a trusted proxy, the address is the "
           "client's. A line of a batch has no port."),
    MEMBER("method", TEXT, "The request's method, or null on a socket or if it could not be read.",
           .is_nullable = true),
    MEMBER("path", TEXT, "Its path without the query, `admin.socket`, `admin.publish_socket`, or "
           "null.", .is_nullable = true),
    MEMBER("subject", TEXT, "The `sub` of a token whose signature was verified, or null.",
           .is_nullable = true),
    MEMBER("claimed_subject", TEXT, "The `sub` of any other token, or null. Anyone can forge this.",
           .is_nullable = true),
    MEMBER("topics", TEXTS, "The first topics or selectors that the request named."),
    {0},
};

const struct reply_field refused_reply[] = {
    MEMBER("requests", OBJECTS, "One page of refusals.", .members = refusal_members),
    NEXT,
    WARNINGS,
    {0},
};

static const struct reply_field event_publisher_members[] = {
    MEMBER("subject", TEXT, "The `sub` of its token, or null.", .is_nullable = true),
    MEMBER("peer", TEXT, "Its address. It is null for a Unix socket, and for an event that release 1 "
           "stored.", .is_nullable = true),
    {0},
};

const struct reply_field event_reply[] = {
    MEMBER("id", TEXT, "The event's id."),
    MEMBER("retained", FLAG, "False once the event is evicted or deleted. The other fields are then "
           "null or empty."),
    MEMBER("topics", TEXTS, "Its topics, except those that have been deleted."),
    MEMBER("time_ms", COUNT, "When it was published, in Unix milliseconds.", .is_nullable = true),
    MEMBER("bytes", COUNT, "The space that it takes in the history.", .is_nullable = true),
    MEMBER("publisher", OBJECT, "Who published it.", .is_nullable = true,
           .members = event_publisher_members),
    WARNINGS,
    {0},
};

static const struct reply_field publisher_members[] = {
    MEMBER("subject", TEXT, "The `sub` of its token, or null.", .is_nullable = true),
    MEMBER("peer", TEXT, "Its address without a port, or `unix`."),
    RATE,
    MEMBER("bytes_rate", NUMBER, "The bytes stored per second."),
    {0},
};

const struct reply_field publishers_reply[] = {
    MEMBER("publishers", OBJECTS, "One row for each subject and address, the busiest first.",
           .members = publisher_members),
    {0},
};

const struct reply_field why_reply[] = {
    MEMBER("outcome", TEXT, "`written`, `behind`, `gap`, `skipped`, `no_match`, `refused`, "
           "`no_stream` or `too_old`."),
    MEMBER("answer", TEXT, "The same in a few sentences."),
    MEMBER("stream", TEXT, "The id of the stream that the answer names, or null.",
           .is_nullable = true),
    {0},
};

const struct reply_field health_reply[] = {
    MEMBER("healthy", FLAG, "True if there is no problem."),
    MEMBER("problems", TEXTS, "A sentence for each thing that makes the broker unhealthy."),
    MEMBER("warnings", TEXTS, "A sentence for each other thing that needs attention."),
    MEMBER("degraded", TEXTS, "The codes of the degradations that are in effect."),
    {0},
};

const struct reply_field stats_reply[] = {
    MEMBER("streams", OBJECT, "Counts of streams, in total and by state, protocol, reason and "
           "cause."),
    MEMBER("events", OBJECT, "Counts of events that were published and delivered, and of gaps."),
    MEMBER("heartbeats", COUNT, "The number of heartbeats written."),
    MEMBER("connections", COUNT, "The number of connections that are open now."),
    MEMBER("history", OBJECT, "The size and the age of the history."),
    MEMBER("redis", OBJECT, "In a cluster, the state of the Redis connection.",
           .is_optional = true),
    MEMBER("workers", OBJECTS, "The state of each worker process."),
    MEMBER("master", OBJECT, "The state of the master process."),
    MEMBER("listeners", OBJECTS, "The address of each listener, and whether it uses TLS and "
           "the PROXY protocol."),
    MEMBER("audit", OBJECT, "The progress and the cost of the audit."),
    MEMBER("version", TEXT, "The broker's version."),
    MEMBER("uptime_ms", COUNT, "The time since the broker started."),
    MEMBER("draining", FLAG, "Whether the broker is shutting down."),
    {0},
};
/* clang-format on */
