/* The commands that list live streams. Each returns its job; or NULL, with the order's problem. */
#pragma once

#include "admin/jobs.h"
#include "admin/order.h"

struct job *listing_streams(struct admin *admin, struct order *order);
struct job *listing_stuck(struct admin *admin, struct order *order);
struct job *listing_leaked(struct admin *admin, struct order *order);
