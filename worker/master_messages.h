/* Handles the master's messages to a worker, and the loss of the master. */
#pragma once

#include "shm/ipc/channel.h"

/* Their context is the struct worker_runtime. */
extern const struct channel_handlers master_message_handlers;
