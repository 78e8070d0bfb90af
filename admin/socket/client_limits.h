/* Divides the master's file descriptors among its local clients. The master first keeps enough for
 * its workers and its history. Each listener then gets a share of its own, so that the clients of
 * one cannot lock out those of another. */
#pragma once

#include <stddef.h>

#define CLIENT_LIMIT_PER_SOCKET 1024
#define CLIENT_LIMIT_HTTP 64

struct config;

struct client_limits {
    size_t admin, publish, http;
    size_t operators; /* further clients of the admin socket, which may not publish */
};

/* Uses the present limit on open files, which prlimit can change at any time. */
struct client_limits client_limits_compute(const struct config *config);
