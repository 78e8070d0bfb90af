/* Puts descriptors into the state that a master hands to its successor across exec, and takes them
 * out again. The rest of that state is encoded with binary_codec.h.
 *
 * A module that has such state offers a pair of functions, MODULE_save and MODULE_restore. The
 * process executes the new program right after saving, so a save frees nothing. */
#pragma once

#include "base/util/binary_codec.h"

/* Keeps `fd` open across exec. A failure marks `out` as failed. */
void handover_put_descriptor(struct buffer *out, int fd);
/* Makes the descriptor close-on-exec again. On failure it marks `in` as failed, and returns -1. */
int handover_get_descriptor(struct binary_reader *in);

/* For a struct without pointers. If the sizes differ, handover_get_struct returns false and leaves
 * *out alone. */
void handover_put_struct(struct buffer *out, const void *value, size_t size);
bool handover_get_struct(struct binary_reader *in, void *out, size_t size);
