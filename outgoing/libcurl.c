/* Fills in the table of libcurl's functions. */
#include "outgoing/libcurl.h"

#include <dlfcn.h>

struct libcurl libcurl;

bool libcurl_load(struct error *error)
{
    static const struct {
        const char *name;
        void *pointer;
    } functions[] = {
#define X(name) {"curl_" #name, &libcurl.name},
        LIBCURL_FUNCTIONS(X)
#undef X
    };
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *address = library ? dlsym(library, functions[i].name) : NULL;
        if (!address)
            return error_set(error, ERROR_UNAVAILABLE, "%s; install libcurl", dlerror());
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    CURLcode code = libcurl.global_init(CURL_GLOBAL_DEFAULT);
    return code == CURLE_OK ||
           error_set(error, ERROR_UNAVAILABLE, "libcurl: %s", libcurl.easy_strerror(code));
}
