/* Writes `watch` lines directly into each connection's output buffer. Replies are appended whole,
 * so a line never lands inside one. */
#include "admin/commands/watch_output.h"

#include "admin/streams/stream_json.h"
#include "base/util/clock.h"

#include <event2/event.h>
#include <inttypes.h>

static struct buffer *begin_line(struct watcher *watcher, const char *change, uint64_t ago_ms)
{
    event_active(watcher->wake, 0, 0);
    buffer_printf(&watcher->output->lines, "{\"event\":\"%s\",\"time_ms\":%" PRIu64 ",", change,
                  clock_since(clock_wall_ms(), ago_ms));
    return &watcher->output->lines;
}

static bool is_behind(const struct watcher *watcher)
{
    return output_buffer_backlog(watcher->output) >= OUTPUT_BUFFER_FULL_BYTES / 2;
}

/* Writes the pending `missed` line, but only once the buffer is less than half full. A slow reader
 * then gets long runs of lines, instead of a `missed` line after every line. */
static void report_missed(struct watcher *watcher)
{
    if (watcher->missed == 0 || is_behind(watcher))
        return;
    buffer_printf(begin_line(watcher, "missed", 0), "\"count\":%" PRIu64 "}\n", watcher->missed);
    watcher->missed = 0;
}

/* Returns true if a line may be written now. Otherwise counts the line as missed. */
static bool admit_line(struct watcher *watcher)
{
    report_missed(watcher);
    if (watcher->missed == 0 && !output_buffer_is_full(watcher->output))
        return true;
    watcher->missed++;
    return false;
}

void watchers_report_change(struct list *watchers, const struct admin *admin, const char *change,
                            const struct stream_info *info, uint64_t at_ms)
{
    list_for_each (node, watchers) {
        struct watcher *watcher = container_of(node, struct watcher, node);
        if (!filter_matches(&watcher->filter, info) || !admit_line(watcher))
            continue;
        uint64_t now_ms = clock_monotonic_ms();
        struct buffer *out = begin_line(watcher, change, clock_since(now_ms, at_ms));
        stream_json_append_members(out, admin, info, now_ms);
        buffer_append_text(out, TEXT("}\n"));
    }
}

void watchers_report_worker_died(struct list *watchers, pid_t pid, uint64_t streams)
{
    list_for_each (node, watchers) {
        struct watcher *watcher = container_of(node, struct watcher, node);
        if (admit_line(watcher))
            buffer_printf(begin_line(watcher, "worker_died", 0),
                          "\"worker\":%ld,\"streams\":%" PRIu64 "}\n", (long)pid, streams);
    }
}

void watchers_add_missed(struct list *watchers, uint64_t count)
{
    list_for_each (node, watchers) {
        struct watcher *watcher = container_of(node, struct watcher, node);
        watcher->missed += count;
        report_missed(watcher);
    }
}

bool watchers_are_all_behind(const struct list *watchers)
{
    list_for_each (node, watchers)
        if (!is_behind(container_of(node, struct watcher, node)))
            return false;
    return true;
}
