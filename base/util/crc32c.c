/* Computes CRC-32C with the SSE 4.2 or ARMv8 instruction if available, or else with a table. */
#include "base/util/crc32c.h"

#include <pthread.h>
#include <string.h>

#define POLYNOMIAL 0x82f63b78U

static uint32_t table[256];

static void fill_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
        table[byte] = crc;
    }
}

uint32_t crc32c_portable(const void *bytes, size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);

    const uint8_t *next = bytes;
    uint32_t crc = UINT32_MAX;
    while (length-- > 0)
        crc = (crc >> 8) ^ table[(crc ^ *next++) & 0xff];
    return ~crc;
}

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE_TARGET "sse4.2"
#define HARDWARE_PRESENT __builtin_cpu_supports("sse4.2")
#define HARDWARE_WORD _mm_crc32_u64
#define HARDWARE_BYTE _mm_crc32_u8
#elif defined(__aarch64__) && defined(__AARCH64EL__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define HARDWARE_TARGET "+crc"
#define HARDWARE_PRESENT (getauxval(AT_HWCAP) & HWCAP_CRC32)
#define HARDWARE_WORD __crc32cd
#define HARDWARE_BYTE __crc32cb
#endif

#ifdef HARDWARE_TARGET
__attribute__((target(HARDWARE_TARGET))) static uint32_t in_hardware(const uint8_t *next,
                                                                     size_t length)
{
    uint64_t crc = UINT32_MAX;
    for (; length >= 8; length -= 8, next += 8) {
        uint64_t word;
        memcpy(&word, next, sizeof word);
        crc = HARDWARE_WORD(crc, word);
    }
    while (length-- > 0)
        crc = HARDWARE_BYTE((uint32_t)crc, *next++);
    return ~(uint32_t)crc;
}
#endif

uint32_t crc32c(const void *bytes, size_t length)
{
#ifdef HARDWARE_TARGET
    if (HARDWARE_PRESENT)
        return in_hardware(bytes, length);
#endif
    return crc32c_portable(bytes, length);
}
