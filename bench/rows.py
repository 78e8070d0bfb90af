"""What the tables show, and each row's target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """In the comparison the reference is Nchan's figure; elsewhere it is that of `baseline`."""

    title: str
    scenario: str
    metric: str
    baseline: str | None = None  # another scenario, with the same metric
    under: float | None = None  # target: the figure itself
    advantage: float | None = None  # target: Nchan's figure over ours is at least this
    within: float | None = None  # target: our figure over the baseline's is at most this
    added: bool = False  # show the difference from the baseline, not the ratio


# Lower is better in every row.
COMPARISON = [
    Row("Idle HTTP/1.1: memory per stream", "idle", "stream_bytes", advantage=10, under=850),
    Row("Idle HTTP/1.1: total memory", "idle", "total_mb", under=20),
    Row("Idle HTTP/2: memory per stream", "idle-h2", "stream_bytes", advantage=5, under=900),
    Row("Idle TLS: memory per stream", "idle-tls", "stream_bytes", advantage=1.4, under=12_000),
    Row("Burst, 64 in flight: CPU per delivery", "burst-64", "cpu_us", advantage=20),
    Row("Burst, 16 in flight: CPU per delivery", "burst-16", "cpu_us"),
    Row("Burst, 4 in flight: CPU per delivery", "burst-4", "cpu_us"),
    Row("Burst, 1 in flight: CPU per delivery", "burst-1", "cpu_us"),
    Row("Burst, 64, Nchan with Nagle: CPU per delivery", "burst-nagle", "cpu_us"),
    Row("Burst over TLS: CPU per delivery", "burst-tls", "cpu_us", advantage=1),
    Row("Burst over HTTP/2: CPU per delivery", "burst-h2", "cpu_us", advantage=1),
    Row("Paced: CPU per delivery", "paced", "cpu_us", advantage=1.15),
    Row("Paced: p99 latency", "paced", "p99_ms", advantage=1),
    Row("Paced over TLS: CPU per delivery", "paced-tls", "cpu_us", advantage=1),
    Row("Paced over TLS: p99 latency", "paced-tls", "p99_ms", advantage=1),
    Row("Paced over HTTP/2: CPU per delivery", "paced-h2", "cpu_us", advantage=1),
    Row("Paced over HTTP/2: p99 latency", "paced-h2", "p99_ms", advantage=1),
    Row("Unicast: CPU per event", "unicast", "cpu_us", advantage=2.5),
    Row("Unicast, unpipelined: CPU per event", "unicast-unpipelined", "cpu_us", advantage=1),
    Row("Unicast, 64 publishers: CPU per event", "unicast-many", "cpu_us", advantage=1.6),
    Row("1,000 answers: CPU per token", "answers", "cpu_us", advantage=2),
    Row("1,000 answers: p99 latency", "answers", "p99_ms"),
    Row("Churn: CPU per stream", "churn", "cpu_us", advantage=1),
    Row("Non-readers: growth in memory", "non-readers", "growth_mb", under=15),
    Row("Non-readers: kernel socket memory", "non-readers", "kernel_mb", under=10),
    Row("Non-readers: the readers' p99 latency", "non-readers", "p99_ms", under=50),
    Row("Non-readers: left unpublished, of 50 MB", "non-readers", "unpublished_mb"),
]


def publishing_rows(title: str, scenario: str, baseline: str | None = None) -> list[Row]:
    return [
        Row(f"{title}: events, 256 in flight", scenario, "per_second"),
        Row(f"{title}: events, one at a time", scenario, "unpipelined_per_second"),
        Row(f"{title}: median latency", scenario, "p50_ms", baseline, added=True),
        Row(f"{title}: p99 latency", scenario, "p99_ms", baseline, added=True),
    ]


def restart_rows(title: str, scenario: str, baseline: str | None = None) -> list[Row]:
    within = 10 if baseline else None
    twice = 2 if baseline else None

    def start_up(what: str, metric: str, under: int) -> Row:
        return Row(f"{title}: {what}", scenario, metric, baseline, under=under, within=twice)

    return [
        Row(f"{title}: events retained", scenario, "history_events", baseline),
        start_up("start-up", "start_ms", under=300),
        start_up("start-up after a kill", "start_after_kill_ms", under=1000),
        start_up("replacing a worker", "worker_ms", under=1000),
        Row(f"{title}: pause in publishing", scenario, "pause_ms", baseline),
        Row(f"{title}: memory", scenario, "total_mb", baseline, within=within),
        Row(f"{title}: memory without mapped files", scenario, "without_files_mb", baseline),
    ]


def upgrade_rows(title: str, scenario: str) -> list[Row]:
    return [
        Row(f"{title}: longest pause in ten upgrades", scenario, "longest_pause_ms", under=100),
        Row(f"{title}: one upgrade takes", scenario, "upgrade_ms"),
    ]


def hold_rows(title: str, scenario: str) -> list[Row]:
    return [
        Row(f"{title}: total memory", scenario, "total_mb"),
        Row(f"{title}: the fullest worker, above an even share", scenario, "imbalance_percent"),
        Row(f"{title}: one event reaches all in", scenario, "broadcast_ms"),
        Row(f"{title}: slowest `stats`", scenario, "stats_ms"),
        Row(f"{title}: slowest `stuck`", scenario, "stuck_ms"),
    ]


def full_history_rows(title: str, scenario: str) -> list[Row]:
    return [
        Row(f"{title}: peak memory, with a restart", scenario, "peak_mib", under=64),
        Row(f"{title}: CPU per event", scenario, "cpu_us"),
        Row(f"{title}: the index on disk", scenario, "index_mb"),
        Row(f"{title}: start-up after a kill", scenario, "start_after_kill_ms", under=1000),
    ]


