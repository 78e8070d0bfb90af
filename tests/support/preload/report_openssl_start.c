/* A library for LD_PRELOAD. It writes "OpenSSL started in PID" to standard error when OpenSSL first
 * allocates memory in a process. */
#include <openssl/crypto.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *allocate_and_report(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    static _Atomic bool reported;
    if (!reported) {
        reported = true;
        (void)dprintf(STDERR_FILENO, "OpenSSL started in %d\n", (int)getpid());
    }
    return malloc(size);
}

__attribute__((constructor)) static void install_allocator(void)
{
    if (!CRYPTO_set_mem_functions(allocate_and_report, NULL, NULL))
        abort();
}
