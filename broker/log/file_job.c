/* Adapts struct file_job to struct job. */
#include "broker/log/file_job.h"

#include <errno.h>

static void run(struct job *inner)
{
    struct file_job *job = container_of(inner, struct file_job, job);
    job->errnum = job->bytes.failed ? ENOMEM : job->run(job->folder, buffer_text(&job->bytes));
}

static void on_done(struct job *inner)
{
    struct file_job *job = container_of(inner, struct file_job, job);
    job->done(job);
}

void file_job_submit(struct job_thread *thread, struct file_job *job)
{
    job->job = (struct job){.run = run, .done = on_done};
    job_thread_submit(thread, &job->job);
}
