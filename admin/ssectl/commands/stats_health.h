/* Draws the parts of the stats reply that both ssectl stats and ssectl top show. */
#pragma once

#include "admin/ssectl/output/reply.h"

/* Draws a count, its name and some spacing. `style` is used only if the count is not zero. */
void stats_put_count(struct canvas *canvas, enum style style, uint64_t count, const char *name);

/* Each draws a labelled line or paragraph. stats_put_redis draws nothing if Redis is not used. */
void stats_put_counts(struct canvas *canvas, const char *label, json_t *counts);
void stats_put_history(struct canvas *canvas, const json_t *stats);
void stats_put_redis(struct canvas *canvas, const json_t *stats);

/* Draws a table of at most `most` workers, the stalled ones first. */
void stats_put_workers(struct canvas *canvas, const json_t *stats, size_t most);
