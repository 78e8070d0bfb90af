/* The readers of the history folder: the head, the checkpoint, a point, offsets files and segments.
 * Each input is a list of changes to a valid folder, with or without a corrected CRC, which no
 * fuzzer would guess. The log is then started, read, written to, compacted and evicted. */
#include "base/os/logging.h"
#include "base/util/clock.h"
#include "broker/log/compaction/compaction.h"
#include "broker/log/point.h"
#include "tests/fuzz/storage/sample_folder.h"

#define SAMPLE_RECORDS 24

static const struct text selector = {"kept", 4};
static const struct config_class class = {
    .topics = {&selector, 1}, .max_bytes = 8192, .max_age_ms = 3600000, .keep = KEEP_ALL};
static const struct config config = {.history = {.dir = path,
                                                 .max_bytes = 8192,
                                                 .max_age_ms = 3600000,
                                                 .classes = &class,
                                                 .class_count = 1}};
static uint32_t secret;

static void append(struct log_writer *writer, uint8_t kind, const char *topic)
{
    struct record record = {.kind = kind, .topics = text_from(topic), .time_us = clock_wall_us()};
    if (log_writer_append(writer, &record, TEXT_ABSENT, TEXT("data")) || log_writer_write(writer) ||
        log_writer_commit(writer))
        log_writer_roll_back(writer);
}

static void compact(struct log_writer *writer, uint64_t suspect)
{
    struct plan plan;
    log_writer_suspect(writer, suspect);
    for (int i = 0; i < 4 && plan_choose(writer, &plan); i++) {
        struct compaction *compaction = compaction_new(writer, &plan);
        while (compaction_step(compaction) < COMPACTION_DONE) {
            compaction_work(compaction);
            compaction_advance(compaction);
        }
        compaction_free(compaction);
    }
}

static void make_sample(void)
{
    struct error error;
    require(mkdtemp(path) && atexit(remove_folder) == 0);
    logging_configure(LEVEL_ERROR, false);
    struct log_writer *writer = log_writer_open(&config, &error);
    require(writer && log_writer_recover(writer, NULL, &error));
    for (int i = 0; i < SAMPLE_RECORDS - 4; i++)
        append(writer, i == 5 ? RECORD_DELETE : RECORD_EVENT, i % 3 ? "kept" : "other");
    writer->lists[1].segments[0]->needs_repair = true;
    compact(writer, 0);
    struct log_point *point = log_point_new(writer);
    require(point && log_point_sync(point) == 0);
    buffer_append_text(&sample[0].content, log_point_bytes(point));
    log_point_finish(writer, point, true);
    for (int i = 0; i < 4; i++)
        append(writer, i == 1 ? RECORD_LOST_RANGE : RECORD_EVENT, "kept");
    secret = writer->secret;
    require(log_writer_finish(writer) == 0);
    log_writer_close(writer);
    empty_folder(true);
}

static void correct_crcs(const struct sample_file *original, struct buffer *content)
{
    if (!strstr(original->name, LOG_SEGMENT_SUFFIX)) {
        content->length -= 4;
        log_file_append_crc(content);
        return;
    }
    for (size_t at = LOG_FILE_HEADER_BYTES; at < content->length;) {
        struct buffer through_record = *content;
        through_record.length = at + record_length_at(original->content.bytes + at);
        record_end(&through_record, at);
        record_add_secret(content->bytes + at, secret);
        at = through_record.length;
    }
}

/* A change is four bytes: the file, a 16-bit offset and the new byte. */
static void change(size_t index, struct text input, struct buffer *content)
{
    const uint8_t *bytes = (const uint8_t *)input.bytes;
    buffer_append_text(content, buffer_text(&sample[index].content));
    bool keeps_bad_crc = index == 0;
    for (size_t at = 0; at + 4 <= input.length; at += 4) {
        if ((bytes[at] & 0x7f) % file_count != index)
            continue;
        content->bytes[(size_t)(bytes[at + 1] | bytes[at + 2] << 8) % content->length] =
            (char)bytes[at + 3];
        keeps_bad_crc = keeps_bad_crc || bytes[at] & 0x80;
    }
    if (!keeps_bad_crc)
        correct_crcs(&sample[index], content);
}

static void use(struct log_writer *writer)
{
    for (int round = 0; round < 2; round++) {
        append(writer, RECORD_EVENT, "kept");
        for (uint64_t position = 1; position <= SAMPLE_RECORDS + 2; position++) {
            struct log_entry entry;
            require(log_writer_read(writer, position, &entry) != LOG_ENTRY ||
                    entry.position == position);
        }
        compact(writer, 2);
    }
    log_writer_evict(writer, UINT64_MAX / 2, SIZE_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (file_count == 1)
        make_sample();
    struct text input = fuzz_text(data, size);
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    struct buffer content = {0};
    for (size_t i = file_count; i-- > 0;) {
        buffer_clear(&content);
        change(i, input, &content);
        require(i == 0 ||
                log_file_replace(folder, sample[i].name, buffer_text(&content), false) == 0);
    }
    close(folder);

    struct error error;
    struct log_writer *writer = log_writer_open(&config, &error);
    if (writer && size % 2 == 0)
        (void)log_point_resume(writer, buffer_text(&content));
    if (writer && log_writer_recover(writer, NULL, &error))
        use(writer);
    log_writer_close(writer);
    buffer_free(&content);
    empty_folder(false);
    return 0;
}
