/* What has arrived: counts, a histogram of latency, and which events have reached everyone. */
#pragma once

#include "bench/load/payload.h"

#define TALLY_STEP_BITS 6 /* 64 buckets for each doubling: a latency is right within 1.6% */
#define TALLY_BUCKETS (64 << TALLY_STEP_BITS)
#define TALLY_MAX_IN_FLIGHT 4096

struct tally {
    uint64_t read_us;      /* when the bytes now being parsed were read */
    uint64_t opened;       /* streams that have had their response's head */
    uint64_t heartbeating; /* streams that have had a heartbeat */
    bool streams_may_end;  /* otherwise an end fails the run */

    /* Since the last report. */
    uint64_t deliveries;
    uint64_t reads; /* that completed at least one delivery */
    uint64_t latencies[TALLY_BUCKETS];

    uint64_t audience;        /* streams that must receive each event; 0 if that is not tracked */
    uint64_t fully_delivered; /* events that `audience` streams have received */
    uint32_t arrivals[TALLY_MAX_IN_FLIGHT];
};

void tally_deliver(struct tally *tally, const struct payload *payload);

/* Starts counting the events that reach `audience` streams. They must all be on one topic. */
void tally_track_audience(struct tally *tally, uint64_t audience);

/* Prints JSON members, the histogram as [MICROSECONDS, COUNT] pairs, and starts a new period. */
void tally_report(struct tally *tally);
