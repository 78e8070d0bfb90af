/* Random numbers from the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The bytes are suitable for cryptographic keys. Returns false, with errno set, on failure. */
bool random_fill(void *bytes, size_t length);
