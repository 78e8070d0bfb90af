/* Finds the token on the command line, in a file or in the environment. */
#include "admin/ssectl/client/credentials.h"

#include "base/crypto/jwt.h"
#include "base/os/file.h"

#include <stdlib.h>

bool credentials_append_header(struct buffer *out, const struct command_line *command_line,
                               struct error *error)
{
    const char *path = argument_value(command_line, "token-file");
    const char *given = argument_value(command_line, "token");
    struct buffer content = {0};
    const char *cause = path ? file_read(path, JWT_MAX_BYTES, &content) : NULL;
    struct text token = path ? text_trim(file_secret(buffer_text(&content)))
                             : text_from(given ? given : getenv("SSE_BROKER_TOKEN"));
    bool ok = !cause && text_is_printable(token);
    if (cause)
        error_set(error, ERROR_UNAUTHORIZED, "cannot read %s: %s", path, cause);
    else if (!ok)
        error_set(error, ERROR_UNAUTHORIZED, "the token is not one line of text");
    else if (token.length > 0)
        buffer_printf(out, "Authorization: Bearer %.*s", TEXT_FORMAT(token));
    buffer_free(&content);
    return ok;
}
