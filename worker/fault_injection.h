/* Deliberate bugs, with which tests show that the audit finds what the worker itself misses. They
 * exist only in the build made with VARIANT=faults, where the environment variable SSE_BROKER_FAULT
 * names the one to turn on. */
#pragma once

#include <stdbool.h>

#ifdef PLANTED_FAULTS
#include <stdlib.h>
#include <string.h>

static inline bool fault_is_named(const char *name)
{
    const char *chosen = getenv("SSE_BROKER_FAULT");
    return chosen && strcmp(chosen, name) == 0;
}

#define FAULT(name) fault_is_named(#name)
#else
#define FAULT(name) false
#endif
