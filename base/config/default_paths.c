/* Chooses the default admin socket and history folder from the environment and the user id. */
#include "base/config/default_paths.h"

#include "base/util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_SOCKET "/run/sse-broker/admin.sock"
#define TEMPORARY_FOLDER "/tmp/sse-broker-%u"

/* Joins the folder in an environment variable with `rest`. If systemd lists several folders,
 * separated by colons, the first is used. A relative path is ignored, as XDG requires. */
static bool under_variable(const char *variable, const char *rest, char out[PATH_MAX])
{
    const char *value = getenv(variable);
    if (!value || value[0] != '/')
        return false;
    return snprintf(out, PATH_MAX, "%.*s/%s", (int)strcspn(value, ":"), value, rest) < PATH_MAX;
}

static bool started_as_root(void)
{
    return geteuid() == 0 || getenv(STARTED_AS_ROOT_VARIABLE);
}

static void temporary_socket(char out[PATH_MAX])
{
    (void)snprintf(out, PATH_MAX, TEMPORARY_FOLDER "/admin.sock", geteuid());
}

size_t default_admin_sockets(char out[DEFAULT_ADMIN_SOCKETS_MAX][PATH_MAX])
{
    size_t count = 0;
    if (under_variable("RUNTIME_DIRECTORY", "admin.sock", out[count]))
        count++;
    if (!started_as_root()) {
        if (under_variable("XDG_RUNTIME_DIR", "sse-broker/admin.sock", out[count]))
            count++;
        temporary_socket(out[count++]);
    }
    memcpy(out[count++], SYSTEM_SOCKET, sizeof SYSTEM_SOCKET);
    return count;
}

void default_admin_socket(char out[PATH_MAX])
{
    char sockets[DEFAULT_ADMIN_SOCKETS_MAX][PATH_MAX];
    default_admin_sockets(sockets);
    memcpy(out, sockets[0], strlen(sockets[0]) + 1);
}

bool default_admin_socket_is_trusted(const char *socket)
{
    char path[PATH_MAX];
    temporary_socket(path);
    if (strcmp(socket, path) != 0)
        return true;
    (void)snprintf(path, sizeof path, TEMPORARY_FOLDER, geteuid());
    struct stat status;
    return lstat(path, &status) != 0 || (S_ISDIR(status.st_mode) && status.st_uid == geteuid());
}

void default_history_dir(char out[PATH_MAX])
{
    if (under_variable("STATE_DIRECTORY", "history", out))
        return;
    if (started_as_root())
        (void)snprintf(out, PATH_MAX, "/var/lib/sse-broker/history");
    else if (!under_variable("XDG_STATE_HOME", "sse-broker/history", out) &&
             !under_variable("HOME", ".local/state/sse-broker/history", out))
        (void)snprintf(out, PATH_MAX, "/var/tmp/sse-broker-%u/history", geteuid());
}

static bool append_parts(const char *path, char out[PATH_MAX], size_t *length)
{
    struct text rest = text_from(path), part;
    while (text_split(&rest, '/', &part)) {
        if (part.length == 0 || text_equals(part, TEXT(".")))
            continue;
        if (*length + 1 + part.length >= PATH_MAX)
            return false;
        out[(*length)++] = '/';
        memcpy(out + *length, part.bytes, part.length);
        *length += part.length;
    }
    return true;
}

bool path_resolve(const char *folder, const char *path, char out[PATH_MAX])
{
    size_t length = 0;
    if ((path[0] != '/' && !append_parts(folder, out, &length)) ||
        !append_parts(path, out, &length))
        return false;
    if (length == 0)
        out[length++] = '/';
    out[length] = '\0';
    return true;
}
