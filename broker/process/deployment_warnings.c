/* Warns of files that the service's user cannot read, and of budgets larger than the disk. */
#include "broker/process/deployment_warnings.h"

#include "base/config/default_paths.h"
#include "broker/process/drop_privileges.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

/* The user in systemd/sse-broker.service, which reads SYSTEM_CONFIG. */
#define PACKAGED_USER "sse-broker"
#define SENTENCE_BYTES (PATH_MAX + 512)

typedef void warn_function(const char *sentence);

static void check_readable(const char *key, const char *path, const char *user, warn_function *warn)
{
    if (access(path, R_OK) == 0)
        return;
    char sentence[SENTENCE_BYTES];
    (void)snprintf(sentence, sizeof sentence,
                   "%s: the user %s cannot read %s (%m); give that user's group read access to it "
                   "and to the folders above it",
                   key, user, path);
    warn(sentence);
}

/* Asks the kernel as that user, in a child process, so that groups, ACLs and the folders above a
 * file all count. Only root can do that. */
static void check_files(const struct config *config, warn_function *warn)
{
    bool is_packaged = config->path && strcmp(config->path, SYSTEM_CONFIG) == 0;
    const char *name = config->user ? config->user : is_packaged ? PACKAGED_USER : NULL;
    struct service_user user;
    struct error error;
    if (!config->path && !config->named_files)
        return;
    if (!service_user_find(name, &user, &error) || !user.must_switch)
        return;
    pid_t child = fork();
    if (child == 0) {
        if (!drop_privileges(&user, name, &error)) {
            warn(error.message);
            _exit(EXIT_FAILURE);
        }
        if (config->path)
            check_readable("--config", config->path, name, warn);
        for (const struct config_named_file *file = config->named_files; file; file = file->next)
            check_readable(file->key, file->path, name, warn);
        _exit(EXIT_SUCCESS);
    }
    if (child < 0 || waitpid(child, NULL, 0) < 0)
        warn("user: cannot start a process to check which files the user can read");
}

/* The size of the file system on which the folder is or will be, or 0 if that is unknown. */
static uint64_t disk_bytes(const char *folder)
{
    char copy[PATH_MAX], *path = copy;
    (void)snprintf(copy, sizeof copy, "%s", folder);
    struct statvfs disk;
    while (statvfs(path, &disk) != 0) {
        if (strlen(path) <= 1)
            return 0;
        path = dirname(path);
    }
    return (uint64_t)disk.f_blocks * disk.f_frsize;
}

static void check_budgets(const struct config *config, warn_function *warn)
{
    uint64_t budget = config->history.max_bytes, disk = disk_bytes(config->history.dir);
    for (size_t i = 0; i < config->history.class_count; i++)
        budget += config->history.classes[i].max_bytes;
    if (disk == 0 || budget <= disk)
        return;
    char sentence[SENTENCE_BYTES];
    (void)snprintf(sentence, sizeof sentence,
                   "history.max_bytes: the history%s may take %.0f MiB, but the disk that holds %s "
                   "has only %.0f MiB; publishing fails once it is full",
                   config->history.class_count > 0 ? " and its classes" : "",
                   (double)budget / (1 << 20), config->history.dir, (double)disk / (1 << 20));
    warn(sentence);
}

void deployment_find_warnings(const struct config *config, warn_function *warn)
{
    check_files(config, warn);
    check_budgets(config, warn);
}
