/* A library for LD_PRELOAD that makes allocations and calls on history files fail or hang.
 *
 * The rules are in a file that every process maps at its start and that faults.py changes while the
 * broker runs. A history file is one that was opened relative to a folder's descriptor. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define RULES 8
#define NAME_BYTES 64
#define TRACKED_DESCRIPTORS 4096

/* These two lists and struct rule are repeated in faults.py. */
enum call {
    CALL_ALLOCATE = 1,
    CALL_OPEN = 2,
    CALL_CREATE = 4,
    CALL_READ = 8,
    CALL_WRITE = 16,
    CALL_SYNC = 32,
    CALL_TRUNCATE = 64,
    CALL_RENAME = 128,
    CALL_REMOVE = 256,
};

enum process {
    PROCESS_MASTER = 1,
    PROCESS_WORKER = 2,
};

struct rule {
    _Atomic uint64_t calls; /* a set of enum call; 0 while the rule is unused */
    uint64_t processes;     /* a set of enum process */
    uint64_t error_number;  /* 0 makes the call wait until the rule is removed */
    uint64_t one_in, seed;
    _Atomic uint64_t matches, hits;
    char pattern[NAME_BYTES];
};

static struct rule *rules;
static enum process process;

static struct {
    ino_t inode;
    char name[NAME_BYTES];
} opened[TRACKED_DESCRIPTORS];

/* The function that this library's `name` hides. */
#define REAL(name)                          \
    ({                                      \
        static void *_Atomic real;          \
        if (!real)                          \
            real = dlsym(RTLD_NEXT, #name); \
        (__typeof__(name) *)real;           \
    })

__attribute__((constructor)) static void map_rules(int argc, char **argv)
{
    const char *path = getenv("SSE_TEST_FAULTS");
    if (!path || strcmp(program_invocation_short_name, "sse-broker") != 0)
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *memory = mmap(NULL, RULES * sizeof *rules, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        abort();
    close(fd);
    process = argc == 2 && strstr(argv[1], "worker") ? PROCESS_WORKER : PROCESS_MASTER;
    rules = memory;
}

/* The same seed picks the same calls, counted from when the rule was added. */
static bool is_picked(struct rule *rule)
{
    uint64_t mixed = (rule->seed << 32 | rule->matches++) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
    return (mixed >> 32) % rule->one_in == 0;
}

/* Returns true, with errno set, if the call is to fail. `name` is NULL for an allocation. */
static bool fails(enum call call, const char *name)
{
    for (struct rule *rule = rules; rule && rule < rules + RULES; rule++) {
        if (!(rule->calls & call) || !(rule->processes & process) ||
            (name && fnmatch(rule->pattern, name, 0) != 0) || !is_picked(rule))
            continue;
        rule->hits++;
        if (rule->error_number) {
            errno = (int)rule->error_number;
            return true;
        }
        while (rule->calls)
            nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return false;
}

static bool fails_on_descriptor(enum call call, int fd)
{
    struct stat status;
    if (!rules || fd < 0 || fd >= TRACKED_DESCRIPTORS || (!opened[fd].inode && call != CALL_SYNC) ||
        fstat(fd, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return fails(call, ".");
    return S_ISREG(status.st_mode) && status.st_ino == opened[fd].inode &&
           fails(call, opened[fd].name);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t size)
{
    return fails(CALL_ALLOCATE, NULL) ? NULL : REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
    return fails(CALL_ALLOCATE, NULL) ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *memory, size_t size)
{
    return fails(CALL_ALLOCATE, NULL) ? NULL : REAL(realloc)(memory, size);
}

int openat(int folder, const char *name, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode =
        flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (folder != AT_FDCWD && fails(flags & O_CREAT ? CALL_OPEN | CALL_CREATE : CALL_OPEN, name))
        return -1;
    int fd = REAL(openat)(folder, name, flags, mode);
    struct stat status;
    if (folder != AT_FDCWD && fd >= 0 && fd < TRACKED_DESCRIPTORS && fstat(fd, &status) == 0) {
        /* Not snprintf: ThreadSanitizer would see it, and not that the kernel orders the opens. */
        for (size_t i = 0; i < NAME_BYTES - 1 && (opened[fd].name[i] = name[i]); i++)
            continue;
        opened[fd].inode = status.st_ino;
    }
    return fd;
}

#define ON_DESCRIPTOR(type, name, call, parameters, arguments)                         \
    type name parameters                                                               \
    {                                                                                  \
        return fails_on_descriptor(call, fd) ? -1 : REAL(name) arguments; /* NOLINT */ \
    }

/* clang-format off */
ON_DESCRIPTOR(ssize_t, read, CALL_READ, (int fd, void *to, size_t size), (fd, to, size))
ON_DESCRIPTOR(ssize_t, pread, CALL_READ, (int fd, void *to, size_t size, off_t at),
              (fd, to, size, at))
ON_DESCRIPTOR(ssize_t, preadv2, CALL_READ,
              (int fd, const struct iovec *to, int count, off_t at, int flags),
              (fd, to, count, at, flags))
ON_DESCRIPTOR(ssize_t, write, CALL_WRITE, (int fd, const void *from, size_t size), (fd, from, size))
ON_DESCRIPTOR(ssize_t, pwrite, CALL_WRITE, (int fd, const void *from, size_t size, off_t at),
              (fd, from, size, at))
ON_DESCRIPTOR(ssize_t, pwritev, CALL_WRITE, (int fd, const struct iovec *from, int count, off_t at),
              (fd, from, count, at))
ON_DESCRIPTOR(int, fsync, CALL_SYNC, (int fd), (fd))
ON_DESCRIPTOR(int, fdatasync, CALL_SYNC, (int fd), (fd))
ON_DESCRIPTOR(int, ftruncate, CALL_TRUNCATE, (int fd, off_t length), (fd, length))
/* clang-format on */

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return fails(CALL_RENAME, to) ? -1 : REAL(renameat)(from_folder, from, to_folder, to);
}

int unlinkat(int folder, const char *name, int flags)
{
    return folder != AT_FDCWD && fails(CALL_REMOVE, name) ? -1
                                                          : REAL(unlinkat)(folder, name, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
