/* Measures a table's columns, fits them to a width, and draws its rows. */
#include "admin/ssectl/output/table.h"

#include "admin/ssectl/output/reply.h"

#include <stdlib.h>

#define GAP 2
/* To fit a table, shrinkable columns are cut to the first width before any column is dropped, and
 * down to the second width once no more can be dropped. */
#define PREFERRED_SHRUNK_WIDTH 28
#define MIN_SHRUNK_WIDTH 12
/* A longer cell overflows its column, so that one long topic does not widen every line. */
#define MAX_ALIGNED_WIDTH 60

void table_format(struct buffer *out, enum cell_format format, const json_t *value)
{
    uint64_t number = (uint64_t)json_integer_value(value);
    if (format == CELL_JSON && !json_is_null(value)) {
        char *json = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        buffer_append_text(out, text_from(json));
        free(json);
    } else if (format == CELL_PREFIX && json_string_length(value) == 0) {
        buffer_append_text(out, TEXT("(no prefix)"));
    } else if (json_is_string(value)) {
        buffer_append(out, json_string_value(value), json_string_length(value));
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_append(out, ", ", i > 0 ? 2 : 0);
            buffer_append_text(out, text_from(json_string_value(json_array_get(value, i))));
        }
    } else if (json_is_boolean(value)) {
        buffer_append_text(out, json_is_true(value) ? TEXT("yes") : TEXT("no"));
    } else if (format == CELL_RATE && json_is_number(value)) {
        buffer_append_text(out, text_from(format_rate(json_number_value(value)).text));
    } else if (!json_is_integer(value)) {
        buffer_append_text(out, TEXT("-"));
    } else if (format == CELL_TEXT) {
        buffer_append_decimal(out, number);
    } else {
        struct short_text label = format == CELL_BYTES      ? format_bytes(number)
                                  : format == CELL_DURATION ? format_duration(number)
                                  : format == CELL_TIME     ? format_date_time(number)
                                                            : format_count(number);
        buffer_append_text(out, text_from(label.text));
    }
}

static struct text cell_text(struct buffer *cell, const struct column *column, const json_t *row)
{
    buffer_clear(cell);
    table_format(cell, column->format, json_object_get(row, column->field));
    return buffer_text(cell);
}

void table_measure(struct table *table, const json_t *rows)
{
    struct buffer cell = {0};
    for (size_t i = 0; table->columns[i].title; i++) {
        const struct column *column = &table->columns[i];
        size_t width = max_u64(table->widths[i], strlen(column->title));
        for (size_t row = 0; row < json_array_size(rows); row++)
            width =
                max_u64(width, format_width(cell_text(&cell, column, json_array_get(rows, row))));
        table->widths[i] = min_u64(width, MAX_ALIGNED_WIDTH);
    }
    buffer_free(&cell);
}

static size_t total_width(const struct table *table, bool shrunk)
{
    size_t total = 0;
    for (size_t i = 0; table->columns[i].title; i++) {
        size_t width = table->widths[i];
        if (shrunk && table->columns[i].shrinkable)
            width = min_u64(width, PREFERRED_SHRUNK_WIDTH);
        total += width ? width + (total ? GAP : 0) : 0;
    }
    return total;
}

static bool drop_a_column(struct table *table)
{
    size_t *dropped = NULL;
    unsigned highest = 0;
    for (size_t i = 0; table->columns[i].title; i++) {
        if (table->widths[i] && table->columns[i].drop_priority > highest) {
            highest = table->columns[i].drop_priority;
            dropped = &table->widths[i];
        }
    }
    if (dropped)
        *dropped = 0;
    return dropped != NULL;
}

static bool narrow_a_column(struct table *table)
{
    size_t *widest = NULL;
    for (size_t i = 0; table->columns[i].title; i++)
        if (table->columns[i].shrinkable &&
            table->widths[i] > (widest ? *widest : MIN_SHRUNK_WIDTH))
            widest = &table->widths[i];
    if (widest)
        --*widest;
    return widest != NULL;
}

void table_fit(struct table *table, size_t width)
{
    while (total_width(table, true) > width && drop_a_column(table))
        continue;
    while (total_width(table, false) > width && narrow_a_column(table))
        continue;
}

/* Draws one row, or the titles if `row` is NULL. */
static void put_cells(const struct table *table, struct canvas *canvas, const json_t *row,
                      enum style style)
{
    struct buffer cell = {0};
    enum style blank = style == STYLE_SELECTED ? style : STYLE_PLAIN;
    size_t start = canvas->column;
    for (size_t i = 0; table->columns[i].title; i++) {
        const struct column *column = &table->columns[i];
        size_t width = table->widths[i];
        if (width == 0)
            continue;
        struct text text = row ? cell_text(&cell, column, row) : text_from(column->title);
        bool is_number = column->format >= CELL_COUNT;
        canvas_pad(canvas, blank, start + (is_number ? width - min_u64(text.length, width) : 0));
        canvas_put_text(canvas,
                        style == STYLE_PLAIN && column->format == CELL_VERDICT
                            ? reply_verdict_style(row)
                            : style,
                        text, canvas->width ? width : SIZE_MAX);
        start = max_u64(start + width, canvas->column) + GAP;
    }
    if (style == STYLE_SELECTED)
        canvas_pad(canvas, style, canvas->width);
    canvas_newline(canvas);
    buffer_free(&cell);
}

void table_put_titles(const struct table *table, struct canvas *canvas)
{
    put_cells(table, canvas, NULL, STYLE_DIM);
}

void table_put_row(const struct table *table, struct canvas *canvas, const json_t *row,
                   enum style style)
{
    put_cells(table, canvas, row, style);
}
