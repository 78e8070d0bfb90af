/* The durable streams' states and producers, as two key spaces of the index. Only a keyed hash of a
 * producer's id is stored, so erasing a stream leaves the id in no file. Merges drop the producers
 * of streams that are gone. */
#include "broker/topics/table_internal.h"

#include "base/util/varint.h"

#include <errno.h>

struct stored_producer {
    uint64_t epoch, sequence, generation;
    struct text name; /* of its stream */
};

static struct stored_producer decode_producer(struct text value)
{
    struct binary_reader reader = {.rest = value};
    struct stored_producer producer = {.epoch = varint_read(&reader)};
    producer.sequence = varint_read(&reader);
    producer.generation = varint_read(&reader);
    producer.name = reader.rest;
    return producer;
}

static void store_producer(struct topic_table *table, struct text name, uint64_t generation,
                           const struct durable_producer *producer)
{
    char value[3 * VARINT_MAX_BYTES + DURABLE_NAME_MAX_BYTES];
    char *end = varint_write(value, producer->epoch);
    end = varint_write(end, producer->sequence);
    end = varint_write(end, generation);
    end += text_copy(end, name).length;
    struct durable_producer_key name_bytes;
    struct hashed_key bytes;
    struct index_key key =
        table_hashed_key(table, KEYS_PRODUCER,
                         durable_producer_key(name, generation, producer->id, &name_bytes), &bytes);
    table_set(table, &key, (struct text){value, (size_t)(end - value)});
}

static void set_view(struct topic_table *table, struct text name, struct text value)
{
    struct key_bytes bytes;
    struct index_key key = index_reader_key(table->index, durable_view_key(name, &bytes));
    table_set(table, &key, value);
}

void durable_apply_record(struct topic_table *table, struct topic *topic,
                          const struct record *record)
{
    struct text name = topic->key.text;
    struct durable_state state;
    if (name.length > DURABLE_NAME_MAX_BYTES || !durable_state_decode(record->settings, &state))
        return;
    topic->row.settings = record->position;
    struct index_value view;
    durable_view_encode(&topic->row, record->settings, &view);
    forks_follow_state(table, topic, &state);
    set_view(table, name, index_value_text(&view));
    struct durable_producer producer;
    if (durable_producer_decode(record->producer, &producer))
        store_producer(table, name, state.generation, &producer);
}

/* The log then compacts the record's segment in its next erasure. If the record outlived the
 * stream's deletion, a rebuild of the index would bring the stream back. */
static void release_settings(struct topic_table *table, uint64_t position)
{
    log_writer_release(table->log, &(struct record){.kind = RECORD_SETTINGS,
                                                    .list_index = LOG_DURABLE_LIST,
                                                    .position = position});
}

void durable_follow_row(struct topic_table *table, const struct topic *topic)
{
    const struct topic_row *before = &topic->stored;
    if (before->settings == 0 || before->settings == topic->row.settings)
        return;
    if (before->settings != before->created && before->settings != before->last_event &&
        before->settings != before->end)
        release_settings(table, before->settings);
    if (before->created != topic->row.created)
        release_settings(table, before->created);
    if (topic->row.settings == 0) {
        forks_follow_deletion(table, topic->key.text);
        set_view(table, topic->key.text, TEXT(""));
    }
}

bool durable_producer_is_void(struct index_reader *index, struct text value)
{
    struct stored_producer producer = decode_producer(value);
    struct durable_view view;
    return durable_view_load(index, producer.name, &view) == INDEX_OK &&
           (view.position == 0 || view.state.generation != producer.generation);
}

int topic_table_durable(struct topic_table *table, struct text name, struct durable_view *out)
{
    bool is_found = table->state == TABLE_READY &&
                    durable_view_load(table->index, name, out) == INDEX_OK && out->position > 0;
    return is_found ? 0 : EAGAIN;
}

int topic_table_producer(struct topic_table *table, struct text key, struct durable_producer *out,
                         bool *is_known)
{
    struct hashed_key bytes;
    struct index_key hashed = table_hashed_key(table, KEYS_PRODUCER, key, &bytes);
    struct index_value value;
    if (table->state != TABLE_READY || index_reader_get(table->index, &hashed, &value) != INDEX_OK)
        return EAGAIN;
    struct stored_producer stored = decode_producer(index_value_text(&value));
    *out = (struct durable_producer){.epoch = stored.epoch, .sequence = stored.sequence};
    *is_known = value.length > 0;
    return 0;
}
