/* ssectl close, revoke and reload. Each sends one request and prints one line. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/request.h"

static enum status print_closed(struct canvas *canvas, const json_t *reply)
{
    uint64_t count = reply_number(reply, "closed");
    canvas_line(canvas, STYLE_PLAIN, "closed %s stream%s", label_count(count).text, plural(count));
    return STATUS_DONE;
}

enum status run_close(const struct invocation *invocation)
{
    if (!invocation_value(invocation, "id") && !invocation_value(invocation, "topic") &&
        !invocation_value(invocation, "subject"))
        return invocation_refuse(invocation, "say what to close: an ID, --topic or --subject");
    return call_once(invocation, print_closed);
}

static enum status print_revoked(struct canvas *canvas, const json_t *reply)
{
    canvas_put(canvas, STYLE_PLAIN, "revoked; ");
    return print_closed(canvas, reply);
}

enum status run_revoke(const struct invocation *invocation)
{
    return call_once(invocation, print_revoked);
}

static enum status print_reloaded(struct canvas *canvas, const json_t *reply)
{
    (void)reply;
    canvas_line(canvas, STYLE_PLAIN, "reloaded");
    return STATUS_DONE;
}

enum status run_reload(const struct invocation *invocation)
{
    return call_once(invocation, print_reloaded);
}
