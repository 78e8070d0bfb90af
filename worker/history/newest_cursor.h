/* Chooses among several cursors in one request. Some clients send the id that they were started
 * with as well as the last one that they received. */
#pragma once

#include "shm/log/reader.h"

/* Each of `lists` holds ids separated by commas. Returns the newest id that the log knows or may
 * yet receive. If there is none, it returns one of the unknown ids, a well-formed one if possible.
 * The result is empty only if every list is. */
struct text newest_cursor(const struct log_reader *log, const struct text *lists, size_t count);
