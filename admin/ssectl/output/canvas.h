/* A canvas collects lines of styled text, cut to a width. All text is escaped as it is added, so
 * the only control sequences in the output are the canvas's own. */
#pragma once

#include "admin/ssectl/output/format.h"

enum style {
    STYLE_PLAIN,
    STYLE_DIM,
    STYLE_BOLD,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_ACCENT,
    STYLE_SELECTED,
};

/* A zeroed struct is an empty canvas with no colour and no width limit. */
struct canvas {
    struct buffer bytes;
    size_t width; /* 0 means that lines are never cut */
    size_t column, row;
    bool colour;
};

/* Returns a canvas with no width limit. It uses colour if standard output is a terminal and
 * NO_COLOR is not set. */
struct canvas canvas_for_output(void);

void canvas_put(struct canvas *canvas, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Like canvas_put, and also ends the line. */
void canvas_line(struct canvas *canvas, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Word-wraps the text, starting each line at column `indent`, and ends the last line. */
void canvas_wrap(struct canvas *canvas, enum style style, size_t indent, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Adds at most `columns` of the text. Text that is cut ends in "..". */
void canvas_put_text(struct canvas *canvas, enum style style, struct text text, size_t columns);
/* Adds spaces up to `column`. */
void canvas_pad(struct canvas *canvas, enum style style, size_t column);
void canvas_newline(struct canvas *canvas);

/* Adds the lines of `left` and `right` side by side, and empties both. `left` must have a width,
 * and together they must fit in the canvas. */
void canvas_join(struct canvas *canvas, struct canvas *left, struct canvas *right);

/* Writes the lines to standard output, then empties the canvas and frees its memory. */
void canvas_print(struct canvas *canvas);
