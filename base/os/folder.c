/* Creates each component of a path in turn. */
#include "base/os/folder.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static bool create_one(const char *path, mode_t mode, const struct file_owner *owner)
{
    if (mkdir(path, mode) != 0)
        return errno == EEXIST;
    return !owner || lchown(path, owner->uid, owner->gid) == 0;
}

bool folder_create(struct text path, mode_t mode, const struct file_owner *owner)
{
    char partial[PATH_MAX] = "";
    if (path.length >= sizeof partial) {
        errno = ENAMETOOLONG;
        return false;
    }
    /* With a final slash, the folder itself would be created as a parent, without `mode`. */
    while (path.length > 1 && path.bytes[path.length - 1] == '/')
        path.length--;
    for (size_t length = 1; length <= path.length; length++) {
        partial[length - 1] = path.bytes[length - 1];
        bool is_last = length == path.length;
        if ((is_last || path.bytes[length] == '/') &&
            !create_one(partial, is_last ? mode : 0755, owner))
            return false;
    }
    return true;
}
