/* The parts of the stats reply that both ssectl stats and ssectl top draw. */
#pragma once

#include "admin/ssectl/client/reply.h"

/* Puts a count and its name, in `style` unless the count is zero, and then a gap. */
void summary_put_count(struct canvas *canvas, enum style style, uint64_t count, const char *name);

/* Each puts a labelled line or paragraph. */
void summary_put_counts(struct canvas *canvas, const char *label, json_t *counts);
void summary_put_history(struct canvas *canvas, const json_t *stats);
void summary_put_redis(struct canvas *canvas, const json_t *stats); /* nothing without Redis */

/* A table of at most `most` workers, the stalled ones first. */
void summary_put_workers(struct canvas *canvas, const json_t *stats, size_t most);
