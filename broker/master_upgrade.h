/* Upgrades in place: the master replaces itself with the program at its path, and keeps its pid,
 * its sockets and its workers. docs/reference/upgrade.md describes what users see.
 *
 * The old master tries the new program, holds new requests until those under way are answered,
 * hands over the history, saves its state (master_handover.h), and executes the program. The new
 * master opens the history, restores the state, and starts workers of its own. When those are
 * ready, it retires the old workers and answers the command. If it cannot get that far, it executes
 * the previous program in the same way. */
#pragma once

#include "base/os/completion.h"
#include "broker/upgrade/trial.h"

struct master;

enum upgrade_step {
    UPGRADE_IDLE,
    UPGRADE_TRYING,              /* the new program is checking the configuration */
    UPGRADE_SAVING,              /* the index is saved, so that the next master replays little */
    UPGRADE_FINISHING_COMMANDS,  /* admin commands are held, but publishing goes on */
    UPGRADE_FINISHING_PUBLISHES, /* publishes are held too */
    UPGRADE_EXECUTING,           /* the loop is ending, and the hand-over comes next */
    UPGRADE_RESTARTING,          /* the ABI differs, so the broker shuts down first */
    UPGRADE_AWAITING_WORKERS,    /* this is the new master */
};

struct upgrade {
    enum upgrade_step step;
    struct program program;
    struct inheritance inherited;
    struct trial *trial;
    int next_fd;        /* the program to execute, or -1 */
    bool is_going_back; /* that is the previous program */
    struct completion completion;
    struct event *timer;
    uint64_t step_began_ms;
};

/* Call this first, before any thread starts. */
void upgrade_init(struct upgrade *upgrade, char **arguments);
/* Call this once the loop exists. Returns false if out of memory. */
bool upgrade_prepare(struct master *master);
/* Answers the command if one is waiting, and frees what the loop needed. */
void upgrade_stop(struct upgrade *upgrade);

/* The outcome's `id` is the new version. Its `count` is 1 if the streams were kept, and 0 if the
 * broker is restarting instead. */
void upgrade_request(struct master *master, struct completion completion);
/* For a shutdown. Fails an upgrade that is under way, and lets held requests go on. */
void upgrade_cancel(struct master *master);

/* If an upgrade has ended the loop, one of these executes the next program, and returns only if
 * that is impossible. Call the first before anything is freed, and the second when only the
 * listeners are left. */
void upgrade_hand_over_if_due(struct master *master);
void upgrade_restart_if_due(struct master *master);

/* The rest is for the new master. */

/* True if this process was executed by a master whose workers are still running. */
bool upgrade_is_taking_over(const struct upgrade *upgrade);
/* Call this if the start fails before the state is restored. It executes the previous program, and
 * returns only if there is none. */
void upgrade_abandon_start(struct master *master, const struct error *error);
/* Call this once the state is restored. `completion` is the command's. */
void upgrade_await_workers(struct master *master, struct completion completion);
void upgrade_on_workers_ready(struct master *master);
void upgrade_on_worker_failed(struct master *master);
