/* ssectl, the command-line client for sse-broker: parses the arguments and runs one command. */
#include "admin/ssectl/cli/cli.h"
#include "admin/ssectl/client/remote.h"
#include "admin/ssectl/output/format.h"

#include <stdio.h>
#include <stdlib.h>

static enum status dispatch(const struct command_line *command_line)
{
    const struct command *command = command_line->command;
    if (argument_value(command_line, "version")) {
        printf("ssectl %s\n", SSE_BROKER_VERSION);
        return STATUS_DONE;
    }
    if (argument_value(command_line, "help")) {
        help_print(command);
        return STATUS_DONE;
    }
    if (!command)
        return usage_error(command_line, "name a command, such as top, stats or publish");
    if (command->first_is_required && !argument_value(command_line, command->parameters[0]->name))
        return usage_error(command_line, "%s is missing; usage: ssectl %s %s",
                           command->parameters[0]->placeholder, command->name, command->operands);
    const char *url = argument_value(command_line, "url");
    /* tail also takes the URL of a subscription, and checks it itself. */
    if (url && strcmp(command->name, "tail") != 0) {
        if (argument_value(command_line, "socket"))
            return usage_error(command_line, "give --socket or --url, not both");
        if (!remote_url_is_valid(url))
            return usage_error(command_line, "--url must be like https://HOST or "
                                             "http://HOST:PORT, with no user name or query");
    }
    return command->run(command_line);
}

int main(int argc, char **argv)
{
    format_init();
    struct command_line command_line;
    enum status status =
        parse_arguments(&command_line, argc, argv) ? dispatch(&command_line) : STATUS_USAGE;
    free(command_line.arguments);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_DONE) {
        print_error("cannot write to standard output");
        status = STATUS_REFUSED;
    }
    return (int)status;
}
