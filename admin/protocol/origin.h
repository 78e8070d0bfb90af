/* Who sent a command and what it named, so that `refused` can list the command if it fails. A reply
 * keeps a copy, because a publish may fail after its line is gone or its client has left. */
#pragma once

#include "shm/streams/refusal_log.h"

struct command_origin {
    struct refusal_log *log;   /* NULL if the worker that answers records the refusal */
    const char *method, *path; /* static; the method is empty on a socket */
    /* Each of these may be absent. */
    struct text peer;    /* an address without a port */
    struct text subject; /* of a verified token */
    struct text topics;  /* the field `topic`, as JSON */
};

/* The size of a copy's texts. They are cut to what a record can show. */
size_t command_origin_bytes(const struct command_origin *origin);
/* Returns a copy whose texts are in `storage`, which must hold command_origin_bytes. */
struct command_origin command_origin_copy(const struct command_origin *origin, char *storage);

void command_origin_record_refusal(const struct command_origin *origin, const struct error *error);
