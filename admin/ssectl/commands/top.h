/* ssectl top. top_model.c keeps what the broker said, top_draw.c draws it, and top.c is the loop.
 */
#pragma once

#include "admin/ssectl/client/request.h"

#define TOP_RATE_SAMPLES 60
#define TOP_ID_BYTES 128

/* symbol, and the counter in the stats reply */
#define TOP_RATES(X)                 \
    X(OPENED, "streams.opened")      \
    X(ENDED, "streams.completed")    \
    X(PUBLISHED, "events.published") \
    X(DELIVERED, "events.delivered") \
    X(BYTES, "events.bytes")

enum top_rate {
#define X(symbol, path) RATE_##symbol,
    TOP_RATES(X)
#undef X
    RATE_COUNT
};

/* The requests of one round, in the order that they are sent. */
enum top_report {
    REPORT_STATS,
    REPORT_HEALTH,
    REPORT_LEAKED,
    REPORT_STUCK,
    REPORT_TOPICS,
    REPORT_COUNT
};

/* All zeros is a model that has heard nothing yet. */
struct top_model {
    json_t *reports[REPORT_COUNT];
    uint64_t rounds;
    uint64_t heard_wall_ms;
    bool topics_by_rate;

    double rates[RATE_COUNT][TOP_RATE_SAMPLES]; /* per second, the newest last */
    size_t rate_samples;                        /* how many, at the end of each row, are real */

    json_t *troubled; /* the leaked streams, then the stuck ones */
    size_t selected;  /* follows its stream from round to round */

    char doomed[TOP_ID_BYTES]; /* the stream that the user is asked about closing, or "" */
    char notice[600];          /* for the last line */
    char outage[600];          /* why the figures are stale, or "" */
};

void top_model_free(struct top_model *model);

/* Queue requests. A round has REPORT_COUNT replies, a close has one. */
void top_model_ask(const struct top_model *model, struct buffer *out);
void top_model_ask_close(const struct top_model *model, struct buffer *out);

/* Takes the reply to either. */
void top_model_take(struct top_model *model, struct text line);

/* Fills exactly `height` lines of the canvas; with 0, as many as it takes, with nothing selected.
 */
void top_draw(struct canvas *canvas, const struct top_model *model, size_t height);
