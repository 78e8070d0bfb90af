/* libcurl, loaded at run time. The master and the workers run the same executable as the outgoing
 * process, and linking would make each of them load libcurl and the libraries that it needs. */
#pragma once

#include "base/util/error.h"

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(X) \
    X(global_init)           \
    X(easy_init)             \
    X(easy_setopt)           \
    X(easy_getinfo)          \
    X(easy_strerror)         \
    X(easy_cleanup)          \
    X(slist_append)          \
    X(slist_free_all)        \
    X(multi_init)            \
    X(multi_setopt)          \
    X(multi_add_handle)      \
    X(multi_remove_handle)   \
    X(multi_assign)          \
    X(multi_socket_action)   \
    X(multi_info_read)       \
    X(multi_cleanup)

/* After libcurl_load, libcurl.easy_init is curl_easy_init, and so on. */
extern struct libcurl {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a member to declare. */
#define X(name) __typeof__(curl_##name) *name;
    LIBCURL_FUNCTIONS(X)
#undef X
} libcurl;

/* Loads and initialises the library. */
bool libcurl_load(struct error *error);
