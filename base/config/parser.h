/* Declarations shared by the parts of the configuration parser. Only base/config/ uses them.
 *
 * A function that returns false or NULL has set the parser's error. */
#pragma once

#include "base/config/keys.h"
#include "base/util/buffer.h"

#include <jansson.h>

/* Integers are decoded as reals, so that a huge one is not a syntax error and reaches the range
 * check, whose message names the key. */
#define CONFIG_JSON_FLAGS (JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL)

/* Every input to a config, except the environment and the files that it names. */
struct config_source {
    struct text path;   /* absolute; absent if there is no file */
    struct text folder; /* the folder that relative paths start from */
    struct text json;
    struct text overrides; /* see struct config_input */
    struct text default_socket, default_history;
    uint64_t cores;
};

struct config_block;

/* A config together with the memory that it points to. */
struct config_store {
    struct config config;
    struct config_source source;
    struct config_block *blocks;
};

struct config_parser {
    struct config_store *store;
    struct error *error;
    const char *name;    /* the file's name, for messages */
    char key[256];       /* the full path of the key being read, as in "listen[0].address" */
    bool may_read;       /* files may be read from disk; otherwise they must be in `files` */
    bool is_expanded;    /* the JSON comes from a bundle, so its strings are final */
    struct buffer files; /* the path and the content of each file named so far */
    /* Contents to use instead of reading the disk. The first list takes precedence. */
    const struct config_named_file *replacements, *earlier_files;
};

/* parser.c */

/* Sets the error to "FILE: KEY: MESSAGE". Always returns false. */
bool config_fail(struct config_parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Like config_fail, but puts `value` before the message, quoted, escaped and shortened. */
bool config_fail_value(struct config_parser *parser, const char *value, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* These append a name or a list index to `parser->key`. They return its previous length, to which
 * the caller truncates it afterwards. */
size_t config_enter(struct config_parser *parser, const char *name);
size_t config_enter_item(struct config_parser *parser, size_t index);

/* These allocate memory that is freed with the config. It is zeroed, and a copy ends in a NUL. */
void *config_allocate(struct config_parser *parser, size_t bytes);
char *config_copy(struct config_parser *parser, struct text text);
void config_store_free(struct config_store *store);

/* Makes a path absolute, relative to the configuration file's folder. */
char *config_resolve(struct config_parser *parser, const char *path);
bool config_read_file(struct config_parser *parser, const char *path, struct config_file *out);

/* json_syntax.c: parses the file's text into a JSON object, which the caller must release. */
json_t *config_parse_syntax(struct config_parser *parser, struct text text);

/* config.c: parses the source's text and applies its overrides. The caller releases the result. */
json_t *config_parse_input(struct config_parser *parser);

/* overrides.c */
bool config_apply_overrides(struct config_parser *parser, json_t *root);
/* True if the key being read got its value from an override. */
bool config_key_is_overridden(const struct config_parser *parser);

/* expand.c: expands a string, or each string of a list, in place. */
bool config_expand(struct config_parser *parser, const struct key_spec *spec, json_t *value);
/* The length of the ${NAME} with which the string starts, or 0. */
size_t config_reference_length(const char *string);

/* walk.c: returns NULL if `members` is NULL or has no such key. */
const struct key_spec *config_find_key(const struct key_spec *members, struct text name);
/* Reads the keys listed in `members` from `object` into the struct at `base`. It then
 * removes master_only keys from `object`, and their files from `parser->files`, so that they stay
 * out of the bundle. */
bool config_read_object(struct config_parser *parser, const struct key_spec *members,
                        json_t *object, void *base);

/* values.c: reads a value into `field`. It handles every type except OBJECT and OBJECTS. */
bool config_read_value(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                       void *field);
bool config_fail_type(struct config_parser *parser, const struct key_spec *spec,
                      const json_t *value);
bool config_check_length(struct config_parser *parser, const struct key_spec *spec,
                         const json_t *list);

/* cross_checks.c: fills in computed defaults, and checks keys against each other. */
bool config_cross_check(struct config_parser *parser);
