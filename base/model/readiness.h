/* Whether a node should be given new clients, as /readyz reports it. */
#pragma once

#include <stddef.h>

enum readiness {
    READINESS_STARTING,
    READINESS_BEHIND,
    READINESS_READY,
    READINESS_STOPPING,
};

/* Returns NULL if the node is ready. */
static inline const char *readiness_problem(enum readiness readiness)
{
    switch (readiness) {
    case READINESS_READY:
        return NULL;
    case READINESS_STARTING:
        return "the broker is starting";
    case READINESS_BEHIND:
        return "this node has not caught up with Redis";
    default:
        return "the broker is stopping";
    }
}
