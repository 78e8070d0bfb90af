/* What a worker may do, beyond what base/os/confine.c allows every confined process. */
#include "worker/sandbox.h"

#include "base/crypto/tls_server.h"
#include "base/os/confine.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Accepting clients, and reading the log's segment files. */
static const char *const calls[] = {"accept4",      "preadv2",    "fadvise64",
                                    "fadvise64_64", "getdents64", NULL};

static const struct guarded_call guarded_calls[] = {
    /* With MSG_FASTOPEN, sending would open a connection as connect() does. */
    {"send", 3, MSG_FASTOPEN, 0},
    {"sendto", 3, MSG_FASTOPEN, 0},
    {"sendmsg", 2, MSG_FASTOPEN, 0},
    {"ioctl", 1, UINT32_MAX, SIOCOUTQ},
    {"ioctl", 1, UINT32_MAX, SIOCOUTQNSD},
    {"ioctl", 1, UINT32_MAX, SIOCINQ},
    {0},
};

bool sandbox_enter(int history_fd, struct error *error)
{
    const struct confinement allowed = {.calls = calls,
                                        .guarded_calls = guarded_calls,
                                        .paths = (const char *const[]){NULL},
                                        .folder_fd = history_fd};
    return tls_server_load_system_policy(error) && confine_process(&allowed, error);
}
