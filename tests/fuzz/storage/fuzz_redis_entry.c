/* Fuzzes everything that a node decodes from Redis: the framing of replies, stream entries and
 * their bodies, notes, and the reply to INFO. */
#include "broker/cluster/entry_codec.h"
#include "broker/cluster/redis/protocol.h"
#include "broker/cluster/redis/server_info.h"
#include "tests/fuzz/fuzz.h"

/* Whatever decodes must encode to something that decodes to the same record. */
static void decode_entry(const struct stream_entry *entry)
{
    struct new_record first, second;
    if (cluster_decode_record(entry, &first) != ENTRY_RECORD)
        return;
    require((first.record.is_binary || text_is_utf8(first.data)) && text_is_printable(first.name));
    struct buffer body = {0};
    struct stream_entry again = {.kind = cluster_encode_record(&body, &first)};
    again.body = buffer_text(&body);
    require(cluster_decode_record(&again, &second) == ENTRY_RECORD);
    const struct record *a = &first.record, *b = &second.record;
    require(a->kind == b->kind && a->is_first == b->is_first && a->ttl_ms == b->ttl_ms &&
            a->digest == b->digest && a->duration_ms == b->duration_ms &&
            first.is_abandoned == second.is_abandoned);
    require(text_equals(a->topics, b->topics) && text_equals(a->key, b->key) &&
            text_equals(first.name, second.name) && text_equals(first.data, second.data));
    require(text_equals(a->settings, b->settings) && text_equals(a->producer, b->producer));
    buffer_free(&body);
}

static void decode_other_values(struct text input)
{
    uint64_t node;
    struct revocation revocation;
    struct stream_filter filter;
    struct new_record note;
    struct event_id id;
    struct redis_server_info info;
    if (cluster_decode_revocation(input, &node, &revocation))
        require_within(revocation.subject, input);
    if (cluster_decode_close(input, &node, &filter)) {
        require_within(filter.topic, input);
        require_within(filter.subject, input);
    }
    if (cluster_decode_note(input, &note))
        require(note.record.topics.length == input.length - NOTE_ID_BYTES - 1);
    if (event_id_parse(input, &id))
        require(input.length < EVENT_ID_BYTES);
    redis_server_info_parse(input, &info);
}

/* A reply must end at the same byte, however it is split. */
static void scan(struct text input)
{
    struct text rest = input;
    enum redis_scan whole = redis_scanner_feed(&(struct redis_scanner){0}, &rest);
    struct redis_scanner scanner = {0};
    enum redis_scan split = REDIS_SCAN_MORE;
    size_t taken = 0;
    while (taken < input.length && split == REDIS_SCAN_MORE)
        split = redis_scanner_feed(&scanner, &(struct text){input.bytes + taken++, 1});
    require(split == whole &&
            (whole == REDIS_SCAN_MALFORMED || taken == input.length - rest.length));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = fuzz_text(data, size);
    scan(input);
    decode_other_values(input);
    decode_entry(&(struct stream_entry){.kind = TEXT("event"), .body = input});
    for (struct stream_entry entry; cluster_take_entry(&input, &entry);)
        decode_entry(&entry);
    return 0;
}
