/* What the parts of ssectl top share. top.c is the main loop, top_model.c stores the broker's
 * replies, and top_draw.c draws them. A round is one set of the requests in enum top_report. */
#pragma once

#include "admin/ssectl/client/request.h"

#define TOP_RATE_SAMPLES 60
#define TOP_ID_BYTES 128

/* The rates that are shown. The columns are the symbol and the counter's path in the stats
 * reply. */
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

/* A zeroed struct is a model that has received nothing yet. */
struct top_model {
    json_t *reports[REPORT_COUNT];
    uint64_t rounds;
    uint64_t updated_wall_ms;
    bool topics_by_rate;

    double rates[RATE_COUNT][TOP_RATE_SAMPLES]; /* per second, the newest last */
    size_t rate_samples; /* how many samples at the end of each row are filled in */

    json_t *stuck_or_leaked; /* the leaked streams, then the stuck ones */
    size_t selected;         /* an index in that list; it stays on the same stream between rounds */

    char close_id[TOP_ID_BYTES]; /* the stream whose closing awaits confirmation, or "" */
    char notice[600];            /* a message for the bottom line */
    char outage[600];            /* why the figures are stale, or "" */
};

void top_model_free(struct top_model *model);

/* These queue the requests for a round, which gets REPORT_COUNT replies, or the request to close
 * `close_id`, which gets one. */
void top_model_ask(const struct top_model *model, struct buffer *out);
void top_model_ask_close(const struct top_model *model, struct buffer *out);

/* Updates the model with one reply to either kind of request. */
void top_model_update(struct top_model *model, struct text line);

/* Fills exactly `height` lines of the canvas. If `height` is 0, it uses as many lines as it needs
 * and shows no selection. */
void top_draw(struct canvas *canvas, const struct top_model *model, size_t height);
