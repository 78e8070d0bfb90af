/* The files of the status page, built into the binary from admin/web/status/. */
#pragma once

extern const char asset_html[], asset_css[], asset_js[], asset_icon[];

/* JSON: what each cause and reason means. */
extern const char asset_glossary[];
