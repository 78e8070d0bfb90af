/* The command line of sse-broker. The same program runs as the master, as a worker and as the
 * outgoing process. The exit status is 0 for success, 1 for a bad configuration or a failed start,
 * and 2 for bad usage. */
#include "base/config/default_paths.h"
#include "base/config/warnings.h"
#include "broker/backup/verify.h"
#include "broker/master.h"
#include "broker/process/allocation_watch.h"
#include "broker/process/config_validate.h"
#include "broker/process/deployment_warnings.h"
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

#define EXIT_USAGE 2
#define USAGE                                                                             \
    "usage: sse-broker [--config FILE] [--set KEY=VALUE]... [--check | --print-config]\n" \
    "       sse-broker --verify DIR\n"

static const char help[] = USAGE
    "\n"
    "Serves Server-Sent Events. Runs in the foreground and logs to standard error.\n"
    "\n"
    "  -c, --config FILE    the configuration; without it " SYSTEM_CONFIG "\n"
    "                       if that exists, and otherwise the defaults\n"
    "      --set KEY=VALUE  override a key, as in --set history.max_bytes=1GiB\n"
    "      --check          check the configuration, its certificates and its keys, and exit\n"
    "      --print-config   print the effective configuration, with secrets hidden, and exit\n"
    "      --verify DIR     check a history folder or a backup without changing it, and exit\n"
    "  -V, --version        print the version and exit\n"
    "  -h, --help           print this text and exit\n"
    "\n"
    "SIGTERM and SIGINT end every stream in good order, then exit. SIGHUP reloads.\n"
    "SIGUSR2 upgrades to the program now at this one's path, and keeps the streams.\n"
    "Exit status: 0 done, 1 bad configuration, damage or could not start, 2 bad usage.\n"
    "See also ssectl --help and broker.json(5).\n";

struct options {
    const char *config_path, *verify_dir;
    struct buffer overrides; /* see struct config_input */
    char **arguments;
    bool check, try_upgrade, print_config, version, help;
};

static bool is_flag(const char *argument, const char *short_name, const char *long_name)
{
    return strcmp(argument, short_name) == 0 || strcmp(argument, long_name) == 0;
}

/* Reads the value of an option that is written as NAME VALUE or NAME=VALUE. A missing value is
 * empty. Returns false if the argument is not this option. */
static bool take_value(char ***arguments, const char *name, const char **value)
{
    const char *argument = **arguments;
    size_t length = strlen(name);
    if (strncmp(argument, name, length) != 0 || (argument[length] && argument[length] != '='))
        return false;
    if (argument[length])
        *value = argument + length + 1;
    else
        *value = (*arguments)[1] ? *++*arguments : "";
    return true;
}

static bool add_override(struct options *options, const char *setting, struct error *error)
{
    if (setting[0] == '=' || !strchr(setting, '='))
        return error_set(error, ERROR_BAD_REQUEST,
                         "--set needs KEY=VALUE, as in --set log.level=debug");
    buffer_append(&options->overrides, setting, strlen(setting) + 1);
    return !options->overrides.failed || error_set(error, ERROR_UNAVAILABLE, "out of memory");
}

static bool parse_options(char **arguments, struct options *options, struct error *error)
{
    for (; *arguments; arguments++) {
        const char *value;
        if (take_value(&arguments, "--set", &value)) {
            if (!add_override(options, value, error))
                return false;
        } else if (take_value(&arguments, "-c", &value) ||
                   take_value(&arguments, "--config", &value))
            options->config_path = value;
        else if (take_value(&arguments, "--verify", &value))
            options->verify_dir = value;
        else if (strcmp(*arguments, "--check") == 0)
            options->check = true;
        else if (strcmp(*arguments, TRIAL_FLAG) == 0)
            options->try_upgrade = true;
        else if (strcmp(*arguments, "--print-config") == 0)
            options->print_config = true;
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
    if (options->verify_dir && !*options->verify_dir)
        return error_set(error, ERROR_BAD_REQUEST, "--verify needs a folder");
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

static int fail(const struct error *error)
{
    (void)fprintf(stderr, "sse-broker: %s\n", error->message);
    return EXIT_FAILURE;
}

static int check(const struct config_input *input)
{
    struct error error;
    struct config *config = config_validate_load(input, &error);
    if (!config)
        return fail(&error);
    config_find_warnings(config, print_warning);
    deployment_find_warnings(config, print_warning);
    if (!config_validate_expiry(config, &error))
        print_warning(error.message);
    config_free(config);
    (void)printf("%s: ", input->path ? input->path : "the default configuration");
    return print("ok\n");
}

/* A running master calls this in a child process, before it upgrades to this program. */
static int try_upgrade(const struct config_input *input, char **arguments)
{
    struct error error;
    struct config *config = config_validate_load(input, &error);
    bool can_take_over = config && trial_report(config, arguments, &error);
    config_free(config);
    return can_take_over ? EXIT_SUCCESS : fail(&error);
}

static int print_config(const struct config_input *input)
{
    struct error error;
    struct config *config = config_validate_load(input, &error);
    char *json = config ? config_print(config, &error) : NULL;
    config_free(config);
    if (!json)
        return fail(&error);
    int status = print(json) == EXIT_SUCCESS ? print("\n") : EXIT_FAILURE;
    free(json);
    return status;
}

static int run(const struct options *options)
{
    if (options->help)
        return print(help);
    if (options->version)
        return print("sse-broker " SSE_BROKER_VERSION "\n");
    if (options->verify_dir)
        return verify_history(options->verify_dir) ? EXIT_SUCCESS : EXIT_FAILURE;
    struct config_input input = {options->config_path ? options->config_path
                                                      : default_config_path(),
                                 buffer_text(&options->overrides)};
    if (options->try_upgrade)
        return try_upgrade(&input, options->arguments);
    if (options->print_config)
        return print_config(&input);
    return options->check ? check(&input) : master_run(&input, options->arguments);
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

    struct options options = {.arguments = argv};
    struct error error;
    int status = EXIT_USAGE;
    if (argc == 0 || parse_options(argv + 1, &options, &error))
        status = run(&options);
    else
        (void)fprintf(stderr, "sse-broker: %s\n" USAGE, error.message);
    buffer_free(&options.overrides);
    return status;
}
