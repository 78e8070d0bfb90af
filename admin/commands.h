/* The commands of the admin socket, in one table. */
#pragma once

#include "admin/jobs.h"
#include "admin/order.h"
#include "admin/replies.h"

struct command {
    const char *name;
    uint32_t fields, required; /* FIELD_BITs */
    /* It may overlap others of its kind, and is allowed on the publish socket. Any other command
     * begins when all before it are done, and ends before the next begins. */
    bool is_publishing;

    /* One of these three is set. A failure, false or NULL, is in the order's problem. */
    bool (*act)(struct admin *admin, struct order *order, struct reply *reply);
    struct job *(*ask)(struct admin *admin, struct order *order);
    bool is_watch;
};

/* The order's command, its fields checked; or NULL, with the order's problem. */
const struct command *command_find(struct order *order, bool is_publish_socket);
