/* Checks the URLs to which the broker makes HTTP requests. */
#pragma once

#include <stdbool.h>

/* These return NULL, or what is wrong with the URL. */

/* Takes http:// and https://. */
const char *url_error(const char *url);
/* Takes https://, and http:// only if the host is loopback. */
const char *url_secure_error(const char *url);

/* True for a valid URL whose host is localhost, in 127.0.0.0/8, or [::1]. */
bool url_is_loopback(const char *url);
