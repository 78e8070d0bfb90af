/* A connection that cannot be restored for lack of memory is closed. The others are not affected,
 * because each is decoded before anything is allocated for it. */
#include "admin/socket/handover.h"

#include "admin/commands/watch_poll.h"
#include "admin/context.h"
#include "admin/socket/connection_internal.h"
#include "base/os/handover.h"

#include <event2/event.h>
#include <unistd.h>

enum saved_flag {
    SAVED_TRUNCATED = 1,
    SAVED_INPUT_ENDED = 2,
    SAVED_OUTPUT_BROKEN = 4,
    SAVED_AWAITS_UPGRADE = 8,
};

static bool awaits_upgrade(const struct admin_connection *connection)
{
    return connection->last_command_was_upgrade && connection->replies.count > 0;
}

bool admin_connections_are_idle(const struct admin_connections *connections,
                                bool including_publishes)
{
    if (!connections)
        return true;
    list_for_each (node, &connections->all) {
        const struct admin_connection *connection =
            container_of(node, struct admin_connection, node);
        if (connection->replies.count > 0 && !awaits_upgrade(connection) &&
            (including_publishes || connection->is_exclusive))
            return false;
    }
    return true;
}

static void save_connection(struct admin_connection *connection, struct buffer *out)
{
    const struct line_reader *input = &connection->input;
    struct output_buffer *output = &connection->output;
    output_buffer_flush(output, connection->fd);
    handover_put_descriptor(out, connection->fd);
    binary_put_u8(out, (input->is_truncated ? SAVED_TRUNCATED : 0) |
                           (input->has_ended ? SAVED_INPUT_ENDED : 0) |
                           (output->is_broken ? SAVED_OUTPUT_BROKEN : 0) |
                           (awaits_upgrade(connection) ? SAVED_AWAITS_UPGRADE : 0));
    binary_put_u8(out, connection->discard_cause);
    binary_put_text(out, text_skip(buffer_text(&input->bytes), input->start));
    binary_put_text(out, text_skip(buffer_text(&output->lines), output->sent));
    binary_put_text(out, reply_queue_first_ref(&connection->replies));

    struct buffer watcher = {0};
    if (connection->watcher)
        watcher_save(connection->watcher, &watcher);
    binary_put_text(out, buffer_text(&watcher));
    out->failed |= watcher.failed;
    buffer_free(&watcher);
}

void admin_connections_save(struct admin_connections *connections, struct buffer *out)
{
    binary_put_u32(out, connections ? (uint32_t)connections->count : 0);
    if (!connections)
        return;
    list_for_each (node, &connections->all)
        save_connection(container_of(node, struct admin_connection, node), out);
}

static void restore_connection(struct admin_connections *connections, struct binary_reader *in,
                               struct completion *upgrade_command)
{
    int fd = handover_get_descriptor(in);
    uint8_t flags = binary_get_u8(in), discard_cause = binary_get_u8(in);
    struct text input = binary_get_text(in), output = binary_get_text(in);
    struct text ref = binary_get_text(in), watcher = binary_get_text(in);
    if (in->failed)
        return;
    if (!connections) {
        close(fd);
        return;
    }
    struct admin_connection *connection = admin_connections_add(connections, fd);
    if (!connection)
        return;
    buffer_append_text(&connection->input.bytes, input);
    buffer_append_text(&connection->output.lines, output);
    connection->input.is_truncated = flags & SAVED_TRUNCATED;
    connection->input.has_ended = flags & SAVED_INPUT_ENDED;
    connection->output.is_broken = flags & SAVED_OUTPUT_BROKEN;
    connection->discard_cause = discard_cause;
    if (watcher.length > 0)
        connection->watcher = watcher_restore(connections->admin->watch, watcher,
                                              &connection->output, connection->wake);
    /* Reading must wait until the lines that were saved have been handled. */
    if (connection->input.bytes.failed || (watcher.length > 0 && !connection->watcher) ||
        event_del(connection->readable) != 0) {
        admin_connection_free(connection);
        return;
    }
    struct reply *reply = flags & SAVED_AWAITS_UPGRADE
                              ? admin_connection_begin_reply(connection, ref, TEXT_ABSENT)
                              : NULL;
    if (reply) {
        connection->is_exclusive = connection->last_command_was_upgrade = true;
        *upgrade_command = reply_completion(reply, REPLY_UPGRADED);
    }
    event_active(connection->wake, 0, 0);
}

void admin_connections_restore(struct admin_connections *connections, struct binary_reader *in,
                               struct completion *upgrade_command)
{
    for (uint32_t count = binary_get_u32(in); count > 0 && !in->failed; count--)
        restore_connection(connections, in, upgrade_command);
}
