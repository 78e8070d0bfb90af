/* The Lua scripts of scripts/, which are built into the program, in the form that is sent to Redis.
 */
#pragma once

#include "base/util/buffer.h"

enum script_name {
    SCRIPT_APPEND,
    SCRIPT_ERASE,
    SCRIPT_MAKE_ROOM,
    SCRIPT_COUNT
};

struct cluster_script {
    struct buffer text;
    char sha1[40]; /* in hexadecimal, for EVALSHA; not NUL-terminated */
};

/* Returns false if out of memory, or if OpenSSL refuses SHA-1. Free `text` in either case. */
bool cluster_script_init(enum script_name name, struct cluster_script *out);
