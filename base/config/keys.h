/* The table of configuration keys. The parser, the reload check, the JSON Schema and the manuals
 * all derive from it. */
#pragma once

#include "base/config/config.h"

/* symbol, name, and what the key's offset points at */
#define SETTING_TYPES(X)                                                     \
    X(OBJECT, "object")           /* nothing: its members have offsets */    \
    X(OBJECTS, "objects")         /* a pointer to the items */               \
    X(BOOLEAN, "boolean")         /* bool */                                 \
    X(COUNT, "count")             /* uint64_t */                             \
    X(WORKERS, "workers")         /* uint64_t */                             \
    X(DURATION, "duration")       /* uint64_t, milliseconds */               \
    X(SIZE, "size")               /* uint64_t, bytes */                      \
    X(STRING, "string")           /* const char * */                         \
    X(SWITCH, "switch")           /* bool: true for the second choice */     \
    X(LEVEL, "level")             /* enum log_level */                       \
    X(PATH, "path")               /* const char *, absolute */               \
    X(FILE, "file")               /* struct config_file */                   \
    X(SECRET, "secret")           /* struct text */                          \
    X(SECRET_FILE, "secret_file") /* struct text */                          \
    X(ADDRESS, "address")         /* struct address */                       \
    X(STRINGS, "strings")         /* struct config_texts */                  \
    X(PROXIES, "proxies")         /* the three fields for trusted proxies */ \
    X(IGNORED, "ignored")

enum setting_type {
#define X(symbol, name) SETTING_##symbol,
    SETTING_TYPES(X)
#undef X
};

/* Returns NULL, or what is wrong with a string. It may rewrite the string, but not lengthen it. */
typedef const char *setting_check(char *value);

/* Defaults, bounds and examples are written as a user would write them. */
struct setting {
    const char *name; /* NULL ends a table */
    enum setting_type type;
    size_t offset; /* in the config, or in the item of the enclosing OBJECTS */
    const char *help;

    const char *fallback; /* JSON; NULL if the default is none, or is worked out */
    const char *unset;    /* in words, what leaving it out means; NULL for none */
    const char *example;  /* JSON, for messages, where the fallback will not do */

    const char *minimum, *maximum; /* of a number, or of the length of a list */
    const char *const *choices;    /* ends with NULL */
    setting_check *check;

    const struct setting *members; /* of an OBJECT, or of each of OBJECTS */
    size_t item_bytes, count_offset;

    bool required;
    bool needs_restart; /* with all of its members */
    bool master_only;   /* left out of the bundle, with the files that only it names */
    bool sensitive;     /* no message may quote the value */
};

extern const struct setting config_keys[];
