/* Embeds the files of the status page, and builds its glossary from the tables that ssectl uses. */
#include "admin/web/assets.h"

#include "base/model/cause_advice.h"
#include "base/util/embed.h"

#define SCRIPT "text/javascript; charset=utf-8"

/* The columns are the symbol, the path, the file and the content type. */
#define ASSETS(X)                                                     \
    X(index, "/", "index.html", "text/html; charset=utf-8")           \
    X(styles, "/status.css", "status.css", "text/css; charset=utf-8") \
    X(icon, "/icon.svg", "icon.svg", "image/svg+xml")                 \
    MODULE(X, broker)                                                 \
    MODULE(X, chart)                                                  \
    MODULE(X, dom)                                                    \
    MODULE(X, format)                                                 \
    MODULE(X, list)                                                   \
    MODULE(X, main)                                                   \
    MODULE(X, route)                                                  \
    MODULE(X, samples)                                                \
    MODULE(X, stream_table)                                           \
    MODULE(X, view_overview)                                          \
    MODULE(X, view_publishers)                                        \
    MODULE(X, view_refusals)                                          \
    MODULE(X, view_stream)                                            \
    MODULE(X, view_streams)                                           \
    MODULE(X, view_topics)
#define MODULE(X, name) X(name, "/" #name ".js", #name ".js", SCRIPT)

#define X(symbol, path, file, type)     \
    extern const char asset_##symbol[]; \
    EMBED(asset_##symbol, "admin/web/status/" file);
ASSETS(X)
#undef X

static const struct asset assets[] = {
#define X(symbol, path, file, type) {path, type, asset_##symbol},
    ASSETS(X)
#undef X
};

const struct asset *asset_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (strcmp(path, assets[i].path) == 0)
            return &assets[i];
    return NULL;
}

void assets_write_glossary(struct buffer *out)
{
    buffer_append_text(out, TEXT("{\"ok\":true,\"causes\":{"));
    for (enum stream_cause cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++) {
        buffer_printf(out, "%s\"%s\":{\"leak\":%s,\"closing_helps\":%s,\"description\":",
                      cause > CAUSE_NONE + 1 ? "," : "", cause_name(cause),
                      cause_is_leak(cause) ? "true" : "false",
                      cause_advice[cause].closing_helps ? "true" : "false");
        buffer_append_json(out, text_from(cause_description(cause)));
        buffer_append_text(out, TEXT(",\"advice\":"));
        buffer_append_json(out, text_from(cause_advice[cause].text));
        buffer_append_text(out, TEXT("}"));
    }
    buffer_append_text(out, TEXT("},\"reasons\":{"));
    for (enum end_reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        buffer_printf(out, "%s\"%s\":", reason > REASON_NONE + 1 ? "," : "", reason_name(reason));
        buffer_append_json(out, text_from(reason_description(reason)));
    }
    buffer_append_text(out, TEXT("}}\n"));
}
