/* HTTP/1.0 and 1.1: requests, perhaps pipelined, until one of them becomes a stream. Every
 * connection starts here, and moves to HTTP/2 if it opens with that protocol's preface. */
#pragma once

#include "worker/net/connection.h"

extern const struct protocol h1_protocol;
