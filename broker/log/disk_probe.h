/* Tests whether the history folder can be written to, by writing, syncing and deleting a temporary
 * file. This is how the broker notices that a full or failing disk works again, even if nobody
 * publishes. */
#pragma once

#include "broker/log/file_job.h"

/* Sets the job's `run` and `bytes`; its `done` must free the bytes. The file is made larger than
 * the write that failed, up to a limit, so that a nearly full disk does not pass the test. */
void disk_probe_prepare(struct file_job *job, size_t failed_write_bytes);

/* Runs the test on the calling thread, but without the sync, which would lengthen the pause of an
 * upgrade. Returns 0 or an errno value. */
int disk_probe_now(int folder);
