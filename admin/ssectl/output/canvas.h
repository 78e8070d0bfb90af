/* Lines of styled text, cut to a width. All that is put on a canvas is made harmless first, so the
 * only control sequences in its output are its own. */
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

/* All zeros is an empty canvas with no colour and no edge. */
struct canvas {
    struct buffer bytes;
    size_t width; /* 0: lines are never cut */
    size_t column, row;
    bool colour;
};

/* A canvas with no edge, in colour if standard output is a terminal and NO_COLOR is not set. */
struct canvas canvas_for_output(void);

void canvas_put(struct canvas *canvas, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* As canvas_put, and ends the line. */
void canvas_line(struct canvas *canvas, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Fills lines from column `indent` on with the words, and ends the last. */
void canvas_wrap(struct canvas *canvas, enum style style, size_t indent, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Puts at most `columns` of the text; ".." ends one that is cut. */
void canvas_put_text(struct canvas *canvas, enum style style, struct text text, size_t columns);
/* Puts spaces up to `column`. */
void canvas_pad(struct canvas *canvas, enum style style, size_t column);
void canvas_newline(struct canvas *canvas);

/* Puts the lines of `left` and `right` side by side, and empties both. `left` needs a width, and
 * the two must fit in the canvas. */
void canvas_join(struct canvas *canvas, struct canvas *left, struct canvas *right);

/* Writes the lines to standard output, and leaves the canvas empty, with no memory to free. */
void canvas_print(struct canvas *canvas);
