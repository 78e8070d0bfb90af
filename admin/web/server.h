/* admin.http: /metrics, the status page, and the JSON that the page reads. Nothing here changes
 * anything, and nothing asks for a password. */
#pragma once

#include <stdbool.h>

struct admin;
struct http;

/* Borrows `fd`, and accepts nobody yet. NULL without memory. */
struct http *http_new(struct admin *admin, int fd);

/* These two take NULL if admin.http is not configured. */
void http_free(struct http *http);
void http_accept(struct http *http, bool is_accepting);
