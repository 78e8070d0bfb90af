/* The messages between the master and a worker. After an upgrade the two may be different builds,
 * so a change here needs a new BROKER_ABI; see shm/abi.h.
 *
 * The master starts `sse-broker --worker` with its side of the channel. It sends START and
 * CONFIG, and a REVOKE for each revocation in force, followed by REVOCATIONS_SENT. The worker
 * answers READY once it has all of these, and is accepting connections.
 *
 * A decoder returns false if the body is too short or has bytes left over. The texts that it
 * returns point into the body. */
#pragma once

#include "base/config/config.h"
#include "base/model/publication.h"
#include "base/model/revocations.h"
#include "base/model/stream_filter.h"
#include "shm/ipc/channel.h"
#include "shm/presence/messages.h"
#include "shm/streams/table_reader.h"

#define WORKER_ARGUMENT "--worker"

enum message_type {
    /* To a worker. */
    MESSAGE_START = 1,
    MESSAGE_CONFIG,    /* answered by DONE */
    MESSAGE_REVOKE,    /* answered like END */
    MESSAGE_END,       /* answered by DONE, with the number of streams that it began to end */
    MESSAGE_DRAIN,     /* no body: end every stream, and exit 0 within drain_timeout */
    MESSAGE_PUBLISHED, /* one for each PUBLISH or RELAY, in any order */
    MESSAGE_REVOCATIONS_SENT, /* no body */
    MESSAGE_REPLY,            /* one or more for each COMMAND; see command_messages.h */
    MESSAGE_ATTACH,  /* no body, but descriptors: use the shared memory of an upgraded master */
    MESSAGE_RETIRE,  /* no body: stop accepting, and exit 0 when empty or after retire_timeout */
    MESSAGE_KEY_SET, /* see auth_messages.h */
    MESSAGE_ANSWER,  /* one for each ASK */
    /* To the master. */
    MESSAGE_READY, /* no body */
    MESSAGE_DONE,
    MESSAGE_PUBLISH,
    MESSAGE_COMMAND,
    MESSAGE_RELAY, /* as PUBLISH, but with a batch from relay_batch.h for the publication */
    MESSAGE_ASK,
    MESSAGE_SUSPECT,       /* a position from log_reader_take_suspect; not answered */
    MESSAGE_INDEX_DAMAGED, /* no body; not answered */
    /* In both directions. */
    MESSAGE_PRESENCE, /* see shm/presence/messages.h */
};

/* The descriptors that come with MESSAGE_ATTACH. */
enum attach_descriptor {
    ATTACH_LOG,
    ATTACH_INDEX,
    ATTACH_WORKER_LOAD,
    ATTACH_DESCRIPTORS,
};

/* The worker inherits the descriptors across exec. This message tells it their numbers. */
struct message_start {
    uint64_t serial; /* the worker's serial number; see stream_id.h */
    uint32_t worker_slot, worker_slots;
    int stream_table_fd, worker_load_fd;
    int wake_fd;            /* an eventfd, written after each commit or eviction */
    int log_fd, history_fd; /* for log_reader_open */
    int index_fd;           /* for topic_reader_open */
    uint32_t listener_count;
    struct {
        int fd; /* non-blocking; in the config's order */
        /* The socket was passed to the broker and outlives it, so a worker that is shutting down
         * leaves the pending connections in its queue. */
        bool inherited;
    } listeners[CONFIG_MAX_LISTENERS];
};

/* In these messages the reply repeats `request`. A `request` of 0 asks for no reply. */
struct message_config {
    uint64_t request;
    struct text bundle;
};

struct message_end {
    uint64_t request;
    struct stream_filter filter;
    enum end_reason reason; /* REASON_LEAKED aborts and releases a stream, whatever its state */
    uint64_t sent_ms;       /* monotonic */
};

/* The worker stores the revocation and ends the subject's streams. It ignores a revocation that it
 * already has, unless a reply is asked for. */
struct message_revoke {
    uint64_t request;
    struct revocation revocation;
    uint64_t sent_ms; /* monotonic */
};

/* How long the master waits for DONE before it goes on without it. */
#define MESSAGE_TIMEOUT_MS 1000

struct message_done {
    uint64_t request;
    uint64_t count; /* for CONFIG: 1 if it was applied */
};

struct message_publish {
    uint64_t request;
    uint64_t
        /* Monotonic. After this time the client has been sent a 503, so the master must not
         * publish. */
        deadline_ms;
    struct text publication; /* see publication_encode */
};

struct message_published {
    uint64_t request;
    enum error_code code;
    struct text text; /* the event id, or the error message */
    uint64_t stored; /* for RELAY: how many of the batch's events are stored, also after an error */
};

void message_send_empty(struct channel *channel, enum message_type type);
void message_send_start(struct channel *channel, const struct message_start *message);
void message_send_config(struct channel *channel, const struct message_config *message);
void message_send_revoke(struct channel *channel, const struct message_revoke *message);
void message_send_end(struct channel *channel, const struct message_end *message);
void message_send_done(struct channel *channel, const struct message_done *message);
void message_send_publish(struct channel *channel, const struct message_publish *message);
void message_send_relay(struct channel *channel, const struct message_publish *message);
void message_send_published(struct channel *channel, const struct message_published *message);
void message_send_suspect(struct channel *channel, uint64_t position);

bool message_decode_start(struct text body, struct message_start *out);
bool message_decode_config(struct text body, struct message_config *out);
bool message_decode_revoke(struct text body, struct message_revoke *out);
bool message_decode_end(struct text body, struct message_end *out);
bool message_decode_done(struct text body, struct message_done *out);
bool message_decode_publish(struct text body, struct message_publish *out);
bool message_decode_published(struct text body, struct message_published *out);
bool message_decode_suspect(struct text body, uint64_t *position);
