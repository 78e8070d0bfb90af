/* Implements the calls of reader.h that read the whole log in order, through mappings. */
#pragma once

#include "shm/log/shared_state.h"

struct mapped_reader;

struct mapped_reader *mapped_reader_open(const struct log_shared *shared, int history_fd);
void mapped_reader_close(struct mapped_reader *reader);
struct mapped_reader *log_reader_mapped(const struct log_reader *reader);
