/* A reload can change which tenants a stream has. So the keys that it was counted under are kept in
 * a table beside the streams, which is empty while there is no limit. */
#include "worker/stream/tenant_limit.h"

#include "base/model/quota.h"
#include "base/model/tenant.h"

#include <stdlib.h>

struct counted {
    struct hash_node node; /* the hash is the stream's index */
    size_t count;
    uint64_t keys[];
};

struct stream_tenants {
    size_t count;
    uint64_t keys[SELECTORS_MAX];
    struct text names[SELECTORS_MAX]; /* valid until the scratch buffer is used again */
};

static void find_tenants(struct worker *worker, const struct stream *stream,
                         struct stream_tenants *out)
{
    struct stream_snapshot snapshot;
    out->count = 0;
    if (worker->config->tenants.streams == 0 ||
        !stream_table_snapshot(stream_table_writer_table(worker->stream_table),
                               stream_index(worker, stream), &snapshot, &worker->streams->scratch))
        return;
    for (struct text rest = snapshot.selectors, selector;
         out->count < SELECTORS_MAX && text_split(&rest, '\n', &selector);) {
        struct text tenant = tenant_of(worker->config->tenants.prefix, selector);
        if (!tenant.bytes)
            continue;
        out->names[out->count] = tenant;
        out->keys[out->count] = stream_quota_key(worker->worker_load, STREAM_QUOTA_TENANT, tenant);
        size_t first = 0;
        while (out->keys[first] != out->keys[out->count])
            first++;
        out->count += first == out->count;
    }
}

bool tenant_limit_allows(struct worker *worker, const struct stream *stream)
{
    struct stream_tenants tenants;
    find_tenants(worker, stream, &tenants);
    for (size_t i = 0; i < tenants.count; i++) {
        if (stream_quota_total(worker->worker_load, tenants.keys[i]) <
            worker->config->tenants.streams)
            continue;
        quota_report(QUOTA_STREAMS, tenants.names[i]);
        counter_add(&worker->counters->tenant_sheds, 1);
        return false;
    }
    return true;
}

void tenant_limit_count(struct worker *worker, const struct stream *stream)
{
    tenant_limit_release(worker, stream);
    struct stream_tenants tenants;
    find_tenants(worker, stream, &tenants);
    if (tenants.count == 0)
        return;
    /* Without memory, the stream is served but not counted. */
    struct counted *counted = malloc(sizeof *counted + tenants.count * sizeof *counted->keys);
    if (!counted || !hash_table_insert(&worker->streams->counted_tenants, &counted->node,
                                       stream_index(worker, stream))) {
        free(counted);
        return;
    }
    counted->count = tenants.count;
    for (size_t i = 0; i < tenants.count; i++) {
        counted->keys[i] = tenants.keys[i];
        stream_quota_add(worker->worker_load, tenants.keys[i]);
    }
}

void tenant_limit_release(struct worker *worker, const struct stream *stream)
{
    struct hash_table *table = &worker->streams->counted_tenants;
    struct hash_node *node =
        table->count > 0 ? hash_table_first(table, stream_index(worker, stream)) : NULL;
    if (!node)
        return;
    struct counted *counted = container_of(node, struct counted, node);
    for (size_t i = 0; i < counted->count; i++)
        stream_quota_remove(worker->worker_load, counted->keys[i]);
    hash_table_remove(table, node);
    free(counted);
}
