/* What the parts of the configuration's parser share. Not for use outside base/config*.c.
 *
 * A function that returns false or NULL has set the parser's problem. */
#pragma once

#include "base/config/keys.h"
#include "base/util/buffer.h"

#include <jansson.h>

/* All that a config depends on, but for the files that it names. */
struct config_source {
    struct text path;   /* absolute; absent if there is no file */
    struct text folder; /* where relative paths start */
    struct text json;
    struct text default_socket, default_history;
    uint64_t cores;
};

struct config_block;

/* A config and the memory behind it. */
struct config_store {
    struct config config;
    struct config_source source;
    struct config_block *blocks;
};

struct config_parser {
    struct config_store *store;
    struct error *error;
    const char *name;    /* of the file, for messages */
    char key[256];       /* the full path of the key being read, as in "listen[0].address" */
    bool may_read;       /* from the disk; otherwise files come from `files` alone */
    struct buffer files; /* the path and the content of each file named so far */
};

/* config_parser.c */

/* Sets the problem to "FILE: KEY: MESSAGE". Always false. */
bool config_fail(struct config_parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* As config_fail, with `value` quoted, made harmless and shortened before the message. */
bool config_fail_value(struct config_parser *parser, const char *value, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Appends to the current key, and returns the length to cut it back to afterwards. */
size_t config_enter(struct config_parser *parser, const char *name);
size_t config_enter_item(struct config_parser *parser, size_t index);

/* These live as long as the config. The memory is zeroed; a copy ends in a NUL. */
void *config_allocate(struct config_parser *parser, size_t bytes);
char *config_copy(struct config_parser *parser, struct text text);
void config_store_free(struct config_store *store);

/* The absolute form of a path in the configuration. */
char *config_resolve(struct config_parser *parser, const char *path);
bool config_read_file(struct config_parser *parser, const char *path, struct config_file *out);

/* config_syntax.c: the file's text as a JSON object, which the caller releases. */
json_t *config_parse_syntax(struct config_parser *parser, struct text text);

/* config_walk.c: reads an object's `members` into the struct at `base`. It takes those that are
 * master_only out of `object`, and their files out of the parser's. */
bool config_read_object(struct config_parser *parser, const struct setting *members, json_t *object,
                        void *base);

/* config_values.c: reads a value that holds no object into `field`. */
bool config_read_value(struct config_parser *parser, const struct setting *setting, json_t *value,
                       void *field);
bool config_fail_type(struct config_parser *parser, const struct setting *setting,
                      const json_t *value);
bool config_check_length(struct config_parser *parser, const struct setting *setting,
                         const json_t *list);

/* config_rules.c: fills in the defaults that are worked out, and checks keys against each other. */
bool config_apply_rules(struct config_parser *parser);
