/* The KEY=VALUE words that follow a command. Each command uses those that concern it. */
#pragma once

#include "base/os/address.h"

/* name, default, largest, meaning */
#define NUMBER_OPTIONS(X)                                                                     \
    X(tls, 0, 1, "speak TLS 1.3")                                                             \
    X(resume, 0, 1, "resume a TLS session, once there is one, to open streams sooner")        \
    X(http2, 0, 1000, "streams on each HTTP/2 connection; 0 for HTTP/1.1")                    \
    X(streams, 1, 10000000, "streams to open")                                                \
    X(opening, 64, 100000, "connections that may be opening at once")                         \
    X(reading, 1, 1, "0: read the response's head and nothing more")                          \
    X(first_topic, 0, 1000000, "the first topic's number")                                    \
    X(topics, 1, 10000000, "topics to take in turn")                                          \
    X(nested, 0, 1, "1: publish to tN/x in place of tN, on the admin socket")                 \
    X(hub, 0, 3, "use Mercure over HTTP/1.1, with 1: topics, 2: templates, 3: URL patterns")  \
    X(bytes, 128, 65536, "an event's size")                                                   \
    X(publishers, 1, 10000, "connections to publish on")                                      \
    X(split, 0, 1, "stream each connection's events in one POST with split=sse")              \
    X(in_turn, 0, 1, "give each event to the next connection, not to the first with room")    \
    X(window, 1, 4096, "events in flight on each")                                            \
    X(audience, 0, 10000000, "an event stays in flight until this many streams here have it") \
    X(events, UINT64_MAX, UINT64_MAX, "stop publishing after this many")                      \
    X(milliseconds, 0, 3600000, "stop publishing after this long; 0 for no limit")            \
    X(rate, 0, 1000000, "events a second; 0 for as fast as the window allows")                \
    X(deliveries, 0, UINT64_MAX, "deliveries to wait for, counted from the last report")      \
    X(heartbeats, 0, UINT64_MAX, "streams that must have had a heartbeat")

/* The highest first_topic, plus the most topics. */
#define OPTIONS_MAX_TOPIC 11000000

struct options {
#define X(name, initial, largest, meaning) uint64_t name;
    NUMBER_OPTIONS(X)
#undef X
    struct address address; /* `address`: loopback; unix:PATH is an admin socket */
    char cursor[128];       /* `cursor`: the Last-Event-ID; empty for none */
    char token[256];        /* `token`: for publishing to the hub */
};

/* Fails the run on a word that it does not understand. */
void options_parse(struct text words, struct options *out);

void options_print_help(void);
