/* What the records of a durable stream hold. A record is a request's body as it came. The stream's
 * content type decides how records are joined, cut, and written as events. */
#pragma once

#include "base/model/durable/state.h"

enum durable_content {
    CONTENT_BINARY,
    CONTENT_TEXT,
    CONTENT_JSON,
};

enum durable_content durable_content_of(struct text content_type);
/* Compares without parameters, and without regard to case. */
bool durable_types_match(struct text a, struct text b);

/* Returns NULL if the body is one JSON value, or else what is wrong. */
const char *durable_json_error(struct text body);
/* The messages of a valid JSON body, separated by commas: the inside of an array, or else the whole
 * value. The result is empty for an empty array. */
struct text durable_json_messages(struct text body);

/* Appends a record that has the first `count` messages of a JSON record, or the first `count` bytes
 * of another. Returns false if the record has fewer. */
bool durable_append_prefix(struct buffer *out, enum durable_content content, struct text record,
                           uint64_t count);

/* Updates state->split for the stream's next record. */
void durable_note_split_characters(struct durable_state *state, struct text record);

/* A client decodes each event alone, so a split character goes whole into the event of the record
 * that completes it. The text of a record's event is `head` and then `body`. */
struct event_text {
    struct text head; /* from earlier records; it borrows from `split` */
    struct text body;
};

struct event_text durable_event_text(const struct split_characters *split, struct text record);

/* Appends padded base64 in the standard alphabet. */
void durable_append_base64(struct buffer *out, struct text bytes);

/* Appends a record as other protocols show it, which is always UTF-8: base64 for binary content,
 * and otherwise its event's text, with U+FFFD for each invalid byte. `settings` are the record's.
 */
void durable_append_as_text(struct buffer *out, struct text settings, struct text record);
