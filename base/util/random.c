/* Fills a buffer from getrandom(2). */
#include "base/util/random.h"

#include <errno.h>
#include <sys/random.h>

bool random_fill(void *bytes, size_t length)
{
    for (size_t filled = 0; filled < length;) {
        ssize_t got = getrandom((char *)bytes + filled, length - filled, 0);
        if (got > 0)
            filled += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    return true;
}
