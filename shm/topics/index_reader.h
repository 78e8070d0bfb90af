/* Reads the index as one sorted map, by combining its memtables and runs. It knows keys, values and
 * postings; topic_reader.h gives them their meaning. One thread at a time may use a reader. */
#pragma once

#include "shm/topics/shared_state.h"
#include "shm/topics/topic_reader.h"

struct index_reader;

struct index_reader_options {
    size_t cache_bytes;
    bool may_block;
    bool is_master; /* it may read during a rebuild */
};

/* Borrows `shared` and `folder`. Returns NULL if out of memory. */
struct index_reader *index_reader_new(const struct index_shared *shared, int folder,
                                      struct index_reader_options options);
void index_reader_free(struct index_reader *reader);
/* Later reads open them again. */
void index_reader_close_files(struct index_reader *reader);

/* Takes up the master's current view, and closes the files that are not in it. Every other call
 * does this first. Returns INDEX_RETRY during a rebuild. */
enum index_result index_reader_refresh(struct index_reader *reader);

/* True, once, if a call has given INDEX_DAMAGED. */
bool index_reader_take_damage(struct index_reader *reader);

const struct index_summary *index_reader_summary(const struct index_reader *reader);
struct index_key index_reader_key(const struct index_reader *reader, struct text text);

/* The key under which the events with this publisher's id are listed. Other ids may share it.
 * Spaces around the id do not count, because HTTP strips them from Last-Event-ID. */
struct index_key index_reader_id_key(const struct index_reader *reader, struct text id,
                                     struct key_bytes *out);

enum index_result index_reader_get(struct index_reader *reader, const struct index_key *key,
                                   struct index_value *out);

/* As topic_reader_forwards and topic_reader_backwards. */
enum index_result index_reader_walk(struct index_reader *reader, const struct index_key *key,
                                    uint64_t after, uint64_t through, bool backwards,
                                    struct position_page *page);

/* Replaces the content of `out` with the first `limit` keys that sort after `after` and start with
 * `prefix`. Each key is followed by its value, both written with binary_put_text. A key that has no
 * value is included, with an empty one, so that the work is bounded. Sets *done if none is left. */
enum index_result index_reader_scan(struct index_reader *reader, struct text prefix,
                                    struct text after, size_t limit, struct buffer *out,
                                    bool *done);
