/* Any fault makes a run invalid, so every failure ends the load generator. */
#pragma once

#include "base/util/buffer.h"

/* Prints {"error":MESSAGE} for the driver, and exits 1. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory; never NULL. */
void *allocate_or_fail(size_t count, size_t size);

/* The buffer's content, provided that no append to it has failed. */
struct text content_or_fail(const struct buffer *buffer);
