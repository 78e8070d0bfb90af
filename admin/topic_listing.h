/* The `topics` command: the topics that have retained events, or that a live stream names. */
#pragma once

#include "admin/jobs.h"
#include "admin/order.h"

/* NULL, with the order's problem, on failure. */
struct job *topic_listing_begin(struct admin *admin, struct order *order);
