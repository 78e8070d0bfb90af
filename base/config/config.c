/* Loads a config from a file, a bundle or a JSON string, all through the same parser.
 *
 * Parsing has four steps: json_syntax.c parses the JSON, overrides.c applies --set to it, walk.c
 * reads it against the table in keys.c, and cross_checks.c checks the keys against each other.
 *
 * A bundle is the parser's input, serialised for a worker, with the overrides and variables applied
 * and without the master_only keys. It holds the fields of a config_source, then the path and
 * content of each file that the JSON names. */
#include "base/config/parser.h"

#include "base/config/default_paths.h"
#include "base/model/topic.h"
#include "base/os/cpu_count.h"
#include "base/os/file.h"
#include "base/util/binary_codec.h"
#include "base/util/list.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_JSON_BYTES (1u << 20)

static bool copy_into_config(struct config_parser *parser, struct text *text)
{
    if (text->bytes) {
        text->bytes = config_copy(parser, *text);
        return text->bytes != NULL;
    }
    return true;
}

static bool copy_source(struct config_parser *parser, struct config_source *source)
{
    return copy_into_config(parser, &source->path) && copy_into_config(parser, &source->folder) &&
           copy_into_config(parser, &source->json) &&
           copy_into_config(parser, &source->overrides) &&
           copy_into_config(parser, &source->default_socket) &&
           copy_into_config(parser, &source->default_history);
}

static bool make_bundle(struct config_parser *parser, const json_t *root)
{
    char *json = json_dumps(root, JSON_COMPACT);
    if (!json)
        return config_fail(parser, "out of memory");
    const struct config_source *source = &parser->store->source;
    struct buffer bundle = {0};
    binary_put_text(&bundle, source->path);
    binary_put_text(&bundle, source->folder);
    binary_put_text(&bundle, text_from(json));
    binary_put_text(&bundle, source->default_socket);
    binary_put_text(&bundle, source->default_history);
    binary_put_u64(&bundle, source->cores);
    binary_put_text(&bundle, buffer_text(&parser->files));

    parser->store->config.bundle = buffer_text(&bundle);
    bool ok = !bundle.failed && bundle.length <= CONFIG_MAX_BUNDLE_BYTES
                  ? copy_into_config(parser, &parser->store->config.bundle)
                  : config_fail(parser, "it and the files that it names are too large together");
    buffer_free(&bundle);
    free(json);
    return ok;
}

json_t *config_parse_input(struct config_parser *parser)
{
    json_t *root = config_parse_syntax(parser, parser->store->source.json);
    if (!root || config_apply_overrides(parser, root))
        return root;
    json_decref(root);
    return NULL;
}

static bool read_everything(struct config_parser *parser, json_t *root)
{
    return config_read_object(parser, config_keys, root, &parser->store->config) &&
           config_cross_check(parser) && make_bundle(parser, root);
}

static bool read_admin_socket(struct config_parser *parser, json_t *root)
{
    const struct key_spec *admin = config_find_key(config_keys, TEXT("admin"));
    const struct key_spec *spec = config_find_key(admin->members, TEXT("socket"));
    json_t *value = json_object_get(json_object_get(root, admin->name), spec->name);
    config_enter(parser, "admin.socket");
    return !value || json_is_null(value) ||
           (config_expand(parser, spec, value) &&
            config_read_value(parser, spec, value, &parser->store->config.admin.socket));
}

/* How to build a config from a source. */
struct recipe {
    const char *name; /* for messages */
    bool (*read)(struct config_parser *parser, json_t *root);
    struct text files; /* the files that the JSON names; if absent, they are read from disk */
    bool is_expanded;
    const struct config_named_file *replacements, *earlier_files; /* see struct config_parser */
};

static bool parse(const struct recipe *recipe, struct config_parser *parser)
{
    struct config_store *store = parser->store;
    if (!copy_source(parser, &store->source))
        return false;
    store->config.path = store->source.path.bytes;
    json_t *root = config_parse_input(parser);
    bool ok = root && recipe->read(parser, root);
    json_decref(root);
    return ok;
}

static struct config *build(const struct config_source *source, const struct recipe *recipe,
                            struct error *error)
{
    struct config_store *store = calloc(1, sizeof *store);
    if (!store) {
        error_set(error, ERROR_BAD_CONFIG, "%s: out of memory", recipe->name);
        return NULL;
    }
    store->source = *source;
    struct config_parser parser = {.store = store,
                                   .error = error,
                                   .name = recipe->name,
                                   .may_read = !recipe->files.bytes,
                                   .is_expanded = recipe->is_expanded,
                                   .replacements = recipe->replacements,
                                   .earlier_files = recipe->earlier_files};
    buffer_append_text(&parser.files, recipe->files);
    bool ok = parse(recipe, &parser);
    buffer_free(&parser.files);
    if (ok)
        return &store->config;
    config_store_free(store);
    return NULL;
}

static struct config *read_and_build(struct config_source source, struct recipe recipe,
                                     struct error *error)
{
    source.json = TEXT("{}");
    if (!source.path.bytes) {
        recipe.name = "the default configuration";
        return build(&source, &recipe, error);
    }

