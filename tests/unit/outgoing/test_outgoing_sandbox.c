/* What the outgoing process can and cannot do once it is confined. Each case runs in a child. */
#include "outgoing/sandbox.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char own_file[] = "/tmp/sse-outgoing-XXXXXX";

static void assert_holds_when_confined(bool (*holds)(void))
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    struct error error;
    if (pid == 0)
        _exit(!outgoing_sandbox_enter(&error) ? 2 : !holds());
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void *look_up_localhost(void *found)
{
    struct addrinfo *addresses;
    *(bool *)found = getaddrinfo("localhost", NULL, NULL, &addresses) == 0;
    return NULL;
}

static bool can_look_up_and_open_a_socket(void)
{
    pthread_t thread;
    bool found = false;
    return pthread_create(&thread, NULL, look_up_localhost, &found) == 0 &&
           pthread_join(thread, NULL) == 0 && found && socket(AF_INET, SOCK_STREAM, 0) >= 0;
}

static void it_can_look_up_a_name_on_a_thread(void **state)
{
    (void)state;
    assert_holds_when_confined(can_look_up_and_open_a_socket);
}

static bool has_no_unix_socket_and_no_listener(void)
{
    int ends[2];
    return socket(AF_UNIX, SOCK_STREAM, 0) < 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) < 0 &&
           listen(socket(AF_INET, SOCK_STREAM, 0), 1) < 0;
}

static void it_cannot_create_a_unix_socket_or_listen(void **state)
{
    (void)state;
    assert_holds_when_confined(has_no_unix_socket_and_no_listener);
}

static bool cannot_open_own_file(void)
{
    return open(own_file, O_RDONLY) < 0 && open(own_file, O_WRONLY) < 0;
}

static void it_cannot_open_its_users_files(void **state)
{
    (void)state;
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
        skip();
    assert_int_equal(close(mkstemp(own_file)), 0);
    assert_holds_when_confined(cannot_open_own_file);
    assert_int_equal(unlink(own_file), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_can_look_up_a_name_on_a_thread),
        cmocka_unit_test(it_cannot_create_a_unix_socket_or_listen),
        cmocka_unit_test(it_cannot_open_its_users_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
