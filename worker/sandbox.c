/* The sandbox has three layers. seccomp limits which system calls may be made. seccomp cannot see
 * paths, so Landlock limits which files may be read, if the kernel has it. A worker that runs as
 * root also drops the capabilities that would make the remaining calls dangerous. */
#include "worker/sandbox.h"

#include "base/crypto/tls_server.h"
#include "base/os/logging.h"
#include "base/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/sockios.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#else
#define SANITIZED false
#endif

/* The calls that are allowed with any arguments. The list has the variants of every architecture,
 * and names that this architecture lacks are skipped. */
/* clang-format off */
static const char *const unrestricted_calls[] = {
    /* The event loop. */
    "epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll", "ppoll_time64",
    "timerfd_settime", "timerfd_settime64",
    /* Descriptors that the worker already has, or accepts. */
    "accept4", "read", "readv", "recv", "recvfrom", "recvmsg", "write", "writev", "getsockopt",
    "setsockopt", "getsockname", "getpeername", "shutdown", "close",
    /* Reading the log's segment files. */
    "fstat", "fstat64", "newfstatat", "fstatat64", "statx", "pread64", "lseek", "_llseek",
    "preadv2", "fadvise64", "fadvise64_64", "getdents64",
    /* Memory. */
    "brk", "munmap", "mremap", "madvise",
    /* Clocks and random numbers. */
    "clock_gettime", "clock_gettime64", "clock_getres", "clock_getres_time64", "gettimeofday",
    "time", "nanosleep", "clock_nanosleep", "clock_nanosleep_time64", "getrandom",
    /* What the C library and OpenSSL ask about their own process. */
    "futex", "futex_time64", "sched_yield", "getpid", "gettid", "getrlimit", "ugetrlimit",
    "sysinfo",
    /* Being stopped and continued, aborting, and exiting. */
    "restart_syscall", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigreturn", "exit",
    "exit_group",
};

/* Only for sanitizer builds. LeakSanitizer stops the process with ptrace from a thread of its own,
 * and the reports need to look up source lines. */
static const char *const sanitizer_calls[] = {
    "clone", "ptrace", "prctl", "wait4", "waitpid", "getppid", "getdents", "sigaltstack",
    "readlink", "readlinkat", "stat", "pipe", "pipe2",
};
/* clang-format on */

static const char *const sanitizer_paths[] = {"/proc", "/usr", "/lib", "/proc/self/exe"};

/* A call that is allowed when (argument & mask) == value. If a call has several rows, it is enough
 * for one of them to match. */
struct guarded_call {
    const char *name;
    unsigned argument;
    uint32_t mask, value;
};

#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC)

static const struct guarded_call guarded_calls[] = {
    {"openat", 2, WRITING_FLAGS, O_RDONLY},
    {"open", 1, WRITING_FLAGS, O_RDONLY},
    {"mmap", 2, PROT_EXEC, 0},
    {"mmap2", 2, PROT_EXEC, 0},
    {"mprotect", 2, PROT_EXEC, 0},
    /* With MSG_FASTOPEN, sending would open a connection as connect() does. */
    {"send", 3, MSG_FASTOPEN, 0},
    {"sendto", 3, MSG_FASTOPEN, 0},
    {"sendmsg", 2, MSG_FASTOPEN, 0},
    {"ioctl", 1, UINT32_MAX, SIOCOUTQ},
    {"ioctl", 1, UINT32_MAX, SIOCOUTQNSD},
    {"ioctl", 1, UINT32_MAX, SIOCINQ},
};

/* Locks, leases and F_SETOWN are left out, because they can affect other processes. */
static const int fcntl_commands[] = {F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, F_GET_SEALS};

struct filter {
    scmp_filter_ctx context;
    int error_number; /* the first error, as a negative errno; 0 for none */
};

static struct scmp_arg_cmp has_bits(unsigned argument, uint64_t mask, uint64_t value)
{
    return (struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, value};
}

static void allow(struct filter *filter, const char *name, unsigned count,
                  const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(name);
    if (filter->error_number == 0 && number != __NR_SCMP_ERROR)
        filter->error_number =
            seccomp_rule_add_array(filter->context, SCMP_ACT_ALLOW, number, count, conditions);
}

static void allow_fcntl(struct filter *filter, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(fcntl_commands); i++) {
        struct scmp_arg_cmp command = has_bits(1, UINT32_MAX, (uint64_t)fcntl_commands[i]);
        allow(filter, name, 1, &command);
    }
    /* O_ASYNC is refused, because on a terminal it signals the foreground processes. */
    const struct scmp_arg_cmp set_flags[] = {has_bits(1, UINT32_MAX, F_SETFL),
                                             has_bits(2, O_ASYNC, 0)};
    allow(filter, name, COUNT_OF(set_flags), set_flags);
}

