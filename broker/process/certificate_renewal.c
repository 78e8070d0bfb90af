/* The files are read again by their paths and compared with what is in use. Unlike inotify, that
 * sees every way of replacing them: certbot changes one symbolic link after another, Kubernetes
 * swaps a link higher up the path, and other tools rename files or write over them.
 *
 * A check may fall in the middle of such a change. So a pair is used only if two checks in a row
 * have read the same bytes, and if its key matches its certificate. Each pair is judged alone, so a
 * bad one does not hold back the others. */
#include "broker/process/certificate_renewal.h"

#include "base/crypto/tls_certificate.h"
#include "base/os/degradation.h"
#include "base/os/file.h"
#include "base/util/clock.h"
#include "base/util/crc32c.h"
#include "broker/process/config_validate.h"

#include <stdlib.h>
#include <sys/stat.h>

struct reading {
    struct buffer bytes;
    struct config_named_file file; /* if it cannot be read, this has the content in use */
};

struct pair {
    char key[TLS_CERTIFICATE_KEY_BYTES];
    struct reading cert, private_key;
    struct error unreadable; /* ERROR_NONE if both files were read */
    bool has_changed, is_usable;
};

/* A file that cannot be read counts as unchanged. A broker that has given up root may be unable to
 * read a key, and a renewal often keeps the key. */
static void read_again(struct pair *pair, struct reading *out, const struct config_file *in_use)
{
    out->file = (struct config_named_file){.path = in_use->path, .content = in_use->content};
    struct stat status;
    /* Reading a pipe would take bytes that are meant for a reload. */
    if (stat(in_use->path, &status) == 0 && !S_ISREG(status.st_mode))
        return;
    const char *cause = file_read(in_use->path, CONFIG_MAX_FILE_BYTES, &out->bytes);
    if (cause) {
        error_set(&pair->unreadable, ERROR_BAD_CONFIG, "%s: cannot read %s: %s", pair->key,
                  in_use->path, cause);
        return;
    }
    out->file.content = file_without_bom(buffer_text(&out->bytes));
    pair->has_changed |= !text_equals(out->file.content, in_use->content);
}

static uint32_t add_to_checksum(uint32_t checksum, const struct reading *reading)
{
    const uint32_t parts[] = {checksum, reading->bytes.length > 0,
                              crc32c(reading->file.content.bytes, reading->file.content.length)};
    return crc32c(parts, sizeof parts);
}

/* Returns a checksum of all that it has read, and of which pairs differ from those in use. */
static uint32_t read_pairs(const struct config *config, struct pair *pair)
{
    uint32_t checksum = 0;
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        for (size_t j = 0; j < config_certificate_count(listener); j++, pair++) {
            tls_certificate_key(i, j, pair->key);
            read_again(pair, &pair->cert, &config_certificate_at(listener, j)->cert);
            read_again(pair, &pair->private_key, &config_certificate_at(listener, j)->key);
            checksum = add_to_checksum(checksum + pair->has_changed, &pair->cert);
            checksum = add_to_checksum(checksum, &pair->private_key);
        }
    }
    return checksum;
}

/* Sets *is_early if the pair will become usable without a further change. */
static bool is_usable(const struct pair *pair, bool *is_early, struct error *error)
{
    const struct config_certificate files = {
        .cert = {pair->cert.file.path, pair->cert.file.content},
        .key = {pair->private_key.file.path, pair->private_key.file.content},
    };
    struct tls_certificate certificate;
    if (!tls_certificate_load(&certificate, &files, pair->key, error)) {
        if (pair->unreadable.code)
            *error = pair->unreadable;
        return false;
    }
    int64_t now = (int64_t)(clock_wall_ms() / 1000);
    bool has_begun = now >= certificate.valid_from, has_expired = now > certificate.valid_until;
    tls_certificate_free(&certificate);
    *is_early |= !has_begun;
    return (has_begun && !has_expired) ||
           error_set(error, ERROR_BAD_CONFIG, "%s.cert: %s %s", pair->key, files.cert.path,
                     has_expired ? "has expired" : "is not valid yet");
}

/* Returns the config with the usable pairs, or NULL. Sets the error if a pair is left out. */
static struct config *renew(const struct config *current, struct pair *pairs, size_t count,
                            bool *is_early, struct error *error)
{
    const struct config_named_file *replacements = NULL;
    for (struct pair *pair = pairs; pair < pairs + count; pair++) {
        pair->is_usable = pair->has_changed && is_usable(pair, is_early, error);
        if (pair->is_usable) {
            pair->private_key.file.next = replacements;
            pair->cert.file.next = &pair->private_key.file;
            replacements = &pair->cert.file;
        } else if (!pair->has_changed && pair->cert.bytes.length == 0 && pair->unreadable.code) {
            logging_warning("a renewal will not be noticed: %s", pair->unreadable.message);
        }
    }
    struct config *next = replacements ? config_validate_renew(current, replacements, error) : NULL;
    for (const struct pair *pair = pairs; next && pair < pairs + count; pair++)
        if (pair->is_usable)
            logging_info("%s: loaded the renewed certificate %s", pair->key, pair->cert.file.path);
    return next;
}

static void forget(struct reading *reading)
{
    if (reading->bytes.length > 0)
        explicit_bzero(reading->bytes.bytes, reading->bytes.length);
    buffer_free(&reading->bytes);
}

struct config *certificate_renewal_check(struct certificate_renewal *renewal,
                                         const struct config *current)
{
    size_t count = config_count_all_certificates(current);
    struct pair *pairs = count > 0 ? calloc(count, sizeof *pairs) : NULL;
    if (!pairs)
        return NULL;
    struct config *next = NULL;
    uint32_t checksum = read_pairs(current, pairs);
    if (checksum == renewal->seen && checksum != renewal->examined) {
        struct error error = {.code = ERROR_NONE};
        bool is_early = false;
        next = renew(current, pairs, count, &is_early, &error);
        renewal->examined = next || is_early ? 0 : checksum;
        if (error.code)
            degradation_report(DEGRADED_CERTIFICATE_NOT_RENEWED, "%s", error.message);
        else
            degradation_clear(DEGRADED_CERTIFICATE_NOT_RENEWED);
    }
    renewal->seen = checksum;
    for (size_t i = 0; i < count; i++) {
        forget(&pairs[i].cert);
        forget(&pairs[i].private_key);
    }
    free(pairs);
    return next;
}
