/* A worker inherits its descriptors under consecutive numbers from CHILD_FIRST_FD: first its side
 * of the channel, and then the others, which the START message lists. */
#include "broker/workers/spawn.h"

#include "broker/workers/child_process.h"

#include "base/os/handover.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The descriptors that a worker gets, in the order of their new numbers. */
struct inherited_fds {
    int fds[CHANNEL_SIDE_FDS + 6 + CONFIG_MAX_LISTENERS];
    int count;
};

/* Returns the number that `fd` will have in the worker. */
static int pass_to_worker(struct inherited_fds *inherited, int fd)
{
    assert((size_t)inherited->count < COUNT_OF(inherited->fds));
    inherited->fds[inherited->count] = fd;
    return CHILD_FIRST_FD + inherited->count++;
}

static void describe_start(const struct worker_process *worker,
                           const struct spawn_arguments *arguments, struct inherited_fds *inherited,
                           struct message_start *start)
{
    *start = (struct message_start){.serial = worker->serial,
                                    .worker_slot = (uint32_t)worker->slot,
                                    .worker_slots =
                                        (uint32_t)worker_load_slot_count(arguments->worker_load)};
    start->stream_table_fd =
        pass_to_worker(inherited, stream_table_descriptor(worker->stream_table));
    start->worker_load_fd =
        pass_to_worker(inherited, worker_load_descriptor(arguments->worker_load));
    start->wake_fd = pass_to_worker(inherited, worker->wake_fd);
    start->log_fd = pass_to_worker(inherited, arguments->log_fd);
    start->history_fd = pass_to_worker(inherited, arguments->history_fd);
    start->index_fd = pass_to_worker(inherited, arguments->index_fd);
    for (size_t i = LISTENER_FIRST_PUBLIC; i < arguments->listeners->count; i++) {
        const struct listen_socket *listen_socket = &arguments->listeners->sockets[i];
        start->listeners[start->listener_count].fd = pass_to_worker(inherited, listen_socket->fd);
        start->listeners[start->listener_count++].inherited = listen_socket->origin != SOCKET_BOUND;
    }
}

static bool launch(struct worker_process *worker, struct event_base *base,
                   const struct spawn_arguments *arguments, const struct channel_handlers *handlers)
{
    /* Tests inject faults through these. */
    static const char *const variables[] = {
        "LD_PRELOAD=",
        "SSE_TEST_",
#ifdef PLANTED_FAULTS
        "SSE_BROKER_FAULT=",
#endif
        NULL,
    };
    struct channel_side ours, theirs;
    worker->stream_table = stream_table_create();
    if (!worker->stream_table)
        return false;
    worker->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (worker->wake_fd < 0 || !channel_sides_open(&ours, &theirs))
        return false;

    worker->channel = channel_new(base, ours, handlers, worker);
    if (worker->channel) {
        struct inherited_fds inherited = {0};
        struct message_start start;
        for (size_t i = 0; i < CHANNEL_SIDE_FDS; i++)
            pass_to_worker(&inherited, theirs.fds[i]);
        describe_start(worker, arguments, &inherited, &start);
        message_send_start(worker->channel, &start);
        worker->pid =
            child_process_start(WORKER_ARGUMENT, inherited.fds, inherited.count, variables);
    }
    channel_side_close(theirs);
    return worker->pid > 0;
}

struct worker_process *worker_process_spawn(struct event_base *base,
                                            const struct spawn_arguments *arguments, size_t slot,
                                            uint64_t serial,
                                            const struct channel_handlers *handlers)
{
    struct worker_process *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker =
        (struct worker_process){.slot = slot, .serial = serial, .wake_fd = -1, .references = 1};
    if (launch(worker, base, arguments, handlers))
        return worker;
    int cause = errno;
    worker_process_release(worker);
    errno = cause;
    return NULL;
}

void worker_process_save(struct worker_process *worker, struct buffer *out)
{
    binary_put_u32(out, (uint32_t)worker->slot);
    binary_put_u64(out, worker->serial);
    binary_put_u32(out, (uint32_t)worker->pid);
    binary_put_u8(out, worker->is_ready);
    binary_put_u8(out, worker->was_killed);
    handover_put_descriptor(out, stream_table_descriptor(worker->stream_table));
    binary_put_u8(out, worker->channel != NULL);
    if (worker->channel) {
        handover_put_descriptor(out, worker->wake_fd);
        channel_save(worker->channel, out);
    }
}

struct worker_process *worker_process_restore(struct event_base *base, struct binary_reader *in,
                                              const struct channel_handlers *handlers)
{
    struct worker_process *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker = (struct worker_process){.wake_fd = -1, .is_old = true, .references = 1};
    worker->slot = binary_get_u32(in);
    worker->serial = binary_get_u64(in);
    worker->pid = (pid_t)binary_get_u32(in);
    worker->is_ready = binary_get_u8(in);
    worker->was_killed = binary_get_u8(in);
    worker->stream_table = stream_table_adopt(handover_get_descriptor(in));
    bool is_connected = binary_get_u8(in);
    if (is_connected) {
        worker->wake_fd = handover_get_descriptor(in);
        worker->channel = channel_restore(base, in, handlers, worker);
    }
    if (!in->failed && worker->slot < MAX_WORKER_SLOTS && worker->stream_table &&
        (worker->channel || !is_connected))
        return worker;
    worker_process_release(worker);
    return NULL;
}

void worker_process_attach(struct worker_process *worker, const struct spawn_arguments *arguments)
{
    const int fds[ATTACH_DESCRIPTORS] = {
        [ATTACH_LOG] = arguments->log_fd,
        [ATTACH_INDEX] = arguments->index_fd,
        [ATTACH_WORKER_LOAD] = worker_load_descriptor(arguments->worker_load),
    };
    channel_send_descriptors(worker->channel, fds, ATTACH_DESCRIPTORS);
    message_send_empty(worker->channel, MESSAGE_ATTACH);
}

void worker_process_wake(const struct worker_process *worker, const struct wake_plan *plan)
{
    /* A worker reads the log in every turn of its loop, so a message wakes it just as well. */
    if (worker->channel && channel_flush(worker->channel))
        return;
    /* The write fails only if the counter is full, and then a wake-up is already pending. */
    if (worker->wake_fd >= 0 &&
        wake_plan_wakes(plan, stream_table_wake_filter(worker->stream_table)))
        (void)eventfd_write(worker->wake_fd, 1);
}

void worker_process_kill(struct worker_process *worker, const char *cause)
{
    if (worker->was_killed)
        return;
    worker->was_killed = true;
    logging_warning("worker %d %s; killing it", worker->pid, cause);
    if (kill(worker->pid, SIGKILL) != 0)
        logging_error("cannot kill worker %d: %m", worker->pid);
}

void worker_process_disconnect(struct worker_process *worker)
{
    channel_free(worker->channel);
    worker->channel = NULL;
    if (worker->wake_fd >= 0)
        close(worker->wake_fd);
    worker->wake_fd = -1;
}

void worker_process_release(struct worker_process *worker)
{
    assert(worker->references > 0);
    if (--worker->references > 0)
        return;
    worker_process_disconnect(worker);
    stream_table_destroy(worker->stream_table);
    free(worker);
}
