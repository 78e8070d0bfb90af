/* The order of the arguments here must match the order in which scripts/append.lua takes them. */
#include "broker/cluster/transaction.h"

void transaction_clear(struct transaction *transaction)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        redis_arguments_clear(&transaction->parts[i]);
    transaction->entry_count = transaction->pattern_count = 0;
    transaction->needs_deletions_read = transaction->failed = false;
}

void transaction_free(struct transaction *transaction)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        buffer_free(&transaction->parts[i].bytes);
}

/* Adds the cell's key to a part. A key that is not one of the fixed ones is also declared, which a
 * cluster-mode server requires. */
static void add_key(struct transaction *transaction, enum transaction_part part, struct cell cell)
{
    struct text key = key_name(transaction->keys, cell.key);
    struct text suffix = cell.type == CELL_STRING ? cell.name : TEXT("");
    redis_arguments_add_joined(&transaction->parts[part], key, suffix);
    if (cell.type == CELL_STRING && part != PART_ABSENT_KEYS)
        redis_arguments_add_joined(&transaction->parts[PART_OTHER_KEYS], key, suffix);
}

void transaction_guard_absent(struct transaction *transaction, struct cell cell)
{
    add_key(transaction, PART_ABSENT_KEYS, cell);
}

void transaction_guard_no_timers(struct transaction *transaction, struct text topic)
{
    redis_arguments_add(&transaction->parts[PART_ABSENT_FIELDS], topic);
}

size_t transaction_guard(struct transaction *transaction, struct cell cell, struct text pattern)
{
    static const char *const sources[] = {
        [CELL_STRING] = "string", [CELL_FIELD] = "field", [CELL_DEADLINE] = "deadline"};
    struct redis_arguments *patterns = &transaction->parts[PART_PATTERNS];
    redis_arguments_add(patterns, text_from(sources[cell.type]));
    add_key(transaction, PART_PATTERNS, cell);
    redis_arguments_add(patterns, cell.type == CELL_STRING ? TEXT("") : cell.name);
    redis_arguments_add(patterns, pattern);
    return transaction->pattern_count++;
}

size_t transaction_append(struct transaction *transaction, struct text kind, struct text body)
{
    redis_arguments_add(&transaction->parts[PART_ENTRIES], kind);
    redis_arguments_add(&transaction->parts[PART_ENTRIES], body);
    return transaction->entry_count++;
}

static struct redis_arguments *begin_write(struct transaction *transaction, struct text verb)
{
    redis_arguments_add(&transaction->parts[PART_WRITES], verb);
    return &transaction->parts[PART_WRITES];
}

void transaction_set_id(struct transaction *transaction, struct cell cell, size_t entry,
                        struct text suffix, uint64_t lifetime_ms)
{
    struct redis_arguments *writes = begin_write(transaction, TEXT("id"));
    add_key(transaction, PART_WRITES, cell);
    redis_arguments_add_number(writes, entry);
    redis_arguments_add(writes, suffix);
    redis_arguments_add_number(writes, lifetime_ms);
}

void transaction_set_field(struct transaction *transaction, struct cell cell, struct text prefix,
                           size_t entry)
{
    struct redis_arguments *writes = begin_write(transaction, TEXT("field"));
    add_key(transaction, PART_WRITES, cell);
    redis_arguments_add(writes, cell.name);
    redis_arguments_add(writes, prefix);
    redis_arguments_add_number(writes, entry);
}

void transaction_set_deadline(struct transaction *transaction, struct cell cell, uint64_t after_ms)
{
    struct redis_arguments *writes = begin_write(transaction, TEXT("deadline"));
    add_key(transaction, PART_WRITES, cell);
    redis_arguments_add(writes, cell.name);
    redis_arguments_add_number(writes, after_ms);
}

void transaction_note_deletion(struct transaction *transaction, size_t entry, struct text selector)
{
    struct redis_arguments *writes = begin_write(transaction, TEXT("deletion"));
    redis_arguments_add_number(writes, entry);
    redis_arguments_add_joined(writes, TEXT(NOTE_DELETION), selector);
}

void transaction_call(struct transaction *transaction, const struct text *arguments, size_t count)
{
    struct redis_arguments *writes = begin_write(transaction, TEXT("call"));
    redis_arguments_add_number(writes, count);
    for (size_t i = 0; i < count; i++)
        redis_arguments_add(writes, arguments[i]);
}

