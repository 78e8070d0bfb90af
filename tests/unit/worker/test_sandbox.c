/* Shows that the sandbox really refuses. Each action runs twice in a child process, on files and
 * sockets that the test has made: once without the sandbox, to show that it can succeed, and once
 * inside it. */
#include "base/os/address.h"
#include "tests/unit/support/unit.h"
#include "worker/sandbox.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum outcome {
    SUCCEEDED,
    REFUSED = 10,
    NOT_CONFINED,
};

struct fixture {
    char folder[32];
    int history, listener;
    struct address socket;
    pid_t parent;
};

typedef bool action(const struct fixture *fixture);

static bool make_file(int folder, const char *name)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT, 0600);
    return fd >= 0 && write(fd, "x", 1) == 1 && close(fd) == 0;
}

static int set_up(void **state)
{
    static struct fixture fixture = {.folder = "/tmp/sse-sandbox-XXXXXX"};
    *state = &fixture;
    if (!mkdtemp(fixture.folder) || chdir(fixture.folder) != 0 || mkdir("history", 0700) != 0)
        return -1;
    fixture.parent = getpid();
    fixture.history = open("history", O_RDONLY | O_DIRECTORY);
    fixture.listener = socket(AF_UNIX, SOCK_STREAM, 0);
    bool ready =
        make_file(fixture.history, "segment") && make_file(AT_FDCWD, "secret") &&
        address_from_path("admin.sock", &fixture.socket) &&
        bind(fixture.listener, (void *)&fixture.socket.storage, fixture.socket.length) == 0 &&
        listen(fixture.listener, 8) == 0;
    return ready ? 0 : -1;
}

static int tear_down(void **state)
{
    static const char *const names[] = {"history/segment", "history/new", "history", "secret",
                                        "admin.sock"};
    const struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        (void)remove(names[i]);
    return rmdir(fixture->folder);
}

/* Returns the child's wait status. The child calls exit, so that a sanitizer build checks it for
 * leaks. */
static int run(const struct fixture *fixture, action *act, bool confined)
{
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        const struct rlimit no_core = {0, 0};
        struct error error;
        setrlimit(RLIMIT_CORE, &no_core);
        if (confined && !sandbox_enter(fixture->history, &error))
            exit(NOT_CONFINED);
        exit(act(fixture) ? SUCCEEDED : REFUSED);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void assert_refused(const struct fixture *fixture, action *act)
{
    assert_int_equal(run(fixture, act, true), W_EXITCODE(REFUSED, 0));
    assert_int_equal(run(fixture, act, false), W_EXITCODE(SUCCEEDED, 0));
}

static bool read_segment(const struct fixture *fixture)
{
    int fd = openat(fixture->history, "segment", O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    const char *bytes = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    return bytes != MAP_FAILED && bytes[0] == 'x';
}

static void a_segment_can_be_read(void **state)
{
    assert_int_equal(run(*state, read_segment, true), W_EXITCODE(SUCCEEDED, 0));
}

static bool open_for_writing(const struct fixture *fixture)
{
    return openat(fixture->history, "segment", O_RDWR) >= 0 ||
           openat(fixture->history, "segment", O_WRONLY) >= 0;
}

static bool create_file(const struct fixture *fixture)
{
    return openat(fixture->history, "new", O_RDONLY | O_CREAT, 0600) >= 0;
}

static bool truncate_file(const struct fixture *fixture)
{
    return openat(fixture->history, "new", O_RDONLY | O_TRUNC) >= 0 ||
           truncate("history/new", 0) == 0;
}

static bool remove_file(const struct fixture *fixture)
{
    return unlinkat(fixture->history, "new", 0) == 0;
}

static void the_log_cannot_be_changed(void **state)
{
    assert_refused(*state, open_for_writing);
    assert_refused(*state, create_file);
    assert_refused(*state, truncate_file);
    assert_refused(*state, remove_file);
}

static bool read_outside(const struct fixture *fixture)
{
    return openat(fixture->history, "../secret", O_RDONLY) >= 0 || open("secret", O_RDONLY) >= 0;
}

static void other_files_cannot_be_read_where_the_kernel_has_landlock(void **state)
{
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
        skip();
    assert_refused(*state, read_outside);
}

static bool connect_to_socket(const struct fixture *fixture)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return fd >= 0 &&
           connect(fd, (const void *)&fixture->socket.storage, fixture->socket.length) == 0;
}

static void no_socket_can_be_reached(void **state)
{
    assert_refused(*state, connect_to_socket);
}

/* Signal 0 checks the permission, and delivers nothing. */
static bool signal_parent(const struct fixture *fixture)
{
    return kill(fixture->parent, 0) == 0 ||
           syscall(SYS_tgkill, fixture->parent, fixture->parent, 0) == 0;
}

static bool direct_signals_to_parent(const struct fixture *fixture)
{
    return fcntl(fixture->listener, F_SETOWN, fixture->parent) == 0;
}

static void no_other_process_can_be_signalled(void **state)
{
    assert_refused(*state, signal_parent);
    assert_refused(*state, direct_signals_to_parent);
}

static bool run_program(const struct fixture *fixture)
{
    (void)fixture;
    return execlp("true", "true", (char *)NULL) == 0;
}

static bool map_code(const struct fixture *fixture)
{
    (void)fixture;
    return mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static void no_program_or_new_code_can_be_run(void **state)
{
    assert_refused(*state, run_program);
    assert_refused(*state, map_code);
}

static bool read_limit(const struct fixture *fixture)
{
    (void)fixture;
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static bool set_limit(const struct fixture *fixture)
{
    (void)fixture;
    return setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0;
}

static void limits_can_be_read_but_not_set(void **state)
{
    assert_int_equal(run(*state, read_limit, true), W_EXITCODE(SUCCEEDED, 0));
    assert_refused(*state, set_limit);
}

static bool call_abort(const struct fixture *fixture)
{
    (void)fixture;
    abort();
}

static void abort_still_ends_the_process_by_its_signal(void **state)
{
    int status = run(*state, call_abort, true);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGABRT);
}

#ifdef __SANITIZE_ADDRESS__
static bool leak(const struct fixture *fixture)
{
    (void)fixture;
    bool allocated = true;
    for (int i = 0; i < 100; i++) {
        void *volatile lost = malloc(100);
        allocated &= lost != NULL;
    }
    return allocated;
}

static void the_leak_check_still_reports(void **state)
{
    int report_pipe[2];
    int own_stderr = dup(STDERR_FILENO);
    assert_int_equal(pipe2(report_pipe, O_NONBLOCK), 0);
    dup2(report_pipe[1], STDERR_FILENO);
    int status = run(*state, leak, true);
    dup2(own_stderr, STDERR_FILENO);
    char report[4096] = "";
    assert_true(read(report_pipe[0], report, sizeof report - 1) > 0);
    assert_int_not_equal(status, 0);
    assert_non_null(strstr(report, "detected memory leaks"));
    assert_non_null(strstr(report, "test_sandbox.c"));
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_segment_can_be_read),
        cmocka_unit_test(the_log_cannot_be_changed),
        cmocka_unit_test(other_files_cannot_be_read_where_the_kernel_has_landlock),
        cmocka_unit_test(no_socket_can_be_reached),
        cmocka_unit_test(no_other_process_can_be_signalled),
        cmocka_unit_test(no_program_or_new_code_can_be_run),
        cmocka_unit_test(limits_can_be_read_but_not_set),
        cmocka_unit_test(abort_still_ends_the_process_by_its_signal),
#ifdef __SANITIZE_ADDRESS__
        cmocka_unit_test(the_leak_check_still_reports),
#endif
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
