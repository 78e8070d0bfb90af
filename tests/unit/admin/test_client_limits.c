/* The master's clients must leave it the descriptors that its workers take. */
#include "admin/socket/client_limits.h"
#include "base/config/config.h"
#include "shm/ipc/channel_side.h"
#include "tests/unit/support/unit.h"

#include <sys/resource.h>

#define LIMIT 1024

static size_t clients_with(size_t workers)
{
    const struct config config = {.workers = workers};
    struct client_limits limits = client_limits_compute(&config);
    return limits.operators + limits.http + limits.publish + limits.admin;
}

static void each_worker_has_room_for_its_channel_its_wake_up_and_two_stream_tables(void **unused)
{
    (void)unused;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), 0);
    assert_int_equal(clients_with(1) - clients_with(65), 64 * (CHANNEL_SIDE_FDS + 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_worker_has_room_for_its_channel_its_wake_up_and_two_stream_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
