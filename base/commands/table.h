/* The table of commands, which the admin socket, the HTTP API and ssectl share. The OpenAPI
 * description and the reference pages are generated from it. docs/architecture.md says how to add a
 * command. */
#pragma once

#include "base/commands/fields.h"
#include "base/util/error.h"

/* The ways in which a caller of the HTTP API can be allowed to use a topic. */
#define ACCESS_WAYS(X)                                             \
    X(PUBLIC, "public")       /* auth.public covers it */          \
    X(SUBSCRIBE, "subscribe") /* a grant of the token covers it */ \
    X(PUBLISH, "publish")                                          \
    X(ADMIN, "admin")                                              \
    X(OPEN_PUBLISH, "open_publish") /* the listener has open_publish */

enum access_way {
#define X(symbol, name) ACCESS_##symbol,
    ACCESS_WAYS(X)
#undef X
};

#define ACCESS_BIT(symbol) (1u << ACCESS_##symbol)

#define COMMAND_MAX_FIELDS 10

struct command_spec {
    const char *name;
    const char *summary; /* one line, without a full stop */
    const char *description;
    struct field_spec fields[COMMAND_MAX_FIELDS + 1];
    const struct reply_field *reply; /* what a successful reply has besides `ok`; may be NULL */

    /* The ACCESS_BITs of which each topic needs one. With none, the command is only for the admin
     * socket. */
    unsigned access;
    /* The FIELD_BIT of `topic` or `prefix`, whichever names those topics. If this is 0, or the
     * request leaves the field out, the caller needs access to every topic. */
    uint32_t scope;
    /* It changes nothing, so it also takes GET, and a page of any origin may call it. */
    bool only_reads;
    /* It is allowed on the publish socket, and may run while earlier publishing commands of the
     * same connection or batch are unanswered. Any other command starts only when all earlier ones
     * are answered, and is answered before the next one starts. */
    bool is_publishing;

    /* ssectl takes this many of the first fields as operands, without their option names. */
    size_t operand_count;
    const char *example; /* of ssectl */
};

/* The last entry has a NULL name. */
extern const struct command_spec command_specs[];

/* Returns NULL, and sets an unknown_command error, if there is no such command. */
const struct command_spec *command_spec_find(struct text name, struct error *error);

/* Returns NULL if the command does not take a field of this name. */
const struct field_spec *command_spec_field(const struct command_spec *command, struct text name);

/* Fails with forbidden if the command cannot be used over HTTP. `origin_may_change` is false for a
 * request from a web page whose origin cors.origins does not list by name. */
bool command_spec_allows_http(const struct command_spec *command, bool origin_may_change,
                              struct error *error);
