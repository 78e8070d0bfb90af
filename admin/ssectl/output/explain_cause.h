/* A stream's trouble, in words. */
#pragma once

#include "admin/ssectl/client/reply.h"
#include "base/model/stream_state.h"

/* CAUSE_NONE if the stream has no cause, or one that this version does not know. */
enum stream_cause explain_cause_of(const json_t *stream);

/* Two paragraphs: what the cause means, and what to do. */
void explain_cause(struct canvas *canvas, enum stream_cause cause);
/* A paragraph: the stream's last changes of state. */
void explain_state_history(struct canvas *canvas, const json_t *stream);
/* A line for each thing that is known about the stream, then the paragraphs above. */
void explain_stream(struct canvas *canvas, const json_t *stream);

/* Starts a line with a label; its text goes at EXPLAIN_INDENT. */
#define EXPLAIN_INDENT 10
void explain_label(struct canvas *canvas, const char *label);
