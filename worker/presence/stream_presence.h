/* A worker's part in presence. It reports to the master which subjects have streams on which
 * presence topics, and gives the streams that watch those topics their events. Streams are named by
 * their slots in the stream table. broker/presence/presence.h describes the whole. */
#pragma once

#include "worker/context.h"
#include "worker/history/subscribe_options.h"
#include "worker/presence/room.h"

/* `wake` is called, with the worker, when a stream has presence events to send. */
bool stream_presence_start(struct worker *worker, rooms_wake *wake);
/* Every stream must have been closed. */
void stream_presence_stop(struct worker *worker);

/* False if presence.topics now covers other topics of the stream than when it was opened.
 * `selectors` are the stream's, joined by LF. */
bool stream_presence_is_current(const struct worker *worker, uint32_t stream,
                                struct text selectors);

/* True if the options name a presence topic. Only such a stream may be passed to the next three
 * functions. */
bool stream_presence_applies(const struct config *config, const struct subscribe_options *options);

/* `info` is JSON, or empty. Returns false if memory runs out, and the stream is then not open. */
bool stream_presence_open(struct worker *worker, uint32_t stream, struct text subject,
                          struct text info, const struct subscribe_options *options);
void stream_presence_close(struct worker *worker, uint32_t stream);

/* Appends whole events, until it has appended `bytes`. Returns true if more are waiting. */
bool stream_presence_read(struct worker *worker, uint32_t stream, size_t bytes, struct buffer *out);

/* Takes the body of MESSAGE_PRESENCE, and returns false if it is malformed. */
bool stream_presence_handle_message(struct worker *worker, struct text body);
/* Sends what has changed to the master. Call it at the end of each turn of the loop. */
void stream_presence_flush(struct worker *worker);
