/* Sets up the master's signals, descriptor limit and standard descriptors. */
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
    sigaddset(&signals, SIGUSR2);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

/* If standard error stayed closed, a socket or a segment file could get descriptor 2, and log
 * messages would be written into it. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

/* A failure is harmless: workers inherit the limit, and shed streams to stay within it. */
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
    /* If the parent left SIGCHLD ignored, the kernel would reap workers without telling the
     * master. */
    return sigprocmask(SIG_BLOCK, &signals, NULL) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR &&
           signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
           fill_standard_descriptors();
}

int signals_open_fd(void)
{
    sigset_t signals = handled_signals();
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}
