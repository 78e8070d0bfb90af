/* The id by which clients and operators name a stream: the worker's serial number, the slot's index
 * and its generation, in hexadecimal and joined by dots. The master never reuses a serial number.
 */
#pragma once

#include "base/model/stream_handle.h"
#include "base/util/text.h"

#define STREAM_ID_BYTES 40

void stream_id_format(uint64_t serial, struct stream_handle handle, char out[STREAM_ID_BYTES]);

/* Accepts only what stream_id_format writes. */
bool stream_id_parse(struct text id, uint64_t *serial, struct stream_handle *handle);
