/* What must hold for all claims, wherever they came from. */
#pragma once

#include "base/crypto/claims.h"
#include "base/model/topic.h"
#include "tests/fuzz/fuzz.h"

static inline void check_claims(const struct claims *claims, struct text token)
{
    require(text_equals(claims->token, token));
    require(claims->subject.length <= SUBJECT_MAX_BYTES && text_is_utf8(claims->subject));
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++)
        for (size_t i = 0; i < claims->grants[kind].count; i++)
            require(!selector_error(claims->grants[kind].items[i]));
}
