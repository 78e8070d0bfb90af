/* Describes the table of configuration keys in keys.c. The parser, the reload check, the JSON
 * Schema and the manuals are all derived from that table. */
#pragma once

#include "base/config/config.h"

/* The types of value. Each row has a symbol, a name, and the C type of the field at `offset`. */
#define KEY_TYPES(X)                                                         \
    X(OBJECT, "object")           /* none: each member has its own */        \
    X(OBJECTS, "objects")         /* a pointer to the items */               \
    X(BOOLEAN, "boolean")         /* bool */                                 \
    X(COUNT, "count")             /* uint64_t */                             \
    X(WORKERS, "workers")         /* uint64_t */                             \
    X(DURATION, "duration")       /* uint64_t, milliseconds */               \
    X(SIZE, "size")               /* uint64_t, bytes */                      \
    X(STRING, "string")           /* const char * */                         \
    X(SWITCH, "switch")           /* bool: true for the second choice */     \
    X(ENUM, "choice")             /* an enum: the index of the choice */     \
    X(PATH, "path")               /* const char *, absolute */               \
    X(FILE, "file")               /* struct config_file */                   \
    X(SECRET, "secret")           /* struct text */                          \
    X(SECRET_FILE, "secret_file") /* struct text */                          \
    X(ADDRESS, "address")         /* struct address */                       \
    X(STRINGS, "strings")         /* struct config_texts */                  \
    X(PROXIES, "proxies")         /* the three fields for trusted proxies */ \
    X(IGNORED, "ignored")

enum key_type {
#define X(symbol, name) KEY_TYPE_##symbol,
    KEY_TYPES(X)
#undef X
};

/* Returns NULL, or what is wrong with the string. It may rewrite the string but not lengthen it. */
typedef const char *key_check(char *value);

/* One row of the table. Defaults, limits and examples are written as a user would write them. */
struct key_spec {
    const char *name; /* NULL ends a table */
    enum key_type type;
    size_t offset; /* of the field in struct config, or in the item if the key is in a list */
    const char *help;

    const char *default_json; /* NULL if there is no default, or if it is computed */
    const char *unset;        /* describes what leaving the key out means; may be NULL */
    const char *example;      /* JSON for error messages, if the default is not a good example */

    const char *minimum, *maximum; /* limits on a number, or on the length of a list */
    const char *const *choices;    /* the allowed values, ending with NULL */
    const char *const *synonyms;   /* pairs of another word and the choice that it means */
    key_check *check;

    const struct key_spec *members; /* the keys of an OBJECT, or of each item of OBJECTS */
    size_t item_bytes, count_offset;

    bool required;
    bool needs_restart;   /* a reload may not change this key or any of its members */
    bool upgrade_applies; /* with needs_restart: an upgrade in place can change it too */
    bool master_only;     /* left out of the bundle, as are the files that only this key names */
    bool sensitive;       /* no message may quote the value */
};

extern const struct key_spec config_keys[];
