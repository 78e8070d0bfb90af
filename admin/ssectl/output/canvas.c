/* Appends styled text to a canvas, tracking the column so that lines can be cut and wrapped. */
#include "admin/ssectl/output/canvas.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_PIECE_BYTES 4096
#define DEFAULT_WRAP 80

#define FORMAT_PIECE(piece, format)                           \
    char piece[MAX_PIECE_BYTES];                              \
    va_list arguments;                                        \
    va_start(arguments, format);                              \
    (void)vsnprintf(piece, sizeof(piece), format, arguments); \
    va_end(arguments)

static const char *const sequences[] = {
    [STYLE_DIM] = "\033[2m",        [STYLE_BOLD] = "\033[1m",   [STYLE_GOOD] = "\033[1;32m",
    [STYLE_WARNING] = "\033[1;33m", [STYLE_BAD] = "\033[1;31m", [STYLE_ACCENT] = "\033[36m",
    [STYLE_SELECTED] = "\033[7m",
};

struct canvas canvas_for_output(void)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return (struct canvas){.colour = isatty(STDOUT_FILENO) && !(no_colour && no_colour[0]) &&
                                     terminal && strcmp(terminal, "dumb") != 0};
}

void canvas_put_text(struct canvas *canvas, enum style style, struct text text, size_t columns)
{
    if (canvas->width)
        columns = min_u64(columns, canvas->width - canvas->column);
    if (columns == 0 || text.length == 0)
        return;
    bool styled = canvas->colour && style != STYLE_PLAIN;
    size_t dots = format_width(text) > columns ? min_u64(columns, 2) : 0;
    if (styled)
        buffer_append_text(&canvas->bytes, text_from(sequences[style]));
    canvas->column += format_escaped(&canvas->bytes, text, columns - dots) + dots;
    buffer_append(&canvas->bytes, "..", dots);
    if (styled)
        buffer_append_text(&canvas->bytes, TEXT("\033[m"));
}

void canvas_put(struct canvas *canvas, enum style style, const char *format, ...)
{
    FORMAT_PIECE(piece, format);
    canvas_put_text(canvas, style, text_from(piece), SIZE_MAX);
}

void canvas_line(struct canvas *canvas, enum style style, const char *format, ...)
{
    FORMAT_PIECE(piece, format);
    canvas_put_text(canvas, style, text_from(piece), SIZE_MAX);
    canvas_newline(canvas);
}

void canvas_wrap(struct canvas *canvas, enum style style, size_t indent, const char *format, ...)
{
    FORMAT_PIECE(piece, format);
    size_t edge = canvas->width ? canvas->width : DEFAULT_WRAP;
    struct text rest = text_from(piece), word;
    while (text_split(&rest, ' ', &word)) {
        if (word.length == 0)
            continue;
        if (canvas->column > indent && canvas->column + 1 + format_width(word) > edge)
            canvas_newline(canvas);
        canvas_pad(canvas, STYLE_PLAIN, canvas->column > indent ? canvas->column + 1 : indent);
        canvas_put_text(canvas, style, word, SIZE_MAX);
    }
    canvas_newline(canvas);
}

void canvas_pad(struct canvas *canvas, enum style style, size_t column)
{
    if (canvas->width)
        column = min_u64(column, canvas->width);
    if (column > canvas->column)
        canvas_put(canvas, style, "%*s", (int)(column - canvas->column), "");
}

void canvas_newline(struct canvas *canvas)
{
    struct buffer *bytes = &canvas->bytes;
    while (bytes->length > 0 && bytes->bytes[bytes->length - 1] == ' ')
        bytes->length--;
    buffer_append(bytes, "\n", 1);
    canvas->column = 0;
    canvas->row++;
}

/* Returns the columns that a finished line occupies, not counting the canvas's own escape
 * sequences, which all end in "m". */
static size_t line_width(struct text line)
{
    struct text part, sequence;
    size_t width = text_split(&line, '\033', &part) ? format_width(part) : 0;
    while (text_split(&line, '\033', &part))
        if (text_split(&part, 'm', &sequence))
            width += format_width(part);
    return width;
}

void canvas_join(struct canvas *canvas, struct canvas *left, struct canvas *right)
{
    struct text left_rest = buffer_text(&left->bytes), right_rest = buffer_text(&right->bytes);
    for (size_t row = 0; row < max_u64(left->row, right->row); row++) {
        struct text line;
        if (text_split(&left_rest, '\n', &line)) {
            buffer_append_text(&canvas->bytes, line);
            canvas->column = line_width(line);
        }
        canvas_pad(canvas, STYLE_PLAIN, left->width);
        if (text_split(&right_rest, '\n', &line))
            buffer_append_text(&canvas->bytes, line);
        canvas_newline(canvas);
    }
    buffer_free(&left->bytes);
    buffer_free(&right->bytes);
}

void canvas_print(struct canvas *canvas)
{
    if (canvas->bytes.failed)
        print_error("out of memory; the output is cut short");
    struct text text = buffer_text(&canvas->bytes);
    (void)fwrite(text.bytes, 1, text.length, stdout);
    buffer_free(&canvas->bytes);
    canvas->column = canvas->row = 0;
}
