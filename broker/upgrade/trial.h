/* Tries a new program before the master replaces itself with it. The program runs in a child
 * process with TRIAL_FLAG. It loads the configuration, binds any new addresses, and prints a report
 * of lines such as these, whose form must never change:
 *
 *     upgrade: version 2.0.0
 *     upgrade: abi sse-broker ABI 1
 *     upgrade: history.dir /var/lib/sse-broker/history
 *     upgrade: ok */
#pragma once

#include "broker/upgrade/program.h"

#define TRIAL_FLAG "--try-upgrade"

struct event_base;
struct trial;

struct trial_result {
    struct error error; /* its code is ERROR_NONE if the program can take over */
    char version[32];
    bool is_compatible; /* it has the same ABI */
};

typedef void trial_done(void *context, const struct trial_result *result);

/* The master's side. Tries the program that `fd` refers to, and calls `done` once, later. Borrows
 * `program`. Returns NULL, with errno set, on failure. */
struct trial *trial_start(struct event_base *base, const struct program *program, int fd,
                          const struct listeners *listeners, const struct config *config,
                          trial_done *done, void *context);
/* Kills the child if it is still running. It may be called from `done`. Does nothing for NULL. */
void trial_free(struct trial *trial);

/* The child's side. Prints the report, and returns true, if it could take over with `config`. */
bool trial_report(const struct config *config, char **arguments, struct error *error);
