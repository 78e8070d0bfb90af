/* The state that a master hands to its successor in an upgrade: its workers, its admin connections
 * and its counters. Everything else is rebuilt from the configuration and the history, as at any
 * start. A module that must keep something adds a call to each of these two functions, in the same
 * order. Any change to the encoding needs a new BROKER_ABI. */
#pragma once

#include "broker/master.h"

/* Hands over the history, closes whatever else must not be cut off by exec, and saves the state in
 * a memfd. No request may be under way. Returns the descriptor, or -1 with errno set. Either way
 * the master cannot run again. */
int master_handover_save(struct master *master);

/* Restores the state into modules that have just been created, and closes the memfd. Sets
 * *upgrade_command to the completion of the command that asked for the upgrade, if one did. */
bool master_handover_restore(struct master *master, struct completion *upgrade_command,
                             struct error *error);
