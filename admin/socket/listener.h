/* Accepts the clients of one admin socket. Each socket has a bound of its own on their number, so
 * publishers cannot lock an operator out. */
#pragma once

#include <stdbool.h>

struct admin;
struct server;

/* Borrows `fd`. NULL without memory. */
struct server *server_new(struct admin *admin, int fd, bool is_publish_socket);

/* These three take NULL for a socket that is not configured. */
void server_free(struct server *server);
void server_accept(struct server *server, bool is_accepting);
void server_resume(struct server *server);
