/* A file is replaced through a rename, so a crash leaves either the old set or the new one. */
#include "broker/identity/key_files.h"

#include "base/os/job_thread.h"
#include "base/os/logging.h"
#include "base/util/hash_table.h"
#include "shm/log/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NAME_BYTES 32
/* Saves pile up only while the disk does not respond. */
#define MAX_PENDING 128

struct save {
    struct job job;
    struct key_files *files;
    char name[NAME_BYTES];
    struct buffer content; /* empty to remove the file */
    int errnum;
};

static void name_file(const char *source, char name[NAME_BYTES])
{
    (void)snprintf(name, NAME_BYTES, "keys-%016" PRIx64,
                   hash_text(&(struct hash_key){0}, text_from(source)));
}

void key_files_load(const struct key_files *files, const char *source, struct buffer *jwks)
{
    char name[NAME_BYTES];
    name_file(source, name);
    struct buffer content = {0};
    if (log_file_read(files->folder, name, &content) == 0) {
        struct text rest = buffer_text(&content), first_line;
        if (text_split(&rest, '\n', &first_line) && text_equals(first_line, text_from(source)))
            buffer_append_text(jwks, rest);
    }
    buffer_free(&content);
}

static void write_file(struct job *job)
{
    struct save *save = container_of(job, struct save, job);
    int folder = save->files->folder;
    if (save->content.failed)
        save->errnum = ENOMEM;
    else if (save->content.length > 0)
        save->errnum = log_file_replace(folder, save->name, buffer_text(&save->content), true);
    else
        (void)unlinkat(folder, save->name, 0);
}

static void log_failure(const char *name, const char *cause)
{
    logging_warning("cannot save a key set as %s in history.dir: %s", name, cause);
}

static void on_written(struct job *job)
{
    struct save *save = container_of(job, struct save, job);
    if (save->errnum)
        log_failure(save->name, strerror(save->errnum));
    save->files->pending--;
    buffer_free(&save->content);
    free(save);
}

void key_files_save(struct key_files *files, const char *source, struct text jwks)
{
    struct save prepared = {.job = {.run = write_file, .done = on_written}, .files = files};
    name_file(source, prepared.name);
    if (!files->thread)
        files->thread = job_thread_new(files->base);
    struct save *save = files->thread && files->pending < MAX_PENDING ? malloc(sizeof *save) : NULL;
    if (!save) {
        log_failure(prepared.name,
                    files->pending < MAX_PENDING ? strerror(errno) : "the disk does not respond");
        return;
    }
    *save = prepared;
    if (jwks.length > 0)
        buffer_printf(&save->content, "%s\n%.*s", source, TEXT_FORMAT(jwks));
    files->pending++;
    job_thread_submit(files->thread, &save->job);
}

void key_files_close(struct key_files *files)
{
    job_thread_free(files->thread);
}
