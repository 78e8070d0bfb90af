/* Writes and deletes the probe file. */
#include "broker/log/disk_probe.h"

#include "shm/log/files.h"

#include <unistd.h>

#define PROBE_FILE "probe"
#define BASE_BYTES (16u << 10)
#define MAX_EXTRA_BYTES (4u << 20)

static int write_probe(int folder, struct text content, bool sync)
{
    int errnum = log_file_replace(folder, PROBE_FILE, content, sync);
    unlinkat(folder, PROBE_FILE, 0);
    return errnum;
}

static int write_and_sync_probe(int folder, struct text content)
{
    return write_probe(folder, content, true);
}

void disk_probe_prepare(struct file_job *job, size_t failed_write_bytes)
{
    size_t length = BASE_BYTES + min_u64(failed_write_bytes, MAX_EXTRA_BYTES);
    char *bytes = buffer_reserve(&job->bytes, length);
    if (bytes) {
        memset(bytes, '.', length);
        job->bytes.length = length;
    }
    job->run = write_and_sync_probe;
}

int disk_probe_now(int folder)
{
    struct file_job job = {0};
    disk_probe_prepare(&job, 0);
    int errnum = write_probe(folder, buffer_text(&job.bytes), false);
    buffer_free(&job.bytes);
    return errnum;
}
