/* The streams of a retiring worker end at their own deadlines; see worker/stream/stream.c. */
#include "worker/retirement.h"

#include "base/util/clock.h"
#include "shm/topics/index_reader.h"
#include "worker/net/accept.h"
#include "worker/stream/stream.h"

#include <errno.h>
#include <unistd.h>

void retirement_attach(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    int fds[ATTACH_DESCRIPTORS];
    /* A worker at its limit has room for the new descriptors only once its files are closed. */
    log_reader_refresh(process->log);
    index_reader_close_files(topic_reader_index(process->topics));
    if (!channel_take_descriptors(worker->channel, fds, ATTACH_DESCRIPTORS)) {
        worker_fail(process, "map the new master's memory", "its descriptors did not arrive");
        return;
    }
    struct error error;
    if (!worker_load_remap(worker->worker_load, fds[ATTACH_WORKER_LOAD]) ||
        !log_reader_reattach(process->log, fds[ATTACH_LOG]))
        worker_fail(process, "map the new master's memory", strerror(errno));
    else if (!topic_reader_reattach(process->topics, fds[ATTACH_INDEX], process->start.history_fd,
                                    &error))
        worker_fail(process, "map the new master's memory", error.message);
    for (size_t i = 0; i < ATTACH_DESCRIPTORS; i++)
        close(fds[i]);
}

void retirement_begin(struct worker_runtime *process)
{
    struct worker *worker = &process->worker;
    if (process->phase != SERVING) {
        process->phase = STOPPED;
        return;
    }
    if (worker->retiring_since_ms == 0)
        worker->retiring_since_ms = clock_monotonic_ms();
    acceptor_close(worker, false);
    streams_reconfigure(worker);
}

void retirement_check(struct worker_runtime *process)
{
    const struct worker *worker = &process->worker;
    if (worker->retiring_since_ms > 0 && (worker->counters->connections == 0 ||
                                          clock_monotonic_ms() >= worker_retired_by_ms(worker)))
        worker_drain(process);
}

static const struct config_listener *find_listener(const struct config *config,
                                                   const struct address *address)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (address_equals(&config->listeners[i].address, address))
            return &config->listeners[i];
    return NULL;
}

void retirement_keep_listener_order(struct worker_runtime *process, struct config *config,
                                    struct config_listener storage[CONFIG_MAX_LISTENERS])
{
    struct worker *worker = &process->worker;
    const struct config *previous = worker->config;
    for (size_t i = 0; i < previous->listener_count; i++) {
        const struct address *address = &previous->listeners[i].address;
        const struct config_listener *listener = find_listener(config, address);
        storage[i] = listener ? *listener : (struct config_listener){.address = *address};
        if (!listener)
            retirement_begin(process);
    }
    config->listeners = storage;
    config->listener_count = previous->listener_count;
}
