/* The program is always executed through a descriptor, so the file that was checked is the file
 * that runs, even if its path is replaced in between. */
#include "broker/upgrade/program.h"

#include "base/config/default_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PROGRAM_VARIABLE "SSE_BROKER_UPGRADE_PROGRAM"
/* Descriptor numbers, each followed by its enum socket_origin, as in "3b4u". */
#define SOCKETS_VARIABLE "SSE_BROKER_UPGRADE_SOCKETS"
#define STATE_VARIABLE "SSE_BROKER_UPGRADE_STATE"
#define PREVIOUS_VARIABLE "SSE_BROKER_UPGRADE_PREVIOUS"
#define FAILURE_VARIABLE "SSE_BROKER_UPGRADE_FAILURE"
#define MAX_ADDED_VARIABLES 6

static int read_descriptor(const char *variable)
{
    uint64_t number;
    const char *value = getenv(variable);
    return value && text_to_u64(text_from(value), &number) && number <= INT_MAX ? (int)number : -1;
}

static void read_sockets(struct passed_sockets *sockets)
{
    char *rest = getenv(SOCKETS_VARIABLE);
    while (rest && *rest && sockets->count < COUNT_OF(sockets->items)) {
        int fd = (int)strtol(rest, &rest, 10);
        if (*rest)
            sockets->items[sockets->count++] =
                (struct passed_socket){fd, (enum socket_origin)rest++[0]};
    }
}

static void find_path(struct program *program)
{
    char folder[PATH_MAX] = "/";
    const char *path = getenv(PROGRAM_VARIABLE);
    if (path)
        /* After fexecve, the process's name may be the number of a descriptor. */
        (void)prctl(PR_SET_NAME, basename(path));
    else
        path = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    if (!path || (path[0] != '/' && !getcwd(folder, sizeof folder)) ||
        !path_resolve(folder, path, program->path))
        program->path[0] = '\0';
}

void program_init(struct program *program, char **arguments, struct inheritance *inherited)
{
    static const char *const variables[] = {PROGRAM_VARIABLE, SOCKETS_VARIABLE, STATE_VARIABLE,
                                            PREVIOUS_VARIABLE, FAILURE_VARIABLE};
    *program = (struct program){.arguments = arguments, .started_as_root = geteuid() == 0};
    find_path(program);
    *inherited = (struct inheritance){.state_fd = read_descriptor(STATE_VARIABLE),
                                      .previous_fd = read_descriptor(PREVIOUS_VARIABLE)};
    read_sockets(&inherited->sockets);
    const char *failure = getenv(FAILURE_VARIABLE);
    if (failure)
        error_set(&inherited->failure, ERROR_UNAVAILABLE, "%s", failure);
    if (inherited->previous_fd >= 0)
        (void)fcntl(inherited->previous_fd, F_SETFD, FD_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        (void)unsetenv(variables[i]);
}

/* The arguments and environment for one exec. They are prepared beforehand, because the child of a
 * process with threads may not allocate. */
struct command {
    char **arguments, **environment;
    struct buffer variables; /* the added ones, each ending with a NUL */
};

static void write_variables(const struct program *program, const struct inheritance *inheritance,
                            struct buffer *out)
{
    buffer_printf(out, PROGRAM_VARIABLE "=%s%c" SOCKETS_VARIABLE "=", program->path, 0);
    for (size_t i = 0; i < inheritance->sockets.count; i++)
        buffer_printf(out, "%d%c", inheritance->sockets.items[i].fd,
                      inheritance->sockets.items[i].origin);
    buffer_append(out, "", 1);
    if (program->started_as_root && !getenv(STARTED_AS_ROOT_VARIABLE))
        buffer_printf(out, STARTED_AS_ROOT_VARIABLE "=1%c", 0);
    if (inheritance->state_fd >= 0)
        buffer_printf(out, STATE_VARIABLE "=%d%c", inheritance->state_fd, 0);
    if (inheritance->previous_fd >= 0)
        buffer_printf(out, PREVIOUS_VARIABLE "=%d%c", inheritance->previous_fd, 0);
    if (inheritance->failure.code)
        buffer_printf(out, FAILURE_VARIABLE "=%s%c", inheritance->failure.message, 0);
}

/* Copies a list that ends with NULL, after `room` empty entries. */
static char **copy_list(char *const *list, size_t room)
{
    size_t count = 0;
    while (list[count])
        count++;
    char **copy = (char **)calloc(room + count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[room + i] = list[i];
    return copy;
}

/* Call command_free even after a failure. */
static bool command_prepare(struct command *command, const struct program *program, char *flag,
                            const struct inheritance *inheritance)
{
    char *added[MAX_ADDED_VARIABLES];
    size_t count = 0;
    struct buffer *variables = &command->variables;
    write_variables(program, inheritance, variables);
    for (size_t at = 0; !variables->failed && at < variables->length;
         at += strlen(variables->bytes + at) + 1)
        added[count++] = variables->bytes + at;
    command->environment = copy_list(environ, count);
    command->arguments = copy_list(program->arguments, flag != NULL);
    if (variables->failed || !command->environment || !command->arguments) {
        errno = ENOMEM;
        return false;
    }
    for (size_t i = 0; i < count; i++)
        command->environment[i] = added[i];
    if (flag) {
        command->arguments[0] = command->arguments[1];
        command->arguments[1] = flag;
    }
    return true;
}

static void command_free(struct command *command)
{
    int errnum = errno;
    free((void *)command->arguments);
    free((void *)command->environment);
    buffer_free(&command->variables);
    errno = errnum;
}

static bool keep_open(int fd)
{
    return fd < 0 || fcntl(fd, F_SETFD, 0) == 0;
}

/* Makes only async-signal-safe calls. */
static void command_execute(const struct command *command, int fd,
                            const struct inheritance *inheritance)
{
    bool kept = keep_open(inheritance->state_fd) && keep_open(inheritance->previous_fd);
    for (size_t i = 0; kept && i < inheritance->sockets.count; i++)
        kept = keep_open(inheritance->sockets.items[i].fd);
    if (kept)
        fexecve(fd, command->arguments, command->environment);
}

void program_execute(const struct program *program, int fd, const struct inheritance *inheritance)
{
    struct command command = {0};
    if (command_prepare(&command, program, NULL, inheritance))
        command_execute(&command, fd, inheritance);
    command_free(&command);
}

pid_t program_spawn(const struct program *program, int fd, char *flag,
                    const struct passed_sockets *sockets, int output_fd)
{
    struct inheritance inheritance = {.sockets = *sockets, .state_fd = -1, .previous_fd = -1};
    struct command command = {0};
    pid_t pid = command_prepare(&command, program, flag, &inheritance) ? fork() : -1;
    if (pid == 0) {
        /* The child holds the listening sockets, so it must not outlive a master that is killed. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && dup2(output_fd, STDOUT_FILENO) >= 0 &&
            dup2(output_fd, STDERR_FILENO) >= 0)
            command_execute(&command, fd, &inheritance);
        struct text cause = errno == EACCES ? TEXT("it may not be executed\n")
                                            : TEXT("it is not a program for this machine\n");
        _exit(write(output_fd, cause.bytes, cause.length) < 0 ? 2 : 1);
    }
    command_free(&command);
    return pid;
}
