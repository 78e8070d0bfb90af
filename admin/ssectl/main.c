/* ssectl, the command-line client for sse-broker: parses the arguments and runs one command. */
#include "admin/ssectl/cli/command.h"
#include "admin/ssectl/output/format.h"

#include <stdio.h>
#include <stdlib.h>

static enum status dispatch(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (invocation_value(invocation, "version")) {
        printf("ssectl %s\n", SSE_BROKER_VERSION);
        return STATUS_DONE;
    }
    if (invocation_value(invocation, "help")) {
        help_print(command);
        return STATUS_DONE;
    }
    if (!command)
        return invocation_refuse(invocation, "name a command, such as top, stats or publish");
    if (command->needs_first && !invocation_value(invocation, command->parameters[0]->name))
        return invocation_refuse(invocation, "%s is missing; usage: ssectl %s %s",
                                 command->parameters[0]->placeholder, command->name,
                                 command->operands);
    return command->run(invocation);
}

int main(int argc, char **argv)
{
    display_start();
    struct invocation invocation;
    enum status status =
        invocation_parse(&invocation, argc, argv) ? dispatch(&invocation) : STATUS_USAGE;
    free(invocation.arguments);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_DONE) {
        complain("cannot write to standard output");
        status = STATUS_REFUSED;
    }
    return (int)status;
}
