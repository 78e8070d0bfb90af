/* Random numbers from the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Fit for keys. False, with errno set, if the kernel refused. */
bool random_fill(void *bytes, size_t length);
