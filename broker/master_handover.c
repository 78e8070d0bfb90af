/* Saves and restores the master's state, module by module. */
#include "broker/master_handover.h"

#include "admin/admin.h"
#include "base/os/handover.h"
#include "broker/master_shutdown.h"
#include "broker/presence/presence.h"
#include "broker/workers/supervisor.h"
#include "shm/abi.h"
#include "shm/region.h"

#include <errno.h>
#include <unistd.h>

/* Returns true if the log is left open. */
static bool hand_over_history(struct master *master)
{
    struct history_status status;
    publisher_status(master->publisher, &status);
    master->published_before_upgrade += status.published;
    master->phase = PHASE_STOPPED;
    bool is_left_open = publisher_hand_over(master->publisher);
    master->publisher = NULL;
    return is_left_open;
}

static void encode(struct master *master, struct text presence, bool is_log_open,
                   struct buffer *out)
{
    const struct spawn_arguments *arguments = &master->spawn_arguments;
    binary_put_text(out, TEXT(BROKER_ABI));
    binary_put_u64(out, master->published_before_upgrade);
    binary_put_u8(out, is_log_open);
    binary_put_text(out, presence);
    handover_put_descriptor(out, worker_load_descriptor(arguments->worker_load));
    supervisor_save(master->supervisor, out);
    admin_save(master->admin, out);
}

int master_handover_save(struct master *master)
{
    struct buffer presence = {0};
    presence_save(master->presence, &presence);
    shutdown_stop_outgoing(master);
    bool is_log_open = hand_over_history(master);
    struct buffer state = {0};
    encode(master, buffer_text(&presence), is_log_open, &state);
    state.failed |= presence.failed;
    buffer_free(&presence);
    errno = ENOMEM;
    int fd = state.failed ? -1 : region_create("sse-broker-handover", state.length);
    void *memory = fd < 0 ? NULL : region_map(fd, state.length, true);
    if (memory)
        memcpy(memory, state.bytes, state.length);
    buffer_free(&state);
    return memory ? fd : -1;
}

static bool decode(struct master *master, struct binary_reader *in,
                   struct completion *upgrade_command)
{
    struct spawn_arguments *arguments = &master->spawn_arguments;
    if (!text_equals(binary_get_text(in), TEXT(BROKER_ABI)))
        return false;
    master->published_before_upgrade = binary_get_u64(in);
    publisher_note_upgrade(master->publisher, binary_get_u8(in));
    if (!presence_restore(master->presence, binary_get_text(in)))
        return false;
    arguments->worker_load = worker_load_adopt(handover_get_descriptor(in));
    return arguments->worker_load && supervisor_restore(master->supervisor, in) &&
           admin_restore(master->admin, in, upgrade_command) && binary_is_done(in);
}

bool master_handover_restore(struct master *master, struct completion *upgrade_command,
                             struct error *error)
{
    int fd = master->upgrade.inherited.state_fd;
    size_t size = region_size(fd);
    char *memory = region_map(fd, size, false);
    bool is_restored =
        memory && decode(master, &(struct binary_reader){.rest = {memory, size}}, upgrade_command);
    region_unmap(memory, size);
    close(fd);
    master->upgrade.inherited.state_fd = -1;
    return is_restored || error_set(error, ERROR_UNAVAILABLE,
                                    "cannot take over the previous master's workers and clients");
}
