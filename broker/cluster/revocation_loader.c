/* Reads the list of the revocations that are in force, a page at a time. The node needs it when it
 * may have missed their entries.
 *
 * The list is sorted by expiry, and expired ones are removed from its start. Reading it from the
 * end therefore skips none. One that is added meanwhile only repeats another, and comes by the
 * stream. */
#include "broker/cluster/node_internal.h"

#include "base/os/logging.h"
#include "base/util/clock.h"

/* A subject has at most 1 KiB, so this also bounds a page's size. */
#define PAGE 256

static void read_page(struct cluster *cluster);

static void on_page(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct revocation_loader *loader = &cluster->revocations;
    loader->is_loading = false;
    if (!reply)
        return;
    if (reply->type == REDIS_REPLY_ERROR)
        logging_warning("redis: cannot read the revocations: %s", reply->str);
    for (size_t i = 0; redis_reply_is_array(reply, i + 1); i++) {
        uint64_t node_id;
        struct revocation revocation;
        if (cluster_decode_revocation(redis_reply_text(reply->element[i]), &node_id, &revocation))
            close_handler_call(cluster->close_streams,
                               (struct close_request){.revocation = &revocation}, NO_COMPLETION);
    }
    if (redis_reply_is_array(reply, PAGE)) {
        loader->next_index += PAGE;
        read_page(cluster);
        return;
    }
    loader->has_loaded = true;
    loader->finished_ms = clock_monotonic_ms();
    if (loader->must_restart)
        revocation_loader_start(cluster);
}

static void read_page(struct cluster *cluster)
{
    struct revocation_loader *loader = &cluster->revocations;
    char digits[2][DECIMAL_BYTES];
    struct text range[] = {TEXT("ZRANGE"), key_name(&cluster->keys, KEY_REVOCATIONS),
                           text_decimal(loader->next_index, digits[0]),
                           text_decimal(loader->next_index + PAGE - 1, digits[1]), TEXT("REV")};
    struct redis_command command = {ARGUMENTS(range), .replied = on_page, .context = cluster};
    loader->is_loading = redis_client_send(cluster->redis, REDIS_FOR_UPKEEP, &command);
    /* The next connection starts the loading again. */
    if (!loader->is_loading)
        redis_client_drop(cluster->redis, "cannot ask for the revocations");
}

void revocation_loader_start(struct cluster *cluster)
{
    struct revocation_loader *loader = &cluster->revocations;
    loader->must_restart = loader->is_loading;
    if (loader->is_loading)
        return;
    loader->next_index = 0;
    read_page(cluster);
}
