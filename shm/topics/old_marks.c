/* Hashes a name as format 1 did, and looks for its mark or else its set's floor. */
#include "shm/topics/old_marks.h"

#include "base/util/varint.h"

static struct text make_key(char kind, uint64_t number, struct key_bytes *out)
{
    out->bytes[0] = KEYS_OLD_MARK;
    out->bytes[1] = kind;
    return (struct text){out->bytes, (size_t)(varint_write(out->bytes + 2, number) - out->bytes)};
}

struct text old_mark_key(uint64_t hash, struct key_bytes *out)
{
    return make_key('m', hash, out);
}

struct text old_floor_key(uint64_t set, struct key_bytes *out)
{
    return make_key('f', set, out);
}

static enum index_result get_position(struct index_reader *index, struct text text, uint64_t *out)
{
    struct index_key key = index_reader_key(index, text);
    struct index_value value;
    enum index_result result = index_reader_get(index, &key, &value);
    if (result == INDEX_OK)
        *out = varint_read(&(struct binary_reader){.rest = index_value_text(&value)});
    return result;
}

enum index_result old_mark_find(struct index_reader *index, struct text selector,
                                struct old_mark *out)
{
    const struct index_summary *summary = index_reader_summary(index);
    *out = (struct old_mark){.is_certain = true};
    if (text_equals(selector, TEXT("*"))) {
        out->position = summary->old_marks_through;
        return INDEX_OK;
    }
    struct hash_key secret = {{summary->old_marks_key[0], summary->old_marks_key[1]}};
    if (selector_is_wildcard(selector)) {
        selector.length--;
        secret.words[1] = ~secret.words[1];
    }
    uint64_t hash = max_u64(1, hash_text(&secret, selector));
    struct key_bytes bytes;
    enum index_result result = get_position(index, old_mark_key(hash, &bytes), &out->position);
    if (result != INDEX_OK || out->position > 0)
        return result;
    out->is_certain = false;
    return get_position(index, old_floor_key(hash % OLD_MARK_SETS, &bytes), &out->position);
}