static void add_rules(struct filter *filter)
{
    for (size_t i = 0; i < COUNT_OF(unrestricted_calls); i++)
        allow(filter, unrestricted_calls[i], 0, NULL);
    for (size_t i = 0; SANITIZED && i < COUNT_OF(sanitizer_calls); i++)
        allow(filter, sanitizer_calls[i], 0, NULL);
    for (size_t i = 0; i < COUNT_OF(guarded_calls); i++) {
        const struct guarded_call *call = &guarded_calls[i];
        struct scmp_arg_cmp condition = has_bits(call->argument, call->mask, call->value);
        allow(filter, call->name, 1, &condition);
    }
    allow_fcntl(filter, "fcntl");
    allow_fcntl(filter, "fcntl64");

    const struct scmp_arg_cmp no_new_limit = {2, SCMP_CMP_EQ, 0, 0};
    allow(filter, "prlimit64", 1, &no_new_limit);
    const struct scmp_arg_cmp own_process = has_bits(0, UINT32_MAX, (uint64_t)getpid());
    allow(filter, "tgkill", 1, &own_process);
}

static bool restrict_calls(struct error *error)
{
    /* Other calls fail with ENOSYS, and do not kill the process. A newer C library tries newer
     * calls first, and falls back to the old ones on that error. */
    struct filter filter = {.context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS))};
    if (!filter.context)
        return error_set(error, ERROR_UNAVAILABLE, "cannot start a seccomp filter");
    /* Compile the rules into a binary search, if this version of libseccomp can. */
    (void)seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_rules(&filter);
    int error_number = filter.error_number ? filter.error_number : seccomp_load(filter.context);
    seccomp_release(filter.context);
    return error_number == 0 ||
           error_set(error, ERROR_UNAVAILABLE, "cannot load the seccomp filter: %s",
                     strerror(-error_number));
}

static bool allow_reading(int ruleset, int fd, uint64_t rights)
{
    const struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

#define READING_RIGHTS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

static void allow_sanitizer_paths(int ruleset)
{
    for (size_t i = 0; i < COUNT_OF(sanitizer_paths); i++) {
        int fd = open(sanitizer_paths[i], O_PATH | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (!allow_reading(ruleset, fd, READING_RIGHTS))
            allow_reading(ruleset, fd, LANDLOCK_ACCESS_FS_READ_FILE);
        close(fd);
    }
}

static bool restrict_files(int history_fd, struct error *error)
{
    /* Restrict every right in Landlock's first version. The rights that were added later govern
     * calls that seccomp already refuses. */
    const struct landlock_ruleset_attr handled = {
        .handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    };
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM)) {
        logging_debug("Landlock is not available, so reading is limited by file permissions alone");
        return true;
    }
    if (ruleset >= 0 && SANITIZED)
        allow_sanitizer_paths(ruleset);
    bool restricted = ruleset >= 0 && allow_reading(ruleset, history_fd, READING_RIGHTS) &&
                      syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
    if (!restricted)
        error_set(error, ERROR_UNAVAILABLE, "cannot apply Landlock: %s", strerror(errno));
    if (ruleset >= 0)
        close(ruleset);
    return restricted;
}

/* Drops all capabilities except those that let root read a history folder owned by another user. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    uint32_t kept = sets[0].effective & (1u << CAP_DAC_OVERRIDE | 1u << CAP_DAC_READ_SEARCH);
    memset(sets, 0, sizeof sets);
    sets[0].effective = sets[0].permitted = kept;
    return syscall(SYS_capset, &header, sets) == 0;
}

/* Looking at LD_PRELOAD avoids a dependency on Valgrind's headers. It is safe, because whoever can
 * set that variable already controls the process. */
static bool is_under_valgrind(void)
{
    const char *preloaded = secure_getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "/vgpreload_core-");
}

bool sandbox_enter(int history_fd, struct error *error)
{
    if (!tls_server_load_system_policy(error))
        return false;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || (geteuid() == 0 && !drop_capabilities()))
        return error_set(error, ERROR_UNAVAILABLE, "cannot give up privileges: %s",
                         strerror(errno));
    /* Valgrind runs inside this process, and has to map code and write its results. */
    if (is_under_valgrind()) {
        logging_warning("running under Valgrind, and therefore without the sandbox");
        return true;
    }
    return restrict_files(history_fd, error) && restrict_calls(error);
}
