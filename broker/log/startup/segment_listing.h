/* Lists the history folder at start-up, and puts its segments into the writer's lists. It reads
 * only their headers. */
#pragma once

#include "broker/log/writer_internal.h"

/* Also settles the folder's secret, if the head and the checkpoint did not. Changes no file: those
 * that a crash left behind are added to the writer's `files_to_delete`. */
bool segment_listing_load(struct log_writer *writer, struct error *error);
