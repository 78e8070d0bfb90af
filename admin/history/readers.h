/* The readers through which admin commands see the log and the topic index. Like a worker's, they
 * never wait for the disk. They are opened on first use, and closed when they are idle. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "shm/topics/selection.h"

struct history_readers;

/* Returns NULL if memory runs out. */
struct history_readers *history_readers_new(struct admin *admin);
/* Does nothing for NULL. */
void history_readers_free(struct history_readers *readers);

/* Sets the selection's `log` and `topics`, which stay valid until the job's step returns. On
 * failure, sets the job's error. */
bool history_readers_lend(struct sliced_job *job, struct selection *selection);

/* Call this when a read has to be tried again. Returns what the job's step should return: false, or
 * true with the job's error set if it has waited too long. The job must reset *waiting_since_ms to
 * 0 whenever it makes progress. */
bool history_readers_retry(struct sliced_job *job, uint64_t *waiting_since_ms);
