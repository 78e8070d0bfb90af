/* Writes a Mercure stream, which has updates and comments, and no control events. */
#pragma once

#include "worker/history/encoder.h"

extern const struct encoder mercure_encoder;
