/* Everything between the fork and the exec. */
#include "broker/workers/child_process.h"

#include "base/os/scheduling.h"
#include "base/util/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The status that a shell uses for a program that it cannot run. */
#define EXIT_CANNOT_EXECUTE 127
#define MAX_VARIABLES 64

/* musl has no closefrom. Linux has had close_range since 5.9. */
static void close_from(int first)
{
    struct rlimit limit;
    if (syscall(SYS_close_range, first, ~0U, 0) == 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    for (rlim_t fd = (rlim_t)first; fd < limit.rlim_cur; fd++)
        close((int)fd);
}

/* Moves the child's descriptors to their new numbers. Apart from those, only standard error stays
 * open, whatever the master itself inherited. */
static bool arrange_descriptors(int *fds, int count)
{
    int end = CHILD_FIRST_FD + count;
    /* First copy them all above the target range, since one may have the number that another
     * needs. */
    for (int i = 0; i < count; i++)
        fds[i] = fcntl(fds[i], F_DUPFD, end);
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], CHILD_FIRST_FD + i) < 0)
            return false;
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return false;
    close_from(end);
    return true;
}

/* The master has threads, so only async-signal-safe calls may come before the exec. */
static _Noreturn void become_child(const char *argument, int *fds, int count,
                                   char *const *environment)
{
    static char name[] = "sse-broker";
    char *arguments[] = {name, (char *)argument, NULL};
    scheduling_use_default();
    /* Ask for SIGCONT when the master dies. A stopped worker would otherwise never see its channel
     * close, and would hold the listening sockets for ever.
     *
     * /proc/self/exe is the running version even after an upgrade has replaced the file. */
    if (prctl(PR_SET_PDEATHSIG, SIGCONT) == 0 && arrange_descriptors(fds, count)) {
        /* Open it and use fexecve: under Valgrind, executing that path would run Valgrind
         * itself. */
        int program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
        if (program >= 0)
            fexecve(program, arguments, environment);
    }
    _exit(EXIT_CANNOT_EXECUTE);
}

static bool starts_with_any(const char *variable, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (text_starts_with(text_from(variable), text_from(*prefixes)))
            return true;
    return false;
}

static void choose_environment(const char *const *extra, char *chosen[MAX_VARIABLES + 2])
{
    static const char *const common[] = {
        "OPENSSL_", "JOURNAL_STREAM=", "TZ=",           "LD_LIBRARY_PATH=", "GLIBC_TUNABLES=",
        "MALLOC_",  "ASAN_OPTIONS=",   "LSAN_OPTIONS=", "TSAN_OPTIONS=",    "UBSAN_OPTIONS=",
        NULL};
    size_t count = 0;
    for (char **variable = environ; *variable && count < MAX_VARIABLES; variable++)
        if (starts_with_any(*variable, common) || starts_with_any(*variable, extra))
            chosen[count++] = *variable;
    /* Each request in flight holds several small allocations. glibc's quick path keeps only 7 free
     * ones of each size; 128 take at most 4 MiB. */
    static char malloc_tuning[] = "GLIBC_TUNABLES=glibc.malloc.tcache_count=128";
    if (!getenv("GLIBC_TUNABLES"))
        chosen[count++] = malloc_tuning;
    chosen[count] = NULL;
}

pid_t child_process_start(const char *argument, int *fds, int count, const char *const *variables)
{
    char *environment[MAX_VARIABLES + 2];
    choose_environment(variables, environment);

    /* The child starts with all signals blocked except those of a crash, which a sanitizer needs
     * in order to report it. SIGABRT is blocked too, because systemd's watchdog sends it to every
     * process of the service when only the master hangs; abort() unblocks it. */
    static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};
    sigset_t blocked, usual;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigdelset(&blocked, crash_signals[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &usual);
    pid_t pid = fork();
    if (pid == 0)
        become_child(argument, fds, count, environment);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return pid;
}
