/* The version of everything that two builds share during an upgrade in place: the messages between
 * the master and a worker, the layouts of shared memory, and the state that a master hands to its
 * successor. Builds with different versions cannot work together, so the upgrade restarts instead.
 *
 * scripts/check_abi.py fails when one of those definitions has changed, and says what to do. */
#pragma once

#define BROKER_ABI "sse-broker ABI 3"
