/* The command line of sse-broker. The same program runs as the master, as a worker and as the
 * outgoing process. The exit status is 0 for success, 1 for a bad configuration or a failed start,
 * and 2 for bad usage. */
#include "base/config/warnings.h"
#include "broker/master.h"
#include "broker/process/allocation_watch.h"
#include "broker/process/config_validate.h"
#include "outgoing/process.h"
#include "shm/ipc/messages.h"
#include "shm/ipc/outgoing_messages.h"
#include "worker/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

_Static_assert(sizeof(void *) == 8, "sse-broker needs a 64-bit system");

#define SYSTEM_CONFIG "/etc/sse-broker/broker.json"
#define EXIT_USAGE 2
#define USAGE "usage: sse-broker [--config FILE] [--check] [--version] [--help]\n"

static const char help[] =
    USAGE "\n"
          "Serves Server-Sent Events. Runs in the foreground and logs to standard error.\n"
          "\n"
          "  -c, --config FILE  the configuration; without it " SYSTEM_CONFIG "\n"
          "                     if that exists, and otherwise the defaults\n"
          "      --check        check the configuration, its certificates and its keys, and exit\n"
          "  -V, --version      print the version and exit\n"
          "  -h, --help         print this text and exit\n"
          "\n"
          "SIGTERM and SIGINT end every stream in good order, then exit. SIGHUP reloads.\n"
          "Exit status: 0 done, 1 bad configuration or could not start, 2 bad usage.\n"
          "See also ssectl --help and broker.json(5).\n";

struct options {
    const char *config_path;
    bool check, version, help;
};

static bool is_flag(const char *argument, const char *short_name, const char *long_name)
{
    return strcmp(argument, short_name) == 0 || strcmp(argument, long_name) == 0;
}

static bool parse_options(char **arguments, struct options *options, struct error *error)
{
    for (; *arguments; arguments++) {
        if (is_flag(*arguments, "-c", "--config"))
            options->config_path = arguments[1] ? *++arguments : "";
        else if (text_starts_with(text_from(*arguments), TEXT("--config=")))
            options->config_path = strchr(*arguments, '=') + 1;
        else if (strcmp(*arguments, "--check") == 0)
            options->check = true;
        else if (is_flag(*arguments, "-V", "--version"))
            options->version = true;
        else if (is_flag(*arguments, "-h", "--help"))
            options->help = true;
        else
            return error_set(error, ERROR_BAD_REQUEST, "unknown argument \"%s\"%s", *arguments,
                             **arguments == '-' ? "" : "; name a file with --config FILE");
    }
    if (options->config_path && !*options->config_path)
        return error_set(error, ERROR_BAD_REQUEST, "--config needs a file");
    return true;
}

/* Use the defaults only if the system's file does not exist. If it exists but cannot be read,
 * loading must fail, or the broker would run without its configured authentication. */
static const char *default_config_path(void)
{
    return access(SYSTEM_CONFIG, F_OK) == 0 || errno != ENOENT ? SYSTEM_CONFIG : NULL;
}

static int print(const char *text)
{
    return fputs(text, stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_warning(const char *sentence)
{
    (void)fprintf(stderr, "sse-broker: warning: %s\n", sentence);
}

static int check(const char *path)
{
    struct error error;
    struct config *config = config_validate_load(path, &error);
    if (!config) {
        (void)fprintf(stderr, "sse-broker: %s\n", error.message);
        return EXIT_FAILURE;
    }
    config_find_warnings(config, print_warning);
    config_free(config);
    (void)printf("%s: ", path ? path : "the default configuration");
    return print("ok\n");
}

static int run_child(const char *name, int (*child_main)(void))
{
    /* Set the process name, because after fexecve it may be the number of a descriptor. */
    (void)prctl(PR_SET_NAME, name);
    int status = child_main();
    /* A child gets SIGCONT once for each thread of a dying master (see child_process.c). Turn that
     * off now: a sanitizer's leak check stops the process at exit, and a late SIGCONT would make it
     * hang. */
    (void)prctl(PR_SET_PDEATHSIG, 0);
    return status;
}

int main(int argc, char **argv)
{
    allocation_watch_libraries();
    if (argc == 2 && strcmp(argv[1], WORKER_ARGUMENT) == 0)
        return run_child("sse-broker-work", worker_main);
    if (argc == 2 && strcmp(argv[1], OUTGOING_ARGUMENT) == 0)
        return run_child("sse-broker-http", outgoing_main);

    struct options options = {0};
    struct error error;
    if (argc > 0 && !parse_options(argv + 1, &options, &error)) {
        (void)fprintf(stderr, "sse-broker: %s\n" USAGE, error.message);
        return EXIT_USAGE;
    }
    if (options.help)
        return print(help);
    if (options.version)
        return print("sse-broker " SSE_BROKER_VERSION "\n");

    const char *path = options.config_path ? options.config_path : default_config_path();
    return options.check ? check(path) : master_run(path);
}
