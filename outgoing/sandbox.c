/* What the outgoing process may do, beyond what base/os/confine.c allows every confined process. */
#include "outgoing/sandbox.h"

#include "base/crypto/tls_server.h"
#include "base/os/confine.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* The bits of a socket's type that are not flags. */
#define SOCKET_TYPE_MASK 0xf

/* clang-format off */
static const char *const calls[] = {
    "connect", "send", "sendto", "sendmsg", "sendmmsg",
    /* libcurl looks up each name on a thread. */
    "set_robust_list", "rseq", "sched_getaffinity", "eventfd2", "pipe", "pipe2", "uname", "stat",
    NULL,
};

static const char *const paths[] = {
    /* Name lookups. */
    "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf",
    /* The certificate authorities, where the common distributions keep them. */
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust",
    "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
    "/var/lib/ca-certificates",
    NULL,
};
/* clang-format on */

/* It cannot create a Unix socket that could connect, and so cannot reach the admin socket. */
static const struct guarded_call guarded_calls[] = {
    {"socket", 0, UINT32_MAX, AF_INET},
    {"socket", 0, UINT32_MAX, AF_INET6},
    {"socketpair", 1, SOCKET_TYPE_MASK, SOCK_STREAM},
    {"clone", 0, CLONE_THREAD, CLONE_THREAD},
    {"ioctl", 1, UINT32_MAX, FIONREAD},
    {0},
};

bool outgoing_sandbox_enter(struct error *error)
{
    const struct confinement allowed = {
        .calls = calls, .guarded_calls = guarded_calls, .paths = paths, .folder_fd = -1};
    return tls_server_load_system_policy(error) && confine_process(&allowed, error);
}

uint64_t outgoing_sandbox_files_version(void)
{
    uint64_t version = 0;
    for (const char *const *path = paths; *path; path++) {
        struct stat status;
        version = version * 1000003 + (stat(*path, &status) == 0 ? status.st_ino : 0);
    }
    return version;
}
