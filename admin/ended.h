/* The `ended` command. */
#pragma once

#include "admin/jobs.h"
#include "admin/order.h"

/* NULL, with the order's problem, on failure. */
struct job *ended_list(struct admin *admin, struct order *order);
