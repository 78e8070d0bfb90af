/* The text of cluster.lua, built into the program. */
#pragma once

#include "base/util/text.h"

#define CLUSTER_SCRIPT_NAME_BYTES 40

struct text cluster_script(void);
/* What EVALSHA knows it by. False if OpenSSL refuses. */
bool cluster_script_name(char out[CLUSTER_SCRIPT_NAME_BYTES]);
