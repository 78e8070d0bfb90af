/* Carries the answer to a request on a durable stream from the publish rules to its caller. */
#pragma once

#include "base/os/completion.h"
#include "broker/rules/operation.h"

/* Gives the operation a place for its answer, and replaces the completion. The original one then
 * always gets a success, whose `id` is what durable_answer_encode writes. Returns false if out of
 * memory. */
bool durable_answer_wrap(struct operation *operation, struct completion *completion);
