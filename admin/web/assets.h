/* The files of the status page, built into the binary from admin/web/status/. */
#pragma once

#include "base/util/buffer.h"

struct asset {
    const char *path, *type, *content;
};

/* Returns NULL if there is no file with this path. */
const struct asset *asset_find(const char *path);

/* Appends a JSON object that describes each cause, with its advice, and each end reason. */
void assets_write_glossary(struct buffer *out);
