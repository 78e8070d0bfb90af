#include "worker/stream/limits.h"

#define TALLIES 2
#define TALLY_BIT(kind) (1U << (kind))
#define ADMITTED TALLY_BIT(TALLIES)

static uint64_t limit_of(const struct worker *worker, enum tally_kind kind)
{
    return kind == TALLY_SUBJECT ? worker->config->limits.streams_per_subject
                                 : worker->config->limits.streams_per_address;
}

/* Read back from the slot each time, so that a stream need not carry it. 0 if it has none. */
static uint64_t key_of(struct worker *worker, const struct stream *stream, enum tally_kind kind)
{
    struct stream_snapshot snapshot;
    if (!slab_snapshot(slab_writer_slab(worker->slab), stream_index(worker, stream), &snapshot,
                       &worker->streams->scratch))
        return 0;
    const struct stream_identity *identity = &snapshot.identity;
    if (kind == TALLY_SUBJECT)
        return identity->subject.bytes ? board_tally_key(worker->board, kind, identity->subject)
                                       : 0;
    if (!identity->forwarded && identity->socket.family == AF_UNIX)
        return 0;
    const struct ip *ip = identity->forwarded ? &identity->client : &identity->socket.peer_ip;
    return board_tally_key(worker->board, kind, (struct text){(const char *)ip, sizeof *ip});
}

void quota_recount(struct worker *worker, struct stream *stream)
{
    for (enum tally_kind kind = 0; kind < TALLIES && (stream->quotas & ADMITTED); kind++) {
        bool wanted = limit_of(worker, kind) > 0 && !(stream->quotas & TALLY_BIT(kind));
        uint64_t key = wanted ? key_of(worker, stream, kind) : 0;
        if (key) {
            board_tally_add(worker->board, key);
            stream->quotas |= TALLY_BIT(kind);
        }
    }
}

bool quota_admit(struct worker *worker, struct stream *stream)
{
    uint64_t node_limit = worker->config->limits.streams;
    if (node_limit > 0 && board_total_streams(worker->board) >= node_limit)
        return false;
    for (enum tally_kind kind = 0; kind < TALLIES; kind++) {
        uint64_t key = limit_of(worker, kind) > 0 ? key_of(worker, stream, kind) : 0;
        if (key && board_tally_total(worker->board, key) >= limit_of(worker, kind))
            return false;
    }
    stream->quotas = ADMITTED;
    board_add_streams(worker->board, 1);
    quota_recount(worker, stream);
    return true;
}

void quota_release(struct worker *worker, struct stream *stream)
{
    for (enum tally_kind kind = 0; kind < TALLIES; kind++) {
        uint64_t key = stream->quotas & TALLY_BIT(kind) ? key_of(worker, stream, kind) : 0;
        if (key)
            board_tally_remove(worker->board, key);
    }
    if (stream->quotas & ADMITTED)
        board_add_streams(worker->board, -1);
    stream->quotas = 0;
}
