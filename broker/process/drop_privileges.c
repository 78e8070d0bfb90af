/* Looks up the service user and switches to it. */
#include "broker/process/drop_privileges.h"

#include "base/os/logging.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool look_up(const char *name, struct service_user *out)
{
    char strings[16384];
    struct passwd entry, *found = NULL;
    if (getpwnam_r(name, &entry, strings, sizeof strings, &found) != 0 || !found)
        return false;
    *out = (struct service_user){{entry.pw_uid, entry.pw_gid}, entry.pw_uid != 0};
    return true;
}

bool service_user_find(const char *name, struct service_user *out, struct error *error)
{
    if (name && !look_up(name, out))
        return error_set(error, ERROR_BAD_CONFIG,
                         "user: there is no user \"%s\"; create it, or name another", name);
    if (!name || geteuid() != 0)
        *out = (struct service_user){{geteuid(), getegid()}, false};
    return true;
}

bool drop_privileges(const struct service_user *user, const char *name, struct error *error)
{
    if (!user->must_switch) {
        struct service_user named;
        if (name && look_up(name, &named) && named.ids.uid != user->ids.uid)
            logging_warning("user: only root can become \"%s\"; running as uid %u instead", name,
                            (unsigned)user->ids.uid);
        return true;
    }
    if (initgroups(name, user->ids.gid) != 0 ||
        setresgid(user->ids.gid, user->ids.gid, user->ids.gid) != 0 ||
        setresuid(user->ids.uid, user->ids.uid, user->ids.uid) != 0)
        return error_set(error, ERROR_UNAVAILABLE, "user: cannot become \"%s\": %m", name);
    return true;
}
