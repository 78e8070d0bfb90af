/* Idempotency keys, as a key space of the index. Only a 128-bit keyed hash of each is stored, so
 * erasing an event leaves its key in no file. Merges drop the keys that have expired. */
#include "broker/topics/table_internal.h"

#include "base/util/varint.h"

#include <endian.h>
#include <errno.h>

struct stored_key {
    uint64_t time_ms; /* on the steady clock */
    uint64_t posting, digest;
};

struct index_key table_hashed_key(struct topic_table *table, enum key_space space, struct text text,
                                  struct hashed_key *out)
{
    struct hash_key secret = index_writer_shared(table->writer)->hash_key;
    out->bytes[0] = (char)space;
    for (size_t half = 0; half < 2; half++) {
        secret.words[half] = ~secret.words[half];
        uint64_t hash = htole64(hash_text(&secret, text));
        memcpy(out->bytes + 1 + half * sizeof hash, &hash, sizeof hash);
    }
    return index_reader_key(table->index, (struct text){out->bytes, sizeof out->bytes});
}

static struct stored_key decode(struct text value)
{
    struct binary_reader reader = {.rest = value};
    struct stored_key key = {.time_ms = varint_read(&reader)};
    key.posting = varint_read(&reader);
    key.digest = varint_read(&reader);
    return key;
}

bool idempotency_has_expired(struct text value, uint64_t steady_ms)
{
    return decode(value).time_ms + IDEMPOTENCY_WINDOW_MS <= steady_ms;
}

void idempotency_add(struct topic_table *table, const struct record *record)
{
    char value[3 * VARINT_MAX_BYTES];
    char *end = varint_write(value, table_steady_time_of(table, record->time_us / 1000));
    end = varint_write(end, posting_of(record->position, record->list_index));
    end = varint_write(end, record->digest);
    struct text encoded = {value, (size_t)(end - value)};
    if (idempotency_has_expired(encoded, table_steady_ms(table)))
        return;
    struct hashed_key bytes;
    struct index_key key = table_hashed_key(table, KEYS_IDEMPOTENCY, record->key, &bytes);
    table_set(table, &key, encoded);
}

/* Whether the event has been deleted under all of its topics. */
static int is_deleted(struct topic_table *table, uint64_t position, bool *out)
{
    struct log_entry entry;
    enum log_step step = log_writer_read(table->log, position, &entry);
    *out = true;
    if (step != LOG_ENTRY)
        return step == LOG_RETRY ? EAGAIN : 0;
    struct text name;
    for (struct text rest = entry.topics; *out && text_split(&rest, '\n', &name);) {
        enum topic_visibility visibility;
        if (topic_reader_visibility(table->reader, name, position, false, &visibility) != INDEX_OK)
            return EAGAIN;
        *out = visibility == TOPIC_ERASED;
    }
    return 0;
}

int topic_table_find_key(struct topic_table *table, struct text key, uint64_t now_us,
                         struct idempotency_match *out)
{
    *out = (struct idempotency_match){0};
    struct hashed_key bytes;
    struct index_key hashed = table_hashed_key(table, KEYS_IDEMPOTENCY, key, &bytes);
    struct index_value value;
    if (table->state != TABLE_READY || index_reader_get(table->index, &hashed, &value) != INDEX_OK)
        return EAGAIN;
    if (value.length == 0)
        return 0;
    struct stored_key stored = decode(index_value_text(&value));
    uint64_t position = posting_position(stored.posting);
    /* This brings clock_skew_ms up to date. */
    (void)table_steady_ms(table);
    if (idempotency_has_expired(index_value_text(&value),
                                now_us / 1000 - table->totals.clock_skew_ms) ||
        position <= table->summary->gone_through[posting_list(stored.posting)])
        return 0;
    bool was_deleted = false;
    int errnum = table->summary->deleted > position ? is_deleted(table, position, &was_deleted) : 0;
    if (!errnum && !was_deleted)
        *out = (struct idempotency_match){position, stored.digest};
    return errnum;
}
