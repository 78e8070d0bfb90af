/* sse-broker --verify: checks a history folder or a backup, and changes nothing in it. */
#pragma once

#include <stdbool.h>

/* Prints a summary to standard output, and each problem to standard error. Returns true if the
 * folder is an intact history. */
bool verify_history(const char *dir);
