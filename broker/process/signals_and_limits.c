#include "broker/process/signals_and_limits.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

static sigset_t handled_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

/* Otherwise a socket or a segment could become standard error, and receive the log. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

/* Workers inherit the limit, and shed streams to fit whatever it is. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

bool signals_and_limits_prepare(void)
{
    sigset_t signals = handled_signals();
    raise_descriptor_limit();
    /* If SIGCHLD were left ignored, the kernel would reap the workers unseen. */
    return sigprocmask(SIG_BLOCK, &signals, NULL) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR &&
           signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
           fill_standard_descriptors();
}

int signals_open_fd(void)
{
    sigset_t signals = handled_signals();
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}
