/* Opens the readers, and closes them again so that an idle master holds no removed files open. */
#include "admin/history/readers.h"

#include "admin/context.h"
#include "base/os/loop.h"

#include <event2/event.h>
#include <stdlib.h>

#define REFRESH_MS 1000
#define MAX_WAIT_MS 3000

struct history_readers {
    struct admin *admin;
    struct log_reader *log;
    struct topic_reader *topics;
    struct event *refresh;
    bool was_used; /* since the last refresh */
};

static void close_readers(struct history_readers *readers)
{
    if (readers->log)
        log_reader_close(readers->log);
    if (readers->topics)
        topic_reader_close(readers->topics);
    readers->log = NULL;
    readers->topics = NULL;
}

static void on_refresh(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct history_readers *readers = context;
    const struct master_api *master = &readers->admin->master;
    uint64_t suspect = log_reader_take_suspect(readers->log);
    if (suspect)
        master->check_position(master->context, suspect);
    if (readers->was_used && loop_set_timer(readers->refresh, REFRESH_MS)) {
        log_reader_refresh(readers->log);
        topic_reader_refresh(readers->topics);
    } else {
        close_readers(readers);
    }
    readers->was_used = false;
}

static bool open_readers(struct history_readers *readers, const struct history_descriptors *fds)
{
    struct error error = {ERROR_UNAVAILABLE, "out of memory"};
    readers->log = log_reader_open(fds->log, fds->folder, &error);
    if (readers->log)
        readers->topics = topic_reader_open(fds->index, fds->folder, false, &error);
    if (readers->topics && loop_set_timer(readers->refresh, REFRESH_MS))
        return true;
    logging_debug("admin: cannot read the history: %s", error.message);
    close_readers(readers);
    return false;
}

bool history_readers_lend(struct sliced_job *job, struct selection *selection)
{
    static const struct error stopping = {ERROR_UNAVAILABLE,
                                          "the broker is stopping; try again shortly"};
    static const struct error cannot_open = {
        ERROR_UNAVAILABLE, "the broker lacks the memory or the descriptors to read its history"};
    struct history_readers *readers = job->admin->history_readers;
    const struct master_api *master = &job->admin->master;
    struct history_descriptors fds;
    if (!master->history_descriptors(master->context, &fds))
        job->error = &stopping;
    else if (!readers->log && !open_readers(readers, &fds))
        job->error = &cannot_open;
    readers->was_used = true;
    selection->log = readers->log;
    selection->topics = readers->topics;
    return !job->error;
}

bool history_readers_retry(struct sliced_job *job, uint64_t *waiting_since_ms)
{
    static const struct error unreadable = {
        ERROR_UNAVAILABLE, "the history cannot be read now; try again, and see ssectl health"};
    uint64_t now_ms = clock_monotonic_ms();
    if (*waiting_since_ms == 0)
        *waiting_since_ms = now_ms;
    if (now_ms - *waiting_since_ms > MAX_WAIT_MS)
        job->error = &unreadable;
    return job->error != NULL;
}

struct history_readers *history_readers_new(struct admin *admin)
{
    struct history_readers *readers = calloc(1, sizeof *readers);
    if (!readers)
        return NULL;
    readers->admin = admin;
    readers->refresh = evtimer_new(admin->base, on_refresh, readers);
    if (readers->refresh)
        return readers;
    free(readers);
    return NULL;
}

void history_readers_free(struct history_readers *readers)
{
    if (!readers)
        return;
    close_readers(readers);
    event_free(readers->refresh);
    free(readers);
}
