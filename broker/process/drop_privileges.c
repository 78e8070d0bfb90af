#include "broker/process/drop_privileges.h"

#include "base/os/logging.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

static bool look_up(const char *name, struct account *out)
{
    char strings[16384];
    struct passwd entry, *found = NULL;
    if (getpwnam_r(name, &entry, strings, sizeof strings, &found) != 0 || !found)
        return false;
    *out = (struct account){entry.pw_uid, entry.pw_gid, entry.pw_uid != 0};
    return true;
}

bool account_find(const char *name, struct account *out, struct error *error)
{
    if (name && !look_up(name, out))
        return error_set(error, ERROR_BAD_CONFIG,
                         "user: there is no user \"%s\"; create it, or name another", name);
    if (!name || geteuid() != 0)
        *out = (struct account){geteuid(), getegid(), false};
    return true;
}

static bool make_one_folder(const struct account *account, const char *path, mode_t mode)
{
    if (mkdir(path, mode) != 0)
        return errno == EEXIST;
    return !account->switches || lchown(path, account->uid, account->gid) == 0;
}

bool account_make_folder(const struct account *account, struct text path, mode_t mode)
{
    char partial[PATH_MAX] = "";
    if (path.length >= sizeof partial) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (size_t length = 1; length <= path.length; length++) {
        partial[length - 1] = path.bytes[length - 1];
        bool is_last = length == path.length;
        if ((is_last || path.bytes[length] == '/') &&
            !make_one_folder(account, partial, is_last ? mode : 0755))
            return false;
    }
    return true;
}

bool account_enter(const struct account *account, const char *name, struct error *error)
{
    if (!account->switches) {
        struct account named;
        if (name && look_up(name, &named) && named.uid != account->uid)
            logging_warning("user: only root can become \"%s\"; running as uid %u instead", name,
                            (unsigned)account->uid);
        return true;
    }
    if (initgroups(name, account->gid) != 0 ||
        setresgid(account->gid, account->gid, account->gid) != 0 ||
        setresuid(account->uid, account->uid, account->uid) != 0)
        return error_set(error, ERROR_UNAVAILABLE, "user: cannot become \"%s\": %m", name);
    return true;
}
