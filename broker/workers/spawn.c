/* Starts a worker by forking and executing this same program with --worker. The worker inherits its
 * descriptors under consecutive numbers from WORKER_CHANNEL_FD, and the START message says which is
 * which. */
#include "broker/workers/spawn.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The status that a shell uses for a program that it cannot run. */
#define EXIT_CANNOT_EXECUTE 127

/* The descriptors that a worker gets, in the order of their new numbers. */
struct inherited_fds {
    int fds[7 + CONFIG_MAX_LISTENERS];
    int count;
};

/* Returns the number that `fd` will have in the worker. */
static int pass_to_worker(struct inherited_fds *inherited, int fd)
{
    assert((size_t)inherited->count < COUNT_OF(inherited->fds));
    inherited->fds[inherited->count] = fd;
    return WORKER_CHANNEL_FD + inherited->count++;
}

static void describe_start(const struct worker_process *worker,
                           const struct spawn_arguments *arguments, struct inherited_fds *inherited,
                           struct message_start *start)
{
    *start = (struct message_start){.serial = worker->serial,
                                    .worker_slot = (uint32_t)worker->slot,
                                    .worker_slots = (uint32_t)arguments->worker_slots};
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
        start->listeners[start->listener_count++].inherited = listen_socket->inherited;
    }
    memcpy(start->ticket_keys, arguments->ticket_keys, sizeof start->ticket_keys);
}

/* musl has no closefrom. Linux has had close_range since 5.9. */
static void close_from(int first)
{
    struct rlimit limit;
    if (syscall(SYS_close_range, first, ~0U, 0) == 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    for (rlim_t fd = (rlim_t)first; fd < limit.rlim_cur; fd++)
        close((int)fd);
}

/* Moves the worker's descriptors to their new numbers. Apart from those, only standard error stays
 * open, whatever the master itself inherited. */
static bool arrange_descriptors(struct inherited_fds *inherited)
{
    int end = WORKER_CHANNEL_FD + inherited->count;
    /* First copy them all above the target range, since one may have the number that another
     * needs. */
    for (int i = 0; i < inherited->count; i++)
        inherited->fds[i] = fcntl(inherited->fds[i], F_DUPFD, end);
    for (int i = 0; i < inherited->count; i++)
        if (dup2(inherited->fds[i], WORKER_CHANNEL_FD + i) < 0)
            return false;
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return false;
    close_from(end);
    return true;
}

/* The master has threads, so only async-signal-safe calls may come before the exec. */
static _Noreturn void become_worker(struct inherited_fds *inherited)
{
    static char name[] = "sse-broker", argument[] = WORKER_ARGUMENT;
    char *arguments[] = {name, argument, NULL};
    /* Ask for SIGCONT when the master dies. A stopped worker would otherwise never see its channel
     * close, and would hold the listening sockets for ever.
     *
     * /proc/self/exe is the running version even after an upgrade has replaced the file. */
    if (prctl(PR_SET_PDEATHSIG, SIGCONT) == 0 && arrange_descriptors(inherited)) {
        /* Open it and use fexecve: under Valgrind, executing that path would run Valgrind
         * itself. */
        int program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
        if (program >= 0)
            fexecve(program, arguments, environ);
    }
    _exit(EXIT_CANNOT_EXECUTE);
}

static pid_t fork_worker(struct inherited_fds *inherited)
{
    /* The worker starts with all signals blocked except those of a crash, which a sanitizer needs
     * in order to report it. */
    static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGSYS};
    sigset_t blocked, usual;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigdelset(&blocked, crash_signals[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &usual);
    pid_t pid = fork();
    if (pid == 0)
        become_worker(inherited);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return pid;
}

static bool launch(struct worker_process *worker, struct event_base *base,
                   const struct spawn_arguments *arguments, const struct channel_handlers *handlers)
{
    int ends[2];
    worker->stream_table = stream_table_create();
    if (!worker->stream_table)
        return false;
    worker->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (worker->wake_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;

    worker->channel = channel_new(base, ends[0], handlers, worker);
    if (worker->channel) {
        struct inherited_fds inherited = {0};
        struct message_start start;
        pass_to_worker(&inherited, ends[1]);
        describe_start(worker, arguments, &inherited, &start);
        message_send_start(worker->channel, &start);
        worker->pid = fork_worker(&inherited);
    }
    close(ends[1]);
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

void worker_process_wake(const struct worker_process *worker)
{
    /* The write fails only if the counter is full, and then a wake-up is already pending. */
    if (worker->wake_fd >= 0)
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
