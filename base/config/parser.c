/* Helpers for the parser: error messages, memory that the config owns, paths and named files. */
#include "base/config/parser.h"

#include "base/config/default_paths.h"
#include "base/os/file.h"
#include "base/util/binary_codec.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_QUOTED_BYTES 160

struct config_block {
    struct config_block *next;
    size_t length;
    alignas(max_align_t) char bytes[];
};

__attribute__((format(printf, 3, 0))) static void
fail(struct config_parser *parser, struct text subject, const char *format, va_list arguments)
{
    char message[sizeof parser->error->message];
    (void)vsnprintf(message, sizeof message, format, arguments);
    error_set(parser->error, ERROR_BAD_CONFIG, "%s: %s%s%.*s%s",
              config_key_is_overridden(parser) ? "--set" : parser->name, parser->key,
              parser->key[0] ? ": " : "", TEXT_FORMAT(subject), message);
}

bool config_fail(struct config_parser *parser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail(parser, TEXT_ABSENT, format, arguments);
    va_end(arguments);
    return false;
}

bool config_fail_value(struct config_parser *parser, const char *value, const char *format, ...)
{
    struct buffer quoted = {0};
    struct text text = text_from(value);
    /* Do not quote a value with an "@": it may be a URL with a password, under the wrong key. */
    if (value && !strchr(value, '@')) {
        buffer_append_json(&quoted, (struct text){value, min_u64(text.length, MAX_QUOTED_BYTES)});
        buffer_append_text(&quoted, text.length > MAX_QUOTED_BYTES ? TEXT("... ") : TEXT(" "));
    }
    va_list arguments;
    va_start(arguments, format);
    fail(parser, buffer_text(&quoted), format, arguments);
    va_end(arguments);
    buffer_free(&quoted);
    return false;
}

size_t config_enter(struct config_parser *parser, const char *name)
{
    size_t length = strlen(parser->key);
    struct text text = {name, strnlen(name, 64)};
    if (!text_is_printable(text))
        text = TEXT("(unprintable)");
    (void)snprintf(parser->key + length, sizeof parser->key - length, "%s%.*s", length ? "." : "",
                   TEXT_FORMAT(text.length ? text : TEXT("\"\"")));
    return length;
}

size_t config_enter_item(struct config_parser *parser, size_t index)
{
    size_t length = strlen(parser->key);
    (void)snprintf(parser->key + length, sizeof parser->key - length, "[%zu]", index);
    return length;
}

void *config_allocate(struct config_parser *parser, size_t bytes)
{
    struct config_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        config_fail(parser, "out of memory");
        return NULL;
    }
    block->next = parser->store->blocks;
    block->length = bytes;
    parser->store->blocks = block;
    return block->bytes;
}

char *config_copy(struct config_parser *parser, struct text text)
{
    char *copy = config_allocate(parser, text.length + 1);
    if (copy)
        text_copy(copy, text);
    return copy;
}

void config_store_free(struct config_store *store)
{
    while (store->blocks) {
        struct config_block *block = store->blocks;
        store->blocks = block->next;
        explicit_bzero(block->bytes, block->length);
        free(block);
    }
    free(store);
}

char *config_resolve(struct config_parser *parser, const char *path)
{
    char resolved[PATH_MAX];
    if (path_resolve(parser->store->source.folder.bytes, path, resolved))
        return config_copy(parser, text_from(resolved));
    config_fail_value(parser, path, "is too long for a path");
    return NULL;
}

static struct text find_file(const struct config_parser *parser, const char *path)
{
    struct binary_reader reader = {.rest = buffer_text(&parser->files)};
    while (reader.rest.length > 0 && !reader.failed) {
        struct text name = binary_get_text(&reader);
        struct text content = binary_get_text(&reader);
        if (text_equals(name, text_from(path)))
            return content;
    }
    return TEXT_ABSENT;
}

static const struct config_named_file *find_named(const struct config_named_file *file,
                                                  const char *path)
{
    while (file && strcmp(file->path, path) != 0)
        file = file->next;
    return file;
}

/* Returns NULL, or the reason for failure. */
static const char *fetch_file(const struct config_parser *parser, const char *path,
                              struct buffer *out)
{
    const struct config_named_file *known = find_named(parser->replacements, path);
    if (!known && !(known = find_named(parser->earlier_files, path)))
        return file_read(path, CONFIG_MAX_FILE_BYTES, out);
    buffer_append_text(out, known->content);
    return out->failed ? "out of memory" : NULL;
}

static bool add_file(struct config_parser *parser, const char *path)
{
    if (!parser->may_read)
        return config_fail_value(parser, path, "cannot be read here");
    struct buffer content = {0};
    const char *cause = fetch_file(parser, path, &content);
    binary_put_text(&parser->files, text_from(path));
    binary_put_text(&parser->files, buffer_text(&content));
    buffer_free(&content);
    if (cause)
        return config_fail(parser, "cannot read %s: %s", path, cause);
    if (parser->files.failed || parser->files.length > CONFIG_MAX_BUNDLE_BYTES)
        return config_fail(parser, "the files named so far are too large together");
    return true;
}

static bool note_named_file(struct config_parser *parser, const struct config_file *named)
{
    struct config *config = &parser->store->config;
    const char *key = config_copy(parser, text_from(parser->key));
    struct config_named_file *file = key ? config_allocate(parser, sizeof *file) : NULL;
    if (file) {
        *file = (struct config_named_file){key, named->path, named->content, config->named_files};
        config->named_files = file;
    }
    return file != NULL;
}

bool config_read_file(struct config_parser *parser, const char *path, struct config_file *out)
{
    out->path = config_resolve(parser, path);
    if (!out->path || (!find_file(parser, out->path).bytes && !add_file(parser, out->path)))
        return false;
    struct text content = file_without_bom(find_file(parser, out->path));
    if (content.length == 0)
        return config_fail(parser, "%s is empty", out->path);
    if (file_is_utf16(content))
        return config_fail(parser, "%s is saved as UTF-16; save it as UTF-8", out->path);
    out->content = (struct text){config_copy(parser, content), content.length};
    return out->content.bytes && note_named_file(parser, out);
}
