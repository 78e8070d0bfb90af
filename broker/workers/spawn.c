#include "broker/workers/spawn.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

/* As a shell reports a program that it cannot run. */
#define EXIT_CANNOT_EXECUTE 127

/* The descriptors that a worker gets, in the order of their new numbers. */
struct handover {
    int fds[6 + CONFIG_MAX_LISTENERS];
    int count;
};

/* Returns the number that `fd` will have in the worker. */
static int hand_over(struct handover *handover, int fd)
{
    assert((size_t)handover->count < COUNT_OF(handover->fds));
    handover->fds[handover->count] = fd;
    return WORKER_CHANNEL_FD + handover->count++;
}

static void describe_start(const struct child *child, const struct child_kit *kit,
                           struct handover *handover, struct message_start *start)
{
    *start = (struct message_start){.serial = child->serial,
                                    .worker_slot = (uint32_t)child->worker_slot,
                                    .worker_slots = (uint32_t)kit->worker_slots};
    start->stream_table_fd = hand_over(handover, stream_table_descriptor(child->stream_table));
    start->worker_load_fd = hand_over(handover, worker_load_descriptor(kit->worker_load));
    start->wake_fd = hand_over(handover, child->wake_fd);
    start->log_fd = hand_over(handover, kit->log_fd);
    start->history_fd = hand_over(handover, kit->history_fd);
    for (size_t i = LISTENER_FIRST_PUBLIC; i < kit->listeners->count; i++) {
        const struct endpoint *endpoint = &kit->listeners->endpoints[i];
        start->listeners[start->listener_count].fd = hand_over(handover, endpoint->fd);
        start->listeners[start->listener_count++].inherited = endpoint->inherited;
    }
    memcpy(start->ticket_keys, kit->ticket_keys, sizeof start->ticket_keys);
}

/* Leaves standard error and the handover open, and nothing else, whatever the master inherited. */
static bool arrange_descriptors(struct handover *handover)
{
    int end = WORKER_CHANNEL_FD + handover->count;
    /* Move them all out of the way first: one may sit where another is to go. */
    for (int i = 0; i < handover->count; i++)
        handover->fds[i] = fcntl(handover->fds[i], F_DUPFD, end);
    for (int i = 0; i < handover->count; i++)
        if (dup2(handover->fds[i], WORKER_CHANNEL_FD + i) < 0)
            return false;
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return false;
    closefrom(end);
    return true;
}

/* The master has threads, so only async-signal-safe calls may come before the exec. */
static _Noreturn void become_worker(struct handover *handover)
{
    static char name[] = "sse-broker", argument[] = WORKER_ARGUMENT;
    char *arguments[] = {name, argument, NULL};
    /* A stopped worker must wake when the master dies: it holds the listeners until it has seen
     * its channel end. /proc/self/exe is this very version, even after an upgrade. */
    if (prctl(PR_SET_PDEATHSIG, SIGCONT) == 0 && arrange_descriptors(handover)) {
        /* Under Valgrind, opening that name gives this program; executing it gives Valgrind. */
        int program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
        if (program >= 0)
            fexecve(program, arguments, environ);
    }
    _exit(EXIT_CANNOT_EXECUTE);
}

static pid_t fork_worker(struct handover *handover)
{
    /* Faults stay unblocked, or a sanitizer could not report them. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGSYS};
    sigset_t blocked, usual;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &usual);
    pid_t pid = fork();
    if (pid == 0)
        become_worker(handover);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return pid;
}

static bool launch(struct child *child, struct event_base *base, const struct child_kit *kit,
                   const struct channel_handlers *handlers)
{
    int ends[2];
    child->stream_table = stream_table_create();
    if (!child->stream_table)
        return false;
    child->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (child->wake_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;

    child->channel = channel_new(base, ends[0], handlers, child);
    if (child->channel) {
        struct handover handover = {0};
        struct message_start start;
        hand_over(&handover, ends[1]);
        describe_start(child, kit, &handover, &start);
        message_send_start(child->channel, &start);
        child->pid = fork_worker(&handover);
    }
    close(ends[1]);
    return child->pid > 0;
}

struct child *child_spawn(struct event_base *base, const struct child_kit *kit, size_t worker_slot,
                          uint64_t serial, const struct channel_handlers *handlers)
{
    struct child *child = malloc(sizeof *child);
    if (!child)
        return NULL;
    *child =
        (struct child){.worker_slot = worker_slot, .serial = serial, .wake_fd = -1, .holds = 1};
    if (launch(child, base, kit, handlers))
        return child;
    int cause = errno;
    child_release(child);
    errno = cause;
    return NULL;
}

void child_wake(const struct child *child)
{
    /* It fails only when the counter is full, and then the worker has been woken. */
    if (child->wake_fd >= 0)
        (void)eventfd_write(child->wake_fd, 1);
}

void child_hang_up(struct child *child)
{
    channel_free(child->channel);
    child->channel = NULL;
    if (child->wake_fd >= 0)
        close(child->wake_fd);
    child->wake_fd = -1;
}

void child_release(struct child *child)
{
    assert(child->holds > 0);
    if (--child->holds > 0)
        return;
    child_hang_up(child);
    stream_table_destroy(child->stream_table);
    free(child);
}
