/* The files of the status page, built into the binary from admin/web/status/. */
#pragma once

extern const char asset_html[], asset_css[], asset_js[], asset_icon[];

/* A JSON object that maps each cause and end reason to its description. */
extern const char asset_glossary[];
