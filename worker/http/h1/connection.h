/* HTTP/1.0 and 1.1. A connection serves requests, which may be pipelined, until one of them becomes
 * a stream. Every connection starts with this protocol, and changes to HTTP/2 if TLS negotiates
 * that or if the client opens with the HTTP/2 preface. */
#pragma once

#include "worker/net/connection.h"

extern const struct protocol h1_protocol;
