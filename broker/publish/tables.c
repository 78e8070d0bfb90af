/* Passes each of the log's records to the tables that care about it. */
#include "broker/publish/tables.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"

#include <errno.h>
#include <event2/event.h>

#define SWEEP_MS 1000
#define KEYS_A_SWEEP 20000
#define SWEEPS_FOR_REVOCATIONS 30

static void on_removed(void *context, const struct record *record)
{
    struct ledger *ledger = context;
    dedup_remove(&ledger->dedup, record);
    struct text name;
    for (struct text rest = record->topics;
         record_is_entry(record) && text_split(&rest, '\n', &name);) {
        struct topic *topic = catalog_find(&ledger->catalog, name);
        if (!topic)
            continue;
        topic_subtract(topic, record);
        waits_release(&ledger->waits, topic, record);
        catalog_prune(&ledger->catalog, topic);
    }
}

static bool on_added(void *context, const struct record *record)
{
    struct ledger *ledger = context;
    if (!record_is_entry(record))
        return true;
    if (!catalog_add(&ledger->catalog, record))
        return false;
    if (dedup_add(&ledger->dedup, record) && waits_prepare(&ledger->waits, record))
        return true;
    on_removed(ledger, record);
    return false;
}

static void on_committed(void *context, const struct record *record)
{
    struct ledger *ledger = context;
    if (record_is_entry(record))
        waits_commit(&ledger->waits, record);
}

static void note_revocation(void *context, const struct revocation *revocation)
{
    struct ledger *ledger = context;
    struct record note = revocation_to_note(revocation);
    notes_add(&ledger->notes, &note);
}

static void restate(void *context)
{
    struct ledger *ledger = context;
    revocations_each(&ledger->revocations, note_revocation, ledger);
    waits_restate(&ledger->waits);
}

static bool restore(void *context, const struct record *note)
{
    struct ledger *ledger = context;
    if (note->kind == RECORD_FINISH_TIMER)
        return waits_restore(&ledger->waits, note);
    if (note->kind == RECORD_REVOCATION) {
        struct revocation revocation = revocation_from_note(note);
        return revocations_add(&ledger->revocations, &revocation) != REVOCATION_NO_ROOM;
    }
    return true;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct ledger *ledger = context;
    dedup_expire(&ledger->dedup, clock_wall_us(), KEYS_A_SWEEP);
    if (++ledger->sweeps % SWEEPS_FOR_REVOCATIONS == 0)
        revocations_each(&ledger->revocations, NULL, NULL);
    notes_save(&ledger->notes, NULL, NULL);
}

static int start(struct ledger *ledger, struct event_base *base, int folder, struct disk *janitor)
{
    struct hash_key key;
    if (!random_fill(&key, sizeof key))
        return errno;
    ledger->catalog.key = ledger->revocations.key = key;
    dedup_init(&ledger->dedup, &key);
    ledger->notes =
        (struct notes){.janitor = janitor, .folder = folder, .restate = restate, .context = ledger};
    ledger->waits.catalog = &ledger->catalog;
    ledger->waits.notes = &ledger->notes;
    ledger->sweep = event_new(base, -1, EV_PERSIST, on_sweep, ledger);
    if (!waits_init(&ledger->waits, base) || !ledger->sweep ||
        !loop_set_timer(ledger->sweep, SWEEP_MS))
        return ENOMEM;
    return notes_load(folder, restore, ledger);
}

bool ledger_open(struct ledger *ledger, struct event_base *base, struct log_writer *writer,
                 struct disk *janitor, struct error *error)
{
    int error_number = start(ledger, base, log_writer_folder(writer), janitor);
    if (error_number)
        return error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot load the notes: %s",
                         strerror(error_number));
    struct log_observer observer = {
        .context = ledger,
        .added = on_added,
        .withdrawn = on_removed,
        .committed = on_committed,
        .evicted = on_removed,
    };
    if (!log_writer_recover(writer, &observer, error))
        return false;
    waits_restored(&ledger->waits, log_writer_shared(writer)->committed);
    dedup_expire(&ledger->dedup, clock_wall_us(), SIZE_MAX);
    return true;
}

void ledger_close(struct ledger *ledger)
{
    if (ledger->sweep)
        event_free(ledger->sweep);
    waits_free(&ledger->waits);
    catalog_free(&ledger->catalog);
    dedup_free(&ledger->dedup);
    revocations_free(&ledger->revocations);
    notes_free(&ledger->notes);
}

enum revocation_result ledger_revoke(struct ledger *ledger, const struct revocation *revocation)
{
    enum revocation_result result = revocations_add(&ledger->revocations, revocation);
    if (result == REVOCATION_NEW)
        note_revocation(ledger, revocation);
    return result;
}
