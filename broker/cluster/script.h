/* The text of sequencer.lua, which is built into the program, in the form that is sent to Redis. */
#pragma once

#include "base/util/buffer.h"

struct cluster_script {
    struct buffer text;
    char sha1[40]; /* in hexadecimal, for EVALSHA; not NUL-terminated */
};

/* Returns false if out of memory, or if OpenSSL refuses SHA-1. Free `text` in either case. */
bool cluster_script_init(struct cluster_script *out);
