/* CRC-32C (Castagnoli), in hardware where the processor has it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t crc32c(const void *bytes, size_t length);

/* Computes the same result without the processor's instruction. */
uint32_t crc32c_portable(const void *bytes, size_t length);
