/* A record whose time is a whole second covers all of that second, as release 1.0.0 meant it. */
#include "broker/publish/revocation_record.h"

#include "base/util/clock.h"

struct record revocation_to_record(const struct revocation *revocation)
{
    uint64_t time_us = revocation->issued_by_us;
    if (time_us % 1000000 == REVOCATION_WHOLE_SECOND_US)
        time_us -= REVOCATION_WHOLE_SECOND_US;
    else if (time_us % 1000000 == 0)
        time_us++;
    return (struct record){
        .kind = RECORD_REVOCATION,
        .topics = revocation->subject,
        .time_us = time_us,
        .duration_ms = clock_since(revocation->until_ms, time_us / 1000),
    };
}

struct revocation revocation_from_record(const struct record *record)
{
    bool is_whole_second = record->time_us % 1000000 == 0;
    return (struct revocation){
        .subject = record->topics,
        .issued_by_us = record->time_us + (is_whole_second ? REVOCATION_WHOLE_SECOND_US : 0),
        .until_ms = record->time_us / 1000 + record->duration_ms,
    };
}
