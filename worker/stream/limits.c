/* Keeps this worker's counts in the memory that all workers share. A stream's `quotas` has one bit
 * for each kind of quota that it is counted in, and one that says it was admitted. */
#include "worker/stream/limits.h"

#include "worker/stream/tenant_limit.h"

#define QUOTA_KINDS 2
#define QUOTA_BIT(kind) (1U << (kind))
#define ADMITTED QUOTA_BIT(QUOTA_KINDS)
/* An IPv6 client can use any address of its /64, so they all count as one. */
#define IPV6_NETWORK_BYTES 8

static uint64_t limit_of(const struct worker *worker, enum stream_quota_kind kind)
{
    return kind == STREAM_QUOTA_SUBJECT ? worker->config->limits.streams_per_subject
                                        : worker->config->limits.streams_per_address;
}

/* The key under which the stream is counted, or 0 if it has no subject or address. It is worked out
 * from the stream table each time, so that the stream need not store it. */
static uint64_t key_of(struct worker *worker, const struct stream *stream,
                       enum stream_quota_kind kind)
{
    struct stream_snapshot snapshot;
    if (!stream_table_snapshot(stream_table_writer_table(worker->stream_table),
                               stream_index(worker, stream), &snapshot, &worker->streams->scratch))
        return 0;
    const struct stream_identity *identity = &snapshot.identity;
    if (kind == STREAM_QUOTA_SUBJECT)
        return identity->subject.bytes
                   ? stream_quota_key(worker->worker_load, kind, identity->subject)
                   : 0;
    if (!identity->forwarded && identity->socket.family == AF_UNIX)
        return 0;
    const struct ip *ip = identity->forwarded ? &identity->client.ip : &identity->socket.peer_ip;
    size_t length = ip_is_v4(ip) ? sizeof ip->bytes : IPV6_NETWORK_BYTES;
    return stream_quota_key(worker->worker_load, kind,
                            (struct text){(const char *)ip->bytes, length});
}

void stream_limits_recount(struct worker *worker, struct stream *stream)
{
    for (enum stream_quota_kind kind = 0; kind < QUOTA_KINDS && (stream->quotas & ADMITTED);
         kind++) {
        bool wanted = limit_of(worker, kind) > 0 && !(stream->quotas & QUOTA_BIT(kind));
        uint64_t key = wanted ? key_of(worker, stream, kind) : 0;
        if (key) {
            stream_quota_add(worker->worker_load, key);
            stream->quotas |= QUOTA_BIT(kind);
        }
    }
    if (stream->quotas & ADMITTED)
        tenant_limit_count(worker, stream);
}

const char *stream_limits_admit(struct worker *worker, struct stream *stream)
{
    uint64_t node_limit = worker->config->limits.streams;
    if (node_limit > 0 && worker_load_total_streams(worker->worker_load) >= node_limit)
        return "the node has reached limits.streams";
    for (enum stream_quota_kind kind = 0; kind < QUOTA_KINDS; kind++) {
        uint64_t key = limit_of(worker, kind) > 0 ? key_of(worker, stream, kind) : 0;
        if (key && stream_quota_total(worker->worker_load, key) >= limit_of(worker, kind))
            return kind == STREAM_QUOTA_SUBJECT
                       ? "the subject has reached limits.streams_per_subject"
                       : "the address has reached limits.streams_per_address";
    }
    if (!tenant_limit_allows(worker, stream))
        return "the tenant has reached tenants.streams";
    stream->quotas = ADMITTED;
    worker_load_add_streams(worker->worker_load, 1);
    stream_limits_recount(worker, stream);
    return NULL;
}

void stream_limits_release(struct worker *worker, struct stream *stream)
{
    for (enum stream_quota_kind kind = 0; kind < QUOTA_KINDS; kind++) {
        uint64_t key = stream->quotas & QUOTA_BIT(kind) ? key_of(worker, stream, kind) : 0;
        if (key)
            stream_quota_remove(worker->worker_load, key);
    }
    if (stream->quotas & ADMITTED)
        worker_load_add_streams(worker->worker_load, -1);
    tenant_limit_release(worker, stream);
    stream->quotas = 0;
}
