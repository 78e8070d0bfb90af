/* The figures are global, so that a module needs no wiring to report one. */
#include "base/os/activity.h"

#include "base/os/handover.h"
#include "base/util/clock.h"

#define KEPT_BYTES (ACTIVITY_PRESENCE_MEMBERS * sizeof(uint64_t))

static uint64_t values[ACTIVITY_COUNT];

void activity_add(enum activity activity, int64_t change)
{
    values[activity] += (uint64_t)change;
}

void activity_set(enum activity activity, uint64_t value)
{
    values[activity] = value;
}

void activity_count_result(enum activity activity, bool has_succeeded)
{
    values[activity + !has_succeeded]++;
}

void activity_note_config_loaded(void)
{
    values[ACTIVITY_CONFIG_LOADED_MS] = clock_wall_ms();
    values[ACTIVITY_LAST_RELOAD_FAILED] = false;
}

void activity_read(uint64_t out[ACTIVITY_COUNT])
{
    memcpy(out, values, sizeof values);
}

void activity_save(struct buffer *out)
{
    handover_put_struct(out, values, KEPT_BYTES);
}

void activity_restore(struct binary_reader *in)
{
    handover_get_struct(in, values, KEPT_BYTES);
}