    struct buffer json = {0};
    struct config *config = NULL;
    const char *cause = file_read(source.path.bytes, MAX_JSON_BYTES, &json);
    source.json = buffer_text(&json);
    if (cause)
        error_set(error, ERROR_BAD_CONFIG, "%s: cannot read the file: %s", recipe.name, cause);
    else
        config = build(&source, &recipe, error);
    buffer_free(&json);
    return config;
}

static struct config *load(const struct config_input *input, struct recipe recipe,
                           struct error *error)
{
    const char *path = input->path;
    char socket[PATH_MAX], history[PATH_MAX], absolute[PATH_MAX], folder[PATH_MAX] = "/";
    default_admin_socket(socket);
    default_history_dir(history);
    struct config_source source = {.folder = TEXT("/"),
                                   .overrides = input->overrides,
                                   .default_socket = text_from(socket),
                                   .default_history = text_from(history),
                                   .cores = cpu_count_usable()};
    if (!path && getcwd(folder, sizeof folder))
        source.folder = text_from(folder);
    if (path) {
        errno = ENAMETOOLONG;
        if ((path[0] != '/' && !getcwd(folder, sizeof folder)) ||
            !path_resolve(folder, path, absolute)) {
            error_set(error, ERROR_BAD_CONFIG, "%s: %s", path, strerror(errno));
            return NULL;
        }
        source.path = text_from(absolute);
        source.folder = (struct text){absolute, (size_t)(strrchr(absolute, '/') - absolute)};
    }
    return read_and_build(source, recipe, error);
}

struct config *config_load_input(const struct config_input *input, struct error *error)
{
    return load(input, (struct recipe){.name = input->path, .read = read_everything}, error);
}

struct config *config_load(const char *path, struct error *error)
{
    return config_load_input(&(struct config_input){.path = path}, error);
}

bool config_find_admin_socket(const char *path, char out[PATH_MAX], struct error *error)
{
    struct config *partial = load(&(struct config_input){.path = path},
                                  (struct recipe){.name = path, .read = read_admin_socket}, error);
    if (!partial)
        return false;
    (void)snprintf(out, PATH_MAX, "%s", partial->admin.socket ? partial->admin.socket : "");
    config_free(partial);
    return true;
}

struct config *config_reload(const struct config *current, struct error *error)
{
    const struct config_store *store = container_of(current, const struct config_store, config);
    struct config *next = read_and_build(
        store->source, (struct recipe){.name = current->path, .read = read_everything}, error);
    if (!next || config_can_reload(current, next, error))
        return next;
    config_free(next);
    return NULL;
}

struct config *config_replace_files(const struct config *current,
                                    const struct config_named_file *replacements,
                                    struct error *error)
{
    const struct recipe recipe = {.name = current->path ? current->path : "configuration",
                                  .read = read_everything,
                                  .replacements = replacements,
                                  .earlier_files = current->named_files};
    return build(&container_of(current, const struct config_store, config)->source, &recipe, error);
}

struct config *config_from_bundle(struct text bundle, struct error *error)
{
    struct binary_reader reader = {.rest = bundle};
    struct config_source source = {0};
    source.path = binary_get_text(&reader);
    source.folder = binary_get_text(&reader);
    source.json = binary_get_text(&reader);
    source.default_socket = binary_get_text(&reader);
    source.default_history = binary_get_text(&reader);
    source.cores = binary_get_u64(&reader);
    struct text files = binary_get_text(&reader);
    if (binary_is_done(&reader) && source.folder.bytes && source.default_socket.bytes &&
        source.default_history.bytes && files.bytes)
        return build(&source,
                     &(struct recipe){"configuration", read_everything, files, .is_expanded = true},
                     error);
    error_set(error, ERROR_BAD_CONFIG, "the configuration bundle is malformed");
    return NULL;
}

struct config *config_from_json(struct text json, struct error *error)
{
    struct config_source source = {.folder = TEXT("/"),
                                   .json = json,
                                   .default_socket = TEXT("/nonexistent/admin.sock"),
                                   .default_history = TEXT("/nonexistent/history"),
                                   .cores = 1};
    return build(&source,
                 &(struct recipe){"configuration", read_everything, TEXT(""), .is_expanded = false},
                 error);
}

size_t config_count_all_certificates(const struct config *config)
{
    size_t count = 0;
    for (size_t i = 0; i < config->listener_count; i++)
        count += config_certificate_count(&config->listeners[i]);
    return count;
}

bool config_trusts_proxy(const struct config *config, const struct ip *ip)
{
    for (size_t i = 0; ip && i < config->trusted_proxy_count; i++)
        if (network_contains(&config->trusted_proxies[i], ip))
            return true;
    return !ip && config->trust_unix_proxies;
}

bool config_texts_cover(struct config_texts selectors, struct text other)
{
    for (size_t i = 0; i < selectors.count; i++)
        if (selector_covers(selectors.items[i], other))
            return true;
    return false;
}

void config_free(struct config *config)
{
    if (config)
        config_store_free(container_of(config, struct config_store, config));
}
