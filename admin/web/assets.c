/* Embeds the files of the status page, and builds its glossary from the tables of causes and end
 * reasons. */
#include "admin/web/assets.h"

#include "base/model/stream_state.h"
#include "base/util/embed.h"

EMBED(asset_html, "admin/web/status/index.html");
EMBED(asset_css, "admin/web/status/status.css");
EMBED(asset_js, "admin/web/status/status.js");
EMBED(asset_icon, "admin/web/status/icon.svg");

#define CAUSE_MEMBER(symbol, name, leak, description) ",\"" name "\":\"" description "\""
#define REASON_MEMBER(symbol, name, description) ",\"" name "\":\"" description "\""

const char asset_glossary[] =
    "{\"ok\":true" STREAM_CAUSES(CAUSE_MEMBER) END_REASONS(REASON_MEMBER) "}\n";
