/* The master's table of revocations, and their form in the state file. */
#pragma once

#include "base/model/revocations.h"
#include "shm/log/record.h"

/* The master's table has room beyond REVOCATIONS_MAX, because it cannot refuse what another node
 * has accepted, or a further revocation of a subject that it holds. */
#define REVOCATIONS_CAPACITY ((size_t)2 * REVOCATIONS_MAX)

/* The result borrows the subject. */
struct record revocation_to_record(const struct revocation *revocation);
struct revocation revocation_from_record(const struct record *record);
