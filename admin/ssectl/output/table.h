/* A list of JSON objects as aligned columns. */
#pragma once

#include "admin/ssectl/output/canvas.h"

#include <jansson.h>

#define TABLE_MAX_COLUMNS 16

enum cell_format {
    CELL_TEXT,    /* a string, a list of strings, a boolean or a bare number */
    CELL_VERDICT, /* a string, in the colour of the row's verdict */
    CELL_COUNT,
    CELL_RATE,
    CELL_BYTES,
    CELL_DURATION,
};

struct column {
    const char *title; /* NULL ends the list */
    const char *field;
    enum cell_format format;
    /* Where the canvas is too narrow, columns go, the highest number first; those with 0 stay. */
    unsigned expendability;
    bool elastic; /* it may be cut short to make room */
};

/* Set `columns`, and the rest to zero. Widths only grow, so that the pages of a list line up. */
struct table {
    const struct column *columns;
    size_t widths[TABLE_MAX_COLUMNS]; /* 0: left out */
};

void table_measure(struct table *table, const json_t *rows);
/* Narrows the table to `width` columns, if it can. */
void table_fit(struct table *table, size_t width);

/* Each puts the rest of a line. */
void table_put_titles(const struct table *table, struct canvas *canvas);
void table_put_row(const struct table *table, struct canvas *canvas, const json_t *row,
                   enum style style);

/* Appends one value as a table would show it, not yet made harmless. */
void table_format(struct buffer *out, enum cell_format format, const json_t *value);
