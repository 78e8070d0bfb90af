/* Describes a stream in words: its details, why it is stuck or leaked, and what to do about it. */
#pragma once

#include "admin/ssectl/output/reply.h"
#include "admin/ssectl/output/table.h"
#include "base/model/stream_state.h"

/* Returns CAUSE_NONE if the stream has no cause, or one that this version does not know. */
enum stream_cause explain_cause_of(const json_t *stream);

/* Draws two paragraphs: what the cause means, and what to do. */
void explain_cause(struct canvas *canvas, enum stream_cause cause);
/* Draws a paragraph with the stream's latest changes of state. */
void explain_state_history(struct canvas *canvas, const json_t *stream);
/* Draws a line for each of the facts, whose fields are paths in the object. */
void explain_facts(struct canvas *canvas, const struct column *facts, const json_t *object);
/* Draws a line for each of the stream's fields, followed by the paragraphs above. */
void explain_stream(struct canvas *canvas, const json_t *stream);

/* Starts a line with a label, and pads it to the column EXPLAIN_INDENT. */
#define EXPLAIN_INDENT 10
void explain_label(struct canvas *canvas, const char *label);
