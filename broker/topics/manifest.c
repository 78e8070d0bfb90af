/* Encodes the manifest as 64-bit numbers, and keeps the folder's run files in step with it. */
#include "broker/topics/manifest.h"

#include "base/util/binary_codec.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_FIELDS(X)   \
    X(number)           \
    X(bytes)            \
    X(keys)             \
    X(first_generation) \
    X(after)            \
    X(through)          \
    X(root.offset)      \
    X(root.length)      \
    X(height)           \
    X(filter_offset)    \
    X(filter_blocks)

void manifest_encode(const struct manifest *manifest, struct text state, struct buffer *out)
{
    buffer_append_text(out, log_file_header());
    binary_put_u64(out, manifest->hash_key.words[0]);
    binary_put_u64(out, manifest->hash_key.words[1]);
    binary_put_u64(out, manifest->generation);
    binary_put_u64(out, manifest->last_position);
    binary_put_u64(out, manifest->run_count);
    for (size_t i = 0; i < manifest->run_count; i++) {
#define X(field) binary_put_u64(out, manifest->runs[i].field);
        RUN_FIELDS(X)
#undef X
    }
    binary_put_text(out, state);
    log_file_append_crc(out);
}

bool manifest_decode(struct text content, struct manifest *out, struct text *state)
{
    struct binary_reader reader = {0};
    if (!log_file_check_crc(content, &reader.rest))
        return false;
    out->hash_key.words[0] = binary_get_u64(&reader);
    out->hash_key.words[1] = binary_get_u64(&reader);
    out->generation = binary_get_u64(&reader);
    out->last_position = binary_get_u64(&reader);
    out->run_count = binary_get_u64(&reader);
    if (out->run_count > INDEX_MAX_RUNS)
        return false;
    for (size_t i = 0; i < out->run_count; i++) {
#define X(field) out->runs[i].field = binary_get_u64(&reader);
        RUN_FIELDS(X)
#undef X
        if (out->runs[i].number == 0)
            return false;
    }
    *state = binary_get_text(&reader);
    return binary_is_done(&reader);
}

bool manifest_names_run(const struct manifest *manifest, uint64_t number)
{
    for (size_t i = 0; i < manifest->run_count; i++)
        if (manifest->runs[i].number == number)
            return true;
    return false;
}

int manifest_load(int folder, struct buffer *content, struct manifest *out, struct text *state)
{
    int errnum = log_file_read(folder, MANIFEST_FILE, content);
    if (errnum)
        return errnum;
    if (!manifest_decode(buffer_text(content), out, state))
        return EBADMSG;
    for (size_t i = 0; i < out->run_count; i++) {
        struct stat status;
        if (fstatat(folder, run_file_name(out->runs[i].number).text, &status, 0) < 0 ||
            (uint64_t)status.st_size != out->runs[i].bytes)
            return EBADMSG;
    }
    return 0;
}

int manifest_save(int folder, const struct manifest *manifest, struct text state,
                  const struct manifest *saved)
{
    struct log_name names[INDEX_MAX_RUNS];
    size_t count = 0;
    for (size_t i = 0; i < manifest->run_count; i++)
        if (!manifest_names_run(saved, manifest->runs[i].number))
            names[count++] = run_file_name(manifest->runs[i].number);
    int errnum = log_files_sync(folder, (struct text){(const char *)names, count * sizeof *names});

    struct buffer content = {0};
    manifest_encode(manifest, state, &content);
    if (!errnum)
        errnum = content.failed
                     ? ENOMEM
                     : log_file_replace(folder, MANIFEST_FILE, buffer_text(&content), true);
    if (!errnum && fsync(folder) < 0)
        errnum = errno;
    buffer_free(&content);
    return errnum;
}

/* Returns 0 if this is not the name of a run. */
static uint64_t run_number_of(const char *name)
{
    struct text rest = text_from(name), digits;
    uint64_t number = 0;
    if (!text_starts_with(rest, TEXT("index-")))
        return 0;
    rest = text_skip(rest, TEXT("index-").length);
    bool is_run = text_split(&rest, '.', &digits) && text_to_u64(digits, &number) &&
                  strcmp(name, run_file_name(number).text) == 0;
    return is_run ? number : 0;
}

struct run_listing {
    int folder;
    const struct manifest *manifest;
    uint64_t highest;
};

static int remove_unless_named(void *context, const char *name)
{
    struct run_listing *listing = context;
    uint64_t number = run_number_of(name);
    listing->highest = max_u64(listing->highest, number);
    if (number > 0 && !manifest_names_run(listing->manifest, number))
        unlinkat(listing->folder, name, 0);
    return 0;
}

uint64_t manifest_remove_other_runs(int folder, const struct manifest *manifest)
{
    struct run_listing listing = {.folder = folder, .manifest = manifest};
    for (size_t i = 0; i < manifest->run_count; i++)
        listing.highest = max_u64(listing.highest, manifest->runs[i].number);
    /* A file that stays is removed at the next start. */
    (void)log_files_list(folder, remove_unless_named, &listing);
    return listing.highest;
}