def durable_rows(title: str, scenario: str, metric: str, under: float) -> list[Row]:
    title = f"Durable Streams, {title}"
    return [
        Row(title, scenario, metric),
        Row(f"{title}: the Node reference server", scenario, f"reference_{metric}"),
        Row(f"{title}: ours over the reference's", scenario, "share_percent", under=under),
    ]


BROKER_ALONE = [
    Row("Burst, 64 in flight: events in one read", "burst-64", "events_per_read"),
    Row("Burst, 64 in flight: deliveries", "burst-64", "per_second"),
    *publishing_rows("Admin socket, `periodic`", "admin-periodic"),
    *publishing_rows("Admin socket, `always`", "admin-always"),
    *publishing_rows("Cluster", "cluster", baseline="admin-periodic"),
    Row("Audit of 100,000 streams: share of a core", "audit", "audit_percent", under=3),
    Row("Audit: longest slice, in CPU time", "audit", "longest_slice_ms", under=10),
    Row("Audit: longest slice, in elapsed time", "audit", "longest_slice_wall_ms"),
    Row("Audit: CPU of all processes, with heartbeats", "audit", "tree_percent"),
    Row("100,000 streams: a sorted page, oldest first", "listings", "oldest_first_ms"),
    Row("100,000 streams: a sorted page, newest first", "listings", "newest_first_ms"),
    Row("100,000 streams: a search", "listings", "search_ms"),
    Row("Compaction of a full default history: time", "compaction", "compaction_ms"),
    Row("Compaction: live subscribers' p99 before it", "compaction", "calm_p99_ms"),
    Row("Compaction: live subscribers' p99 during it", "compaction", "p99_ms", under=20),
    *restart_rows("Default history", "restart"),
    *restart_rows("Ten times the history", "restart-10x", baseline="restart"),
    *upgrade_rows("Default history, 10,000 streams", "upgrade"),
    *upgrade_rows("Ten times the history, 10,000 streams", "upgrade-10x"),
    Row("A million topics: memory", "million-topics", "without_files_mib", under=64),
    Row("A million topics: the largest worker", "million-topics", "worker_mib", under=16),
    *full_history_rows("Full of tiny events", "full-tiny-events"),
    *full_history_rows("Full of new topics", "full-new-topics"),
    Row("/events, 1 in flight: CPU per delivery", "mercure-events-1", "cpu_us"),
    Row("The same on the hub", "mercure-fan-out-1", "cpu_us", "mercure-events-1", within=1.1),
    Row("/events, 64 in flight: CPU per delivery", "mercure-events-64", "cpu_us"),
    Row("The same on the hub", "mercure-fan-out-64", "cpu_us", "mercure-events-64", within=1.1),
    Row("100 URI templates: CPU per update", "mercure-templates-100", "cpu_us"),
    Row("10,000 templates", "mercure-templates-10000", "cpu_us", "mercure-templates-100", within=2),
    Row("100 URL patterns: CPU per update", "mercure-patterns-100", "cpu_us"),
    Row("10,000 patterns", "mercure-patterns-10000", "cpu_us", "mercure-patterns-100", within=2),
    Row("No tenants, a full history: CPU per event", "tenants-off", "cpu_us"),
    Row("10,000 tenants, each at its budget", "tenants-budgets", "cpu_us", "tenants-off"),
    Row("10,000 tenants in a full class", "tenants-full-class", "cpu_us", "tenants-off"),
    Row("One of 10,000 tenants floods a full class", "tenants-flood", "cpu_us", "tenants-off"),
    *durable_rows("CPU per append", "durable-appends", "cpu_us", under=20),
    *durable_rows("memory per SSE reader", "durable-sse", "reader_bytes", under=10),
    *durable_rows("memory per long poll", "durable-long-poll", "reader_bytes", under=10),
    Row("Beside 100 replays: a live stream's p99", "replay-beside-live", "p99_ms", under=20),
    Row("Beside 100 replays: events replayed", "replay-beside-live", "replayed_per_second"),
    Row("`replay=latest`: CPU per value, 1,000 topics", "latest", "cpu_us"),
    Row("`replay=latest`: 100,000 topics", "latest-topics", "cpu_us", "latest", within=2),
    Row("`replay=latest`: ten times the history", "latest-history", "cpu_us", "latest", within=1.5),
]

BASE = "growth-base"

SCALE = [
    *hold_rows("100,000 TCP streams", "hold-tcp"),
    *hold_rows("1,000,000 HTTP/2 streams", "hold-h2"),
    Row("Storm: all 15,000 have caught up in", "storm", "caught_up_ms"),
    Row("Storm: live subscribers' p99 before it", "storm", "calm_p99_ms"),
    Row("Storm: live subscribers' p99 during it", "storm", "p99_ms"),
    Row("CPU per event: base case", BASE, "cpu_us"),
    Row("CPU per event: ten times the topics", "growth-topics", "cpu_us", BASE, within=1.5),
    Row("CPU per event: ten times the streams", "growth-streams", "cpu_us", BASE, within=1.5),
    Row("CPU per event: ten times the history", "growth-history", "cpu_us", BASE, within=1.5),
    *(
        Row(f"CPU per event: {count} workers", f"growth-workers-{count}", "cpu_us", BASE)
        for count in (2, 4, 8)
    ),
    Row("CPU per event, one at a time: 1 worker", "one-at-a-time-1", "cpu_us"),
    Row("CPU per event, one at a time: 8 workers", "one-at-a-time-8", "cpu_us", "one-at-a-time-1"),
    Row("CPU per resume of a quiet topic: base case", BASE, "resume_cpu_us"),
    Row(
        "CPU per resume of a quiet topic: ten times the history",
        "growth-history",
        "resume_cpu_us",
        BASE,
        within=1.5,
    ),
]