void transaction_remove(struct transaction *transaction, struct cell cell)
{
    struct redis_arguments *writes = begin_write(transaction, TEXT("call"));
    bool is_key = cell.type == CELL_STRING;
    redis_arguments_add_number(writes, is_key ? 2 : 3);
    redis_arguments_add(writes, text_from(is_key                    ? "DEL"
                                          : cell.type == CELL_FIELD ? "HDEL"
                                                                    : "ZREM"));
    add_key(transaction, PART_WRITES, cell);
    if (!is_key)
        redis_arguments_add(writes, cell.name);
}

static void add_header(struct transaction *transaction, const struct transaction_header *header)
{
    struct redis_arguments *parts = transaction->parts, *out = &parts[PART_HEADER];
    char id[REDIS_ID_TEXT_BYTES];
    redis_arguments_add_number(out, header->limits.max_events);
    redis_arguments_add_number(out, header->limits.max_bytes);
    redis_arguments_add_number(out, header->limits.max_notes);
    redis_arguments_add(out, header->replication_id);
    redis_arguments_add(out, header->run_id);
    redis_arguments_add_number(out, header->was_promoted);
    redis_arguments_add(out, cluster_id_format(header->seen, id));
    redis_arguments_add_number(out, header->salt);
    redis_arguments_add_number(out, header->serial);
    redis_arguments_add_number(out, header->predecessor);
    redis_arguments_add_number(out, header->due_limit);
    redis_arguments_add(
        out, transaction->needs_deletions_read ? cluster_id_format(header->logged, id) : TEXT(""));
    redis_arguments_add_number(out, parts[PART_ABSENT_KEYS].count);
    redis_arguments_add_number(out, parts[PART_ABSENT_FIELDS].count);
    redis_arguments_add_number(out, transaction->pattern_count);
    redis_arguments_add_number(out, transaction->entry_count);
    /* The protocol's framing is about as large as Redis's own overhead for an entry. */
    redis_arguments_add_number(out, parts[PART_ENTRIES].bytes.length);
}

bool transaction_send(struct transaction *transaction, const struct transaction_header *header,
                      struct redis_client *redis, struct redis_command command)
{
    const struct cluster_script *script = header->script;
    const struct redis_arguments *parts = transaction->parts;
    char digits[DECIMAL_BYTES];
    struct text arguments[3 + APPEND_SCRIPT_KEYS] = {
        header->by_sha1 ? TEXT("EVALSHA") : TEXT("EVAL"),
        header->by_sha1 ? (struct text){script->sha1, sizeof script->sha1}
                        : buffer_text(&script->text),
        text_decimal(APPEND_SCRIPT_KEYS + parts[PART_ABSENT_KEYS].count +
                         parts[PART_OTHER_KEYS].count,
                     digits),
    };
    for (unsigned i = 0; i < APPEND_SCRIPT_KEYS; i++)
        arguments[3 + i] = key_name(transaction->keys, i);
    add_header(transaction, header);
    command.arguments = arguments;
    command.argument_count = COUNT_OF(arguments);
    command.lists = parts;
    command.list_count = PART_COUNT;
    return !transaction->failed && redis_client_send(redis, REDIS_FOR_COMMANDS, &command);
}

struct buffer transaction_take_entries(struct transaction *transaction)
{
    struct buffer entries = transaction->parts[PART_ENTRIES].bytes;
    transaction->parts[PART_ENTRIES] = (struct redis_arguments){0};
    return entries;
}

static struct event_id optional_id(const redisReply *reply)
{
    struct event_id id;
    return cluster_id_parse(redis_reply_text(reply), &id) ? id : (struct event_id){0};
}

bool transaction_parse_result(const redisReply *reply, struct transaction_result *out)
{
    *out = (struct transaction_result){.status = TRANSACTION_SKIPPED};
    if (!redis_reply_is_array(reply, 2) ||
        !cluster_id_parse(redis_reply_text(reply->element[1]), &out->last))
        return false;
    struct text status = redis_reply_text(reply->element[0]);
    if (text_equals(status, TEXT("skipped")))
        return true;
    if (reply->elements < 3 || !redis_reply_is_array(reply->element[2], 0))
        return false;
    out->values = reply->element[2];
    out->status = TRANSACTION_CONFLICT;
    if (text_equals(status, TEXT("conflict")))
        return true;
    if (!text_equals(status, TEXT("done")) || reply->elements < 8 ||
        !text_to_u64(redis_reply_text(reply->element[7]), &out->time_us))
        return false;
    out->status = TRANSACTION_DONE;
    out->first_entry = optional_id(reply->element[3]);
    out->unerased = optional_id(reply->element[4]);
    out->due[0] = reply->element[5];
    out->due[1] = reply->element[6];
    return redis_reply_is_array(out->due[0], 0) && redis_reply_is_array(out->due[1], 0);
}
