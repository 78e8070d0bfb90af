/* The workers' requests that wait for one answer. A worker may have gone by then. */
#pragma once

#include "broker/workers/worker_list.h"
#include "shm/ipc/auth_messages.h"

struct asker {
    uint64_t serial; /* the worker's */
    uint64_t request;
};

/* A zeroed struct is empty. */
struct askers {
    struct buffer items;
};

/* Returns false if too many are waiting, or if memory runs out. */
bool askers_add(struct askers *askers, struct asker asker);

/* These ignore the answer's `request`. The second leaves `askers` empty, and frees its memory. */
void asker_answer(struct asker asker, const struct worker_list *workers,
                  struct message_answer answer);
void askers_answer(struct askers *askers, const struct worker_list *workers,
                   struct message_answer answer);

static inline struct message_answer answer_retry(const char *message)
{
    return (struct message_answer){.code = ERROR_UNAVAILABLE, .text = text_from(message)};
}
