/* Follows the listeners' certificate and key files, so that a renewed certificate comes into use
 * without a reload. */
#pragma once

#include "base/config/config.h"

/* What one check remembers for the next. Start with all zeros. */
struct certificate_renewal {
    uint32_t seen;     /* a checksum of the files at the last check */
    uint32_t examined; /* that of the files that were last found to hold nothing new to use */
};

/* Reads the files, so it blocks on the disk. Returns a copy of `current` with the renewed pairs, or
 * NULL if there are none. Nothing else in the copy differs: no other file is read again. */
struct config *certificate_renewal_check(struct certificate_renewal *renewal,
                                         const struct config *current);
