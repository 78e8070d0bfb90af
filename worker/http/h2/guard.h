/* Checks each frame of an HTTP/2 connection before nghttp2 gets it. The guard stops floods, and
 * refuses the invalid frames that nghttp2 would skip in silence. Only the other h2_ files use this
 * header. */
#pragma once

#include "base/util/text.h"

#include <nghttp2/nghttp2.h>

struct h2_session;

/* A frame's header, and the payload of a PRIORITY frame. */
#define H2_GUARD_PREFIX_BYTES 14

struct h2_guard {
    uint64_t refilled_ms; /* when `budget` was last refilled */
    int64_t budget;       /* how many control frames the client may still send */

    /* HTTP/2 stream ids. */
    int32_t last_opened;
    int32_t last_opened_earlier;     /* the same, before the bytes that are being received */
    int32_t skip_after, skip_before; /* the client last left out the ids between these two */
    int32_t highest_reset;           /* by the broker */

    uint32_t payload_left; /* bytes until the next frame begins */
    uint8_t prefix_length;
    uint8_t prefix[H2_GUARD_PREFIX_BYTES];
};

void h2_guard_start(struct h2_session *session);

/* Passes the input to nghttp2, up to the first frame that ends the connection. */
void h2_guard_receive(struct h2_session *session, struct text bytes);

/* The session reports each stream that opens, each that it resets, and each frame that it sends. */
void h2_guard_note_opened(struct h2_session *session, int32_t id);
void h2_guard_note_reset(struct h2_session *session, int32_t id);
void h2_guard_frame_sent(struct h2_session *session, const nghttp2_frame *frame);

/* Logs the cause, queues GOAWAY with this error code, and sets the session's `close_reason`. Does
 * nothing if that is already set. */
void h2_guard_cut(struct h2_session *session, uint32_t code, const char *cause);
