/* Checks the topic index, has broker/log/startup/inspect.c check the log, and prints the result. */
#include "broker/backup/verify.h"

#include "base/util/binary_codec.h"
#include "broker/log/point.h"
#include "broker/log/startup/inspect.h"
#include "broker/topics/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>

#define CACHE_BYTES (1u << 20)
#define REBUILT "; a start builds the topic index again"

static void print_damage(const char *name, const char *problem)
{
    (void)fprintf(stderr, "sse-broker: %s: %s\n", name, problem);
}

/* Reading every entry and the Bloom filter checks the CRC of every block. */
static bool is_run_intact(struct block_cache *cache, const struct run_info *info)
{
    struct run run = run_from(info);
    struct run_cursor cursor = {.run = &run, .cache = cache};
    enum index_result result = info->keys > 0 ? run_cursor_seek(&cursor, TEXT(""), 0) : INDEX_OK;
    while (result == INDEX_OK && cursor.entry.key.bytes)
        result = run_cursor_next(&cursor);
    struct block_ref block = {info->filter_offset, RUN_FILTER_BLOCK_BYTES + BLOCK_CRC_BYTES};
    for (uint64_t i = 0; result == INDEX_OK && i < info->filter_blocks; i++) {
        struct text content;
        result = block_cache_read(cache, &run.file, block, &content);
        block.offset += block.length;
    }
    buffer_free(&cursor.leaf);
    run_file_close(&run.file);
    return result == INDEX_OK;
}

static void check_runs(int folder, const struct manifest *manifest,
                       struct log_inspection *inspection)
{
    struct block_cache *cache = block_cache_new(folder, CACHE_BYTES, true);
    if (!cache)
        log_inspection_report(inspection, MANIFEST_FILE, "cannot be checked: out of memory");
    for (size_t i = 0; cache && i < manifest->run_count; i++)
        if (!is_run_intact(cache, &manifest->runs[i]))
            log_inspection_report(inspection, run_file_name(manifest->runs[i].number).text,
                                  "is damaged; the broker builds the topic index again");
    block_cache_free(cache);
}

static void check_index(struct log_writer *writer, struct log_inspection *inspection)
{
    struct buffer content = {0};
    struct manifest manifest;
    struct binary_reader state = {0};
    int errnum = manifest_load(log_writer_folder(writer), &content, &manifest, &state.rest);
    if (errnum == EBADMSG)
        log_inspection_report(inspection, MANIFEST_FILE,
                              "it or a run is damaged or missing" REBUILT);
    else if (errnum && errnum != ENOENT)
        log_inspection_report(inspection, MANIFEST_FILE, "cannot be read: %s", strerror(errnum));
    if (!errnum) {
        check_runs(log_writer_folder(writer), &manifest, inspection);
        /* The saved state starts with a point, which lists the segments. Only that list reveals the
         * loss of a segment that holds nothing but kept events. */
        if (!log_point_resume(writer, binary_get_text(&state)))
            log_inspection_report(inspection, MANIFEST_FILE,
                                  "a segment that it needs is missing or too short");
    }
    buffer_free(&content);
}

static void print_summary(const char *dir, const struct log_inspection *inspection)
{
    char newest[64] = "none";
    time_t seconds = (time_t)(inspection->newest_us / 1000000);
    struct tm utc;
    if (seconds > 0 && gmtime_r(&seconds, &utc))
        (void)strftime(newest, sizeof newest, "%FT%TZ", &utc);
    (void)printf("%s: %s (%s, format %d; segments: %" PRIu64 ", bytes: %" PRIu64
                 ", events in them: %" PRIu64 ", newest record: %s)\n",
                 dir, inspection->problems > 0 ? "damaged" : "ok",
                 inspection->is_backup ? "backup" : "history",
                 inspection->is_format_1 ? 1 : LOG_FORMAT_VERSION, inspection->segments,
                 inspection->bytes, inspection->events, newest);
}

static bool inspect(struct log_writer *writer, const char *dir)
{
    struct log_inspection inspection = {.on_damage = print_damage};
    check_index(writer, &inspection);
    if (!log_inspect(writer, &inspection)) {
        print_damage(dir, "holds no history");
        return false;
    }
    print_summary(dir, &inspection);
    if (inspection.problems > 0 && flock(log_writer_folder(writer), LOCK_SH | LOCK_NB) != 0)
        print_damage(dir, "a broker is changing this folder, which can look like damage; verify a "
                          "backup of it instead");
    return inspection.problems == 0;
}

bool verify_history(const char *dir)
{
    struct config config = {.history.dir = dir};
    struct error error;
    struct log_writer *writer = log_writer_open_read_only(&config, &error);
    if (!writer) {
        (void)fprintf(stderr, "sse-broker: %s\n", error.message);
        return false;
    }
    bool is_intact = inspect(writer, dir);
    log_writer_close(writer);
    return is_intact && fflush(stdout) == 0;
}
