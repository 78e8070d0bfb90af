/* A room is a topic whose presence some of this worker's streams watch. It gets snapshots and
 * changes from the master, and gives each watcher a snapshot and then the changes after it.
 *
 * The changes are stored once, and a watcher is a position in them. A watcher that falls too far
 * behind gets a new snapshot. So do all watchers, once a second, while there are so many changes
 * that sending each to every watcher would cost too much. */
#pragma once

#include "base/util/list.h"
#include "shm/ipc/channel.h"
#include "worker/history/encoder.h"

struct rooms;

/* One stream's place in one room. The caller provides the memory, and room.c uses the fields. */
struct room_watcher {
    struct room *room;
    struct list in_room, waiting;
    uint64_t position;
    uint32_t stream;
    enum {
        WATCHER_AWAITS_SNAPSHOT,
        WATCHER_SNAPSHOT_READY,
        WATCHER_FOLLOWING,
    } state;
};

typedef void rooms_wake(void *context, uint32_t stream);

/* `wake` is called when a stream has something to read. Returns NULL on failure. */
struct rooms *rooms_new(struct event_base *base, rooms_wake *wake, void *context);
/* Every watcher must have left. Does nothing for NULL. */
void rooms_free(struct rooms *rooms);

/* Returns false if memory runs out. */
bool watcher_enter(struct rooms *rooms, struct room_watcher *watcher, struct text topic,
                   uint32_t stream);
void watcher_leave(struct rooms *rooms, struct room_watcher *watcher);

struct watcher_limits {
    size_t stop;           /* start no event once the output is this long */
    size_t snapshot_bytes; /* leave out the members of a snapshot that exceed this */
};

/* Has the encoder append whole events. Returns true if more are waiting. */
bool watcher_read(struct rooms *rooms, struct room_watcher *watcher, const struct encoder *encoder,
                  struct watcher_limits limits, struct buffer *out);

/* These take the fields of a message, and return false if it is malformed. */
bool rooms_handle_change(struct rooms *rooms, struct text fields);
bool rooms_handle_snapshot(struct rooms *rooms, struct text fields);

/* Asks for every room again, because the master has lost its state. */
void rooms_watch_again(struct rooms *rooms);
/* Sends one WATCH or UNWATCH. Returns false if none is due. */
bool rooms_send_request(struct rooms *rooms, struct channel *channel);
