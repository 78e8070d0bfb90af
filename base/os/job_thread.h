/* A helper thread for calls that may wait on the disk. Jobs run one at a time, in order. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/list.h"

struct event_base;
struct disk;

/* Embedded in its owner's state, which must leave it alone until `done`. */
struct disk_job {
    int (*run)(struct disk_job *job);   /* on the thread; returns 0 or an errno value */
    void (*done)(struct disk_job *job); /* later, on the loop; it may free the job */
    int folder;
    struct buffer bytes;
    int error_number;
    struct list link;
};

/* NULL, with errno set, on failure. */
struct disk *disk_new(struct event_base *base);
/* Drains first. */
void disk_free(struct disk *disk);

void disk_submit(struct disk *disk, struct disk_job *job);
/* Blocks until every job is done, those that `done` submits included. */
void disk_drain(struct disk *disk);
