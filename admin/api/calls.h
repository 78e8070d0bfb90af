/* The master's side of the HTTP API. A call is one HTTP request, which a worker has passed on: a
 * single command, or a batch. */
#pragma once

#include "shm/ipc/command_messages.h"

struct admin;
struct api_calls;

/* Returns NULL if memory runs out. */
struct api_calls *api_calls_new(struct admin *admin);
/* Drops the calls that are not answered yet. Does nothing for NULL. */
void api_calls_free(struct api_calls *calls);

/* Call this when the configuration or a fetched key set has changed. */
void api_calls_configure(struct api_calls *calls);

/* Copies the message, carries it out, and replies to the worker with this serial. */
void api_calls_add(struct api_calls *calls, uint64_t serial, const struct message_command *message);

/* True if no call is under way. */
bool api_calls_are_idle(const struct api_calls *calls);
