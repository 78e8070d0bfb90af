/* The encoders for `format=`, whose streams the SDKs of AI providers and frameworks can read.
 *
 * These SDKs do not reconnect, and take any clean end for a complete answer. So a gap, a deletion
 * and every end but `finished` are sent as the error chunk that makes the SDK report an error. */
#pragma once

#include "worker/history/encoder.h"

/* In the order of AI_FORMAT_NAMES. */
enum ai_format {
    AI_FORMAT_AI_SDK,
    AI_FORMAT_OPENAI,
    AI_FORMAT_ANTHROPIC,
};

#define AI_FORMAT_NAMES "ai-sdk|openai|anthropic"

/* The result is static. */
const struct encoder *ai_format_encoder(enum ai_format format);
