/* Draws a list of JSON objects as aligned columns. */
#pragma once

#include "admin/ssectl/output/canvas.h"

#include <jansson.h>

#define TABLE_MAX_COLUMNS 16

enum cell_format {
    CELL_TEXT,    /* a string, a list of strings, a boolean or a bare number */
    CELL_VERDICT, /* a string, in the colour of the row's verdict */
    CELL_JSON,    /* any value, written as JSON */
    CELL_PREFIX,  /* the start of some topics' names */
    CELL_COUNT,   /* this and the formats below are aligned to the right */
    CELL_RATE,
    CELL_BYTES,
    CELL_DURATION,
    CELL_TIME, /* Unix milliseconds */
};

struct column {
    const char *title; /* NULL ends the list */
    const char *field;
    enum cell_format format;
    /* If the table is too wide, columns are dropped, highest number first. 0 is never dropped. */
    unsigned drop_priority;
    bool shrinkable; /* the column may be narrowed to make room */
};

/* Set `columns` and zero the rest. Measuring only widens columns, so that the pages of a list line
 * up. */
struct table {
    const struct column *columns;
    size_t widths[TABLE_MAX_COLUMNS]; /* 0 for a dropped column */
};

void table_measure(struct table *table, const json_t *rows);
/* Drops and narrows columns until the table fits in `width`, as far as that is possible. */
void table_fit(struct table *table, size_t width);

/* Each draws from the canvas's current column, and ends the line. */
void table_put_titles(const struct table *table, struct canvas *canvas);
void table_put_row(const struct table *table, struct canvas *canvas, const json_t *row,
                   enum style style);

/* Appends one value as a table cell shows it. The text is not escaped yet. */
void table_format(struct buffer *out, enum cell_format format, const json_t *value);
