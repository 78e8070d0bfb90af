/* ssectl backup. The broker has another working directory, so the path is made absolute here. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"
#include "base/config/default_paths.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_MS ((uint64_t)24 * 60 * 60 * 1000)

static enum status print_written(struct canvas *canvas, const json_t *reply)
{
    canvas_line(canvas, STYLE_PLAIN, "backed up %s",
                format_bytes(reply_number(reply, "bytes")).text);
    return STATUS_DONE;
}

enum status run_backup(const struct command_line *command_line)
{
    const char *dir = argument_value(command_line, "dir");
    char here[PATH_MAX] = "/", absolute[PATH_MAX];
    if (!dir[0] || (dir[0] != '/' && !getcwd(here, sizeof here)) ||
        !path_resolve(here, dir, absolute))
        return usage_error(command_line, "DIR must be the path of a new or empty folder");

    struct admin_socket admin;
    enum status status;
    if (admin_socket_open(&admin, command_line)) {
        admin.timeout_ms = argument_number(command_line, "timeout", DEFAULT_TIMEOUT_MS);
        request_begin(&admin.output, "backup");
        request_add_text(&admin.output, "dir", text_from(absolute));
        request_end(&admin.output);
        status = request_print_reply(&admin, command_line, print_written);
    } else {
        status = admin_socket_print_error(&admin);
    }
    admin_socket_close(&admin);
    if (status == STATUS_DONE && access(absolute, F_OK) < 0 && errno == ENOENT)
        print_error("warning: %s does not exist here, so only the broker can see the backup. Under "
                    "systemd, the broker has its own /tmp and /var/tmp, which are emptied when it "
                    "stops",
                    absolute);
    return status;
}
