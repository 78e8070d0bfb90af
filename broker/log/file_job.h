/* A job for a job thread that works on files in the history folder. */
#pragma once

#include "base/os/job_thread.h"
#include "base/util/buffer.h"

/* The owner must not touch the job between file_job_submit and `done`. */
struct file_job {
    /* Runs on the thread, and returns 0 or an errno value. */
    int (*run)(int folder, struct text bytes);
    /* Runs later, on the loop. It may free the job. */
    void (*done)(struct file_job *job);
    int folder;
    struct buffer bytes; /* the content to write, or a list of file names */
    int errnum;          /* the result of `run` */
    struct job job;
};

/* If an allocation for `bytes` has failed, the job is not run and finishes with ENOMEM. */
void file_job_submit(struct job_thread *thread, struct file_job *job);
