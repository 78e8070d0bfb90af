/* Checks the log's files for damage, and changes nothing. It reads formats 1 and 2. */
#pragma once

#include "broker/log/writer.h"

/* Collects the results of a check. Set `on_damage`, and leave the rest zero. */
struct log_inspection {
    /* Gets a file's name, and a sentence about what is wrong with it. */
    void (*on_damage)(const char *name, const char *problem);
    uint64_t problems;

    uint64_t segments, events, bytes;
    uint64_t newest_us; /* the time of the newest record; 0 if there is none */
    bool is_format_1, is_backup;
};

void log_inspection_report(struct log_inspection *inspection, const char *name, const char *format,
                           ...) __attribute__((format(printf, 3, 4)));

/* Like log_writer_open, but neither creates nor locks the folder, and needs no write access. The
 * result may be used only with log_point_resume, log_inspect, log_writer_folder and
 * log_writer_close. */
struct log_writer *log_writer_open_read_only(const struct config *config, struct error *error);

/* Reads every record. Returns false if the folder holds no file of a log. Blocks. */
bool log_inspect(struct log_writer *writer, struct log_inspection *inspection);
