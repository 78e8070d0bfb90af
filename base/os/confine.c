/* The sandbox has three layers. seccomp limits which system calls may be made. seccomp cannot see
 * paths, so Landlock limits which files may be read, if the kernel has it. A process that runs as
 * root also drops the capabilities that would make the remaining calls dangerous. */
#include "base/os/confine.h"

#include "base/os/logging.h"
#include "base/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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
    /* Descriptors that the process already has. */
    "read", "readv", "recv", "recvfrom", "recvmsg", "write", "writev", "getsockopt",
    "setsockopt", "getsockname", "getpeername", "shutdown", "close",
    /* Reading files. */
    "fstat", "fstat64", "newfstatat", "fstatat64", "statx", "pread64", "lseek", "_llseek",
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
    NULL,
};

/* Only for sanitizer builds. LeakSanitizer stops the process with ptrace from a thread of its own,
 * and the reports need to look up source lines. */
static const char *const sanitizer_calls[] = {
    "clone", "ptrace", "prctl", "wait4", "waitpid", "getppid", "getdents", "sigaltstack",
    "readlink", "readlinkat", "stat", "pipe", "pipe2", "getdents64",
    NULL,
};
/* clang-format on */

static const char *const sanitizer_paths[] = {"/proc", "/usr", "/lib", "/proc/self/exe", NULL};

#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC)

static const struct guarded_call guarded_calls[] = {
    {"openat", 2, WRITING_FLAGS, O_RDONLY},
    {"open", 1, WRITING_FLAGS, O_RDONLY},
    {"mmap", 2, PROT_EXEC, 0},
    {"mmap2", 2, PROT_EXEC, 0},
    {"mprotect", 2, PROT_EXEC, 0},
    {0},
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

static void allow_calls(struct filter *filter, const char *const *names)
{
    for (; *names; names++)
        allow(filter, *names, 0, NULL);
}

static void allow_guarded_calls(struct filter *filter, const struct guarded_call *call)
{
    for (; call->name; call++) {
        struct scmp_arg_cmp condition = has_bits(call->argument, call->mask, call->value);
        allow(filter, call->name, 1, &condition);
    }
}

static void add_rules(struct filter *filter, const struct confinement *allowed)
{
    allow_calls(filter, unrestricted_calls);
    allow_calls(filter, allowed->calls);
    if (SANITIZED)
        allow_calls(filter, sanitizer_calls);
    allow_guarded_calls(filter, guarded_calls);
    allow_guarded_calls(filter, allowed->guarded_calls);
    allow_fcntl(filter, "fcntl");
    allow_fcntl(filter, "fcntl64");

    const struct scmp_arg_cmp no_new_limit = {2, SCMP_CMP_EQ, 0, 0};
    allow(filter, "prlimit64", 1, &no_new_limit);
    const struct scmp_arg_cmp own_process = has_bits(0, UINT32_MAX, (uint64_t)getpid());
    allow(filter, "tgkill", 1, &own_process);
}

static bool restrict_calls(const struct confinement *allowed, struct error *error)
{
    /* Other calls fail with ENOSYS, and do not kill the process. A newer C library tries newer
     * calls first, and falls back to the old ones on that error. */
    struct filter filter = {.context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS))};
    if (!filter.context)
        return error_set(error, ERROR_UNAVAILABLE, "cannot start a seccomp filter");
    /* Compile the rules into a binary search, if this version of libseccomp can. */
    (void)seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_rules(&filter, allowed);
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

static void allow_paths(int ruleset, const char *const *paths)
{
    for (; *paths; paths++) {
        int fd = open(*paths, O_PATH | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (!allow_reading(ruleset, fd, READING_RIGHTS))
            allow_reading(ruleset, fd, LANDLOCK_ACCESS_FS_READ_FILE);
        close(fd);
    }
}

static bool restrict_files(const struct confinement *allowed, struct error *error)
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
        allow_paths(ruleset, sanitizer_paths);
    if (ruleset >= 0)
        allow_paths(ruleset, allowed->paths);
    bool restricted =
        ruleset >= 0 &&
        (allowed->folder_fd < 0 || allow_reading(ruleset, allowed->folder_fd, READING_RIGHTS)) &&
        syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
    if (!restricted)
        error_set(error, ERROR_UNAVAILABLE, "cannot apply Landlock: %s", strerror(errno));
    if (ruleset >= 0)
        close(ruleset);
    return restricted;
}

/* Drops all capabilities except, if asked, those that let root read another user's folder. */
static bool drop_capabilities(bool keeps_reading)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    uint32_t kept = sets[0].effective & (1u << CAP_DAC_OVERRIDE | 1u << CAP_DAC_READ_SEARCH);
    memset(sets, 0, sizeof sets);
    sets[0].effective = sets[0].permitted = keeps_reading ? kept : 0;
    return syscall(SYS_capset, &header, sets) == 0;
}

/* Looking at LD_PRELOAD avoids a dependency on Valgrind's headers. It is safe, because whoever can
 * set that variable already controls the process. */
static bool is_under_valgrind(void)
{
    const char *preloaded = secure_getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "/vgpreload_core-");
}

bool confine_process(const struct confinement *allowed, struct error *error)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        (geteuid() == 0 && !drop_capabilities(allowed->folder_fd >= 0)))
        return error_set(error, ERROR_UNAVAILABLE, "cannot give up privileges: %s",
                         strerror(errno));
    /* Valgrind runs inside this process, and has to map code and write its results. */
    if (is_under_valgrind()) {
        logging_warning("running under Valgrind, and therefore without the sandbox");
        return true;
    }
    return restrict_files(allowed, error) && restrict_calls(allowed, error);
}
