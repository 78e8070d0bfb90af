/* The topic table, opened from a changed manifest: its runs, its summary and totals, the timers'
 * cursor and the unfinished deletions. Each input is a list of changes to a valid manifest, whose
 * CRC is then corrected. The table is started, asked about its topics, and written to. */
#include "base/os/logging.h"
#include "base/util/clock.h"
#include "broker/topics/manifest.h"
#include "broker/topics/topic_table.h"
#include "tests/fuzz/storage/sample_folder.h"

#include <event2/event.h>

#define TURNS 4

static const char *const topics[] = {"a/1", "a/2", "b", "few"};
static const struct text selector = {"few", 3};
static const struct config_class class = {
    .topics = {&selector, 1}, .max_bytes = 8192, .max_age_ms = 3600000, .max_events = 1};
static const struct config config = {.history = {.dir = path,
                                                 .max_bytes = 8192,
                                                 .max_age_ms = 3600000,
                                                 .forget_after_ms = 3600000,
                                                 .classes = &class,
                                                 .class_count = 1}};
static struct event_base *base;

static void append(struct log_writer *log, uint8_t kind, const char *topic)
{
    struct record record = {.kind = kind, .topics = text_from(topic), .time_us = clock_wall_us()};
    if (kind == RECORD_EVENT) {
        record.key = record.topics;
        record.duration_ms = 1;
    }
    if (log_writer_append(log, &record, TEXT_ABSENT, TEXT("data")) || log_writer_write(log) ||
        log_writer_commit(log))
        log_writer_roll_back(log);
}

static void on_expired(void *context, struct text topic, const struct topic_row *row,
                       enum topic_timer timer)
{
    (void)context, (void)row, (void)timer;
    require(topic.length > 0);
}

static void on_deleted(void *context, uint64_t position, uint64_t count)
{
    (void)context, (void)position, (void)count;
}

static void make_sample(void)
{
    struct error error;
    require(mkdtemp(path) && atexit(remove_folder) == 0 && (base = event_base_new()));
    logging_configure(LEVEL_ERROR, false);
    struct log_writer *log = log_writer_open(&config, &error);
    require(log);
    struct topic_table *table = topic_table_open(base, log, &config, TEXT_ABSENT, &error);
    require(table);
    for (size_t i = 0; i < 3 * COUNT_OF(topics); i++)
        append(log, RECORD_EVENT, topics[i % COUNT_OF(topics)]);
    /* The loop never runs here, so this deletion is saved unfinished. */
    append(log, RECORD_DELETE, "a/*");
    require(topic_table_save(table) == 0);
    topic_table_close(table);
    require(log_writer_finish(log) == 0);
    log_writer_close(log);
    empty_folder(true);
}

/* A change is three bytes: a 16-bit offset and the new byte. */
static void change(struct text input, struct buffer *content)
{
    const uint8_t *bytes = (const uint8_t *)input.bytes;
    require(content->bytes && content->length > sizeof(uint32_t));
    content->length -= sizeof(uint32_t);
    for (size_t at = 0; at + 3 <= input.length; at += 3)
        content->bytes[(size_t)(bytes[at] | bytes[at + 1] << 8) % content->length] =
            (char)bytes[at + 2];
    log_file_append_crc(content);
}

static void write_folder(struct text input)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    for (size_t i = 1; i < file_count; i++) {
        struct buffer content = {0};
        buffer_append_text(&content, buffer_text(&sample[i].content));
        if (strcmp(sample[i].name, MANIFEST_FILE) == 0)
            change(input, &content);
        require(log_file_replace(folder, sample[i].name, buffer_text(&content), false) == 0);
        buffer_free(&content);
    }
    close(folder);
}

static void use(struct topic_table *table, struct log_writer *log)
{
    topic_table_listen(
        table, &(struct topic_table_listener){.expired = on_expired, .deleted = on_deleted});
    for (size_t turn = 0; turn < TURNS; turn++) {
        struct text topic = text_from(topics[turn % COUNT_OF(topics)]);
        struct topic_row row;
        struct idempotency_match match;
        (void)topic_table_get(table, topic, &row);
        (void)topic_table_find_key(table, topic, clock_wall_us(), &match);
        append(log, RECORD_EVENT, topic.bytes);
        event_base_loop(base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
        topic_table_finish_deletions(table, 10);
    }
    log_writer_evict(log, UINT64_MAX / 2, SIZE_MAX);
    (void)topic_table_save(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (file_count == 1)
        make_sample();
    write_folder(fuzz_text(data, size));
    struct error error;
    struct log_writer *log = log_writer_open(&config, &error);
    require(log);
    struct topic_table *table = topic_table_open(base, log, &config, TEXT_ABSENT, &error);
    if (table)
        use(table, log);
    topic_table_close(table);
    log_writer_close(log);
    empty_folder(false);
    return 0;
}
