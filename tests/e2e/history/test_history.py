"""What the history folder keeps through kills, eviction, full disks and other releases."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import REPO, find_program, holds_for, memory_bytes, numbered, wait_until
from support.cluster import refusal, wait_healthy, wait_problem
from support.delivery import SMALL_HISTORY, brief, flood, so_far, wait_empty
from support.tokens import key_setting, mint

FIXTURE = REPO / "tests/fixtures/history-1"


def topics(broker, **filters):
    return {row["topic"]: (row["events"], row["finished"])
            for row in broker.admin.listing("topics", **filters)}


def segments(broker):
    return list(broker.history_dir.glob("*.log"))


@pytest.mark.parametrize("sync", ["periodic", "always"])
def test_events_keys_and_ends_survive_a_kill(start_broker, sync):
    broker = start_broker({"history.sync": sync})
    ids = broker.admin.publish_all(("a", data) for data in numbered(500))
    last = broker.publish(["b", "c"], "last", key="k", final=True)
    end = broker.admin.call("finish", topic="b")["id"]
    broker.kill()
    broker.start()

    assert so_far(broker, broker.subscribe("a", last_event_id=ids[0]), "a") == numbered(499, start=1)
    assert broker.publish(["b", "c"], "last", key="k", final=True) == last
    assert refusal(broker, ["b", "c"], "other", key="k", final=True) == "key_conflict"
    assert refusal(broker, ["a", "c"], "late") == "topic_finished"
    assert broker.admin.call("finish", topic="b")["id"] == end
    assert topics(broker) == {"a": (501, False), "b": (1, True), "c": (1, True)}
    assert broker.stats()["events"]["published"] == 1


def test_a_wait_survives_a_kill_and_counts_from_the_last_event(broker):
    broker.publish("a", "first", finish_after="1500ms")
    holds_for(0.3, lambda: topics(broker) == {"a": (1, False)})
    restarted = time.monotonic()
    cursor = broker.publish("a", "second")
    broker.kill()
    assert brief(broker.start().subscribe("a", last_event_id=cursor).rest()) == ["end a abandoned"]
    assert time.monotonic() - restarted >= 1.5


@pytest.mark.config({**SMALL_HISTORY, "auth.keys": [key_setting()], "auth.public": ["a"]})
def test_waits_and_revocations_outlive_eviction_and_a_kill_but_keys_do_not(broker):
    token = mint(["private"], sub="ann")
    broker.admin.call("revoke", subject="ann")
    first = broker.publish("a", "first", finish_after="1s")
    keyed = broker.publish("b", "x", key="k")
    oldest = min(segments(broker))
    flood(broker)
    assert broker.publish("b", "x", key="k") != keyed
    wait_until(lambda: not oldest.exists())
    broker.kill()

    broker.start()
    assert broker.subscribe("private", token=token).status == 401
    assert brief(broker.subscribe("a", last_event_id=first).rest())[-1] == "end a abandoned"

    # Nor does the wait come back once its end is gone too.
    flood(broker)
    broker.restart().publish("a", "open again")
    assert topics(broker, prefix="a") == {"a": (1, False)}
    holds_for(1.2, lambda: topics(broker, prefix="a") == {"a": (1, False)})


@pytest.mark.config(SMALL_HISTORY)
def test_gaps_stay_exact_across_a_kill_in_a_flood(broker):
    cursor = broker.publish("quiet", "seen")
    flood(broker, mebibytes=12)
    broker.kill()
    broker.start()
    assert so_far(broker, broker.subscribe("quiet", last_event_id=cursor), "quiet") == []
    assert brief(broker.subscribe("flood", last_event_id=cursor).take(1)) == ["gap evicted"]


@pytest.mark.config({"history.max_age": "300ms"})
def test_a_wait_may_be_longer_than_max_age(broker):
    subscriber = broker.subscribe("a")
    broker.publish("a", "first", finish_after="1s")
    wait_empty(broker)
    assert subscriber.until("broker.end").json() == {"topic": "a", "reason": "abandoned"}


def test_a_reload_applies_a_smaller_budget_with_no_publish(broker):
    flood(broker)
    broker.reload(SMALL_HISTORY)
    wait_until(lambda: 3 << 20 <= broker.stats()["history"]["bytes"] <= 4 << 20)
    assert topics(broker) == {"flood": (broker.stats()["history"]["events"], False)}


@pytest.mark.plain_only
@pytest.mark.config({"history.max_bytes": "32MiB", "workers": 1})
def test_a_worker_keeps_only_the_newest_segments_resident_and_replays_the_rest(broker):
    def mapped():
        return memory_bytes(broker.worker_pids()[0], ("RssFile", "RssShmem"))

    before = mapped()
    broker.publish("a", "oldest")
    flood(broker, mebibytes=24)
    assert so_far(broker, broker.subscribe("b"), "b") == []
    assert mapped() - before < 10 << 20
    assert broker.subscribe("a", replay="all").data(1) == ["oldest"]


def test_a_segment_emptied_under_a_running_broker_is_a_gap(make_broker):
    broker = make_broker({"workers": 1})
    broker.expect_worker_deaths = True
    broker.env["ASAN_OPTIONS"] += ":handle_sigbus=0"
    cursor = broker.start().publish("a", "seen")
    broker.publish("a", "lost")
    assert broker.subscribe("a", last_event_id=cursor).data(1) == ["lost"]
    os.truncate(segments(broker)[0], 0)
    with contextlib.suppress(OSError, EOFError):
        broker.subscribe("a", last_event_id=cursor).rest()
    assert so_far(broker, broker.subscribe("a", last_event_id=cursor), "a") == ["gap evicted?"]


@pytest.mark.plain_only
@pytest.mark.parametrize("sync", ["always", "periodic"])
def test_always_syncs_before_it_acknowledges_and_periodic_soon_after(start_broker, folder, sync):
    trace = folder / "trace"
    broker = start_broker({"history.sync": sync}, prefix=[
        find_program("strace"), "-DDD", "-f", "-y", "-s", "200", "-o", trace,
        "--seccomp-bpf", "-e", "trace=pwritev,fdatasync,write,writev,sendto,sendmsg",
        "-e", "inject=fdatasync:delay_enter=100ms"])
    ids = [broker.publish("a", f"event {n}") for n in range(3)]

    def steps():
        """W for a segment's write, S for the end of its sync, and A for an acknowledgement."""
        syncing, story = set(), ""
        for line in trace.read_text().splitlines():
            thread = line.split()[0]
            if re.search(r"fdatasync\(\d+<[^>]*\.log>", line):
                syncing.add(thread)
            if thread in syncing and " = 0" in line:
                syncing.remove(thread)
                story += "S"
            elif "pwritev(" in line:
                story += "W"
            elif '\\"ok\\"' in line and any(each in line for each in ids):
                story += "A"
        return story

    if sync == "always":
        wait_until(lambda: steps().count("A") == 3)
        assert re.fullmatch("(WS+AS*){3}", steps())
    else:
        wait_until(lambda: re.fullmatch("(WS*AS*){2}W(SA|AS)S*", steps()))


@pytest.mark.parametrize("sync", ["always", "periodic"])
def test_health_names_a_sync_that_hangs(make_broker, sync):
    broker = make_broker({"history.sync": sync, "liveness.stuck_after": "200ms"})
    broker.prefix = [
        find_program("strace"), "-DDD", "-f", "-o", os.devnull, "--seccomp-bpf",
        "-P", broker.history_dir / f"00-{1:020}.log",
        "-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_enter=1500ms:when=1"]
    publisher = broker.start().connect_admin()
    publisher.send({"cmd": "publish", "topic": "a", "data": "slow"})
    wait_problem(broker, "history.dir has not finished a sync")
    assert publisher.receive()["ok"]
    wait_healthy(broker)
    broker.kill()  # A stop would sync from another thread, and be delayed again.


@pytest.fixture
def small_disk(folder):
    """A 1 MiB tmpfs in a mount namespace: a prefix that enters it, its path there, and here."""
    inside = folder / "disk"
    inside.mkdir()
    as_user = os.geteuid() != 0
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    with subprocess.Popen(["unshare", "--mount", *["--map-root-user"] * as_user, "sh", "-c", script,
                           inside], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        if not keeper.stdout.readline():
            pytest.skip("cannot mount a tmpfs in a mount namespace")
        prefix = ["nsenter", f"--target={keeper.pid}", "--mount"]
        prefix += ["--user", "--preserve-credentials"] * as_user
        yield prefix, inside, Path(f"/proc/{keeper.pid}/root{inside}")


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(2 << 20))


def test_a_full_disk_refuses_publishes_serves_subscribers_and_recovers(start_broker, small_disk):
    prefix, inside, disk = small_disk
    broker = start_broker({"history.dir": str(inside / "history")}, prefix=prefix)
    subscriber = broker.subscribe("a")
    first = broker.publish("a", "before", key="first")
    fill(disk)
    assert refusal(broker, "a", "x" * 10_000, key="k", final=True) == "storage_full"
    wait_problem(broker, "No space left")
    assert broker.publish("a", "before", key="first") == first
    assert broker.subscribe("a", replay="all").data(1) == ["before"]
    assert broker.admin.request("revoke", subject="ann")["error"]["code"] == "storage_full"

    (disk / "ballast").unlink()
    wait_healthy(broker)
    wait_until((disk / "history/notes").exists, "the revocation to be stored after all")
    broker.publish("a", "after", key="k")
    assert subscriber.data(2) == ["before", "after"]
    broker.kill()
    assert so_far(broker.start(), broker.subscribe("a", replay="all"), "a") == ["before", "after"]


@pytest.mark.parametrize("history", [[], ["before"]])
def test_it_starts_on_a_full_disk(make_broker, small_disk, history):
    prefix, inside, disk = small_disk
    broker = make_broker({"history.dir": str(inside / "history")}, prefix=prefix)
    for data in history:
        broker.start().publish("a", data)
        broker.kill()
    fill(disk)
    subscriber = broker.start().subscribe("a", replay="all")
    wait_problem(broker, "No space left")
    assert refusal(broker, "a", "x" * 10_000) == "storage_full"
    (disk / "ballast").unlink()
    wait_healthy(broker)
    assert so_far(broker, subscriber, "a") == history


def test_a_node_with_a_full_disk_catches_up_once_there_is_room(cluster, small_disk):
    prefix, inside, disk = small_disk
    url = cluster.redis().url
    full, other = cluster.node(url, {"history.dir": str(inside)}, prefix=prefix), cluster.node(url)
    subscriber = full.subscribe("a")
    fill(disk)
    events = numbered(5, size=10_000)
    other.admin.publish_all(("a", data) for data in events)
    wait_until(lambda: full.stats()["redis"]["lag_events"] == 5)
    wait_problem(full, "No space left")
    assert refusal(full, "a", "x") == "storage_full"
    (disk / "ballast").unlink()
    assert subscriber.data(5) == events


@pytest.mark.parametrize("name", ["head", "checkpoint", "notes", "01-*.log"])
def test_an_unknown_format_version_is_refused_untouched(make_broker, name):
    broker = make_broker()
    shutil.copytree(FIXTURE, broker.history_dir)
    file = next(broker.history_dir.glob(name))
    file.write_bytes(file.read_bytes().replace(b"sse-log\n\1", b"sse-log\n\2", 1))

    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
                for path in [broker.history_dir, *broker.history_dir.iterdir()]}

    before = snapshot()
    result = broker.run()
    assert result.returncode == 1
    assert f"{file.name} has format version 2" in result.stderr
    assert snapshot() == before


def test_the_history_of_the_first_release_opens(make_broker):
    """Never regenerate the fixture. Its clock stood in the 23rd century, so nothing in it ages."""
    broker = make_broker({"auth.keys": [key_setting()], "auth.public": ["*"]})
    shutil.copytree(FIXTURE, broker.history_dir)
    broker.start()
    assert "warn" not in broker.log.lower()

    events = broker.subscribe("news", "inbox/*", "answer", last_event_id="e9a8adfc57f7-0").take(5)
    assert brief(events) == ["first\nof two lines", "mail", "last", "end answer finished", "héllo"]
    assert (events[0].type, events[0].id) == ("headline", "e9a8adfc57f7-1")
    assert broker.publish("news", "first\nof two lines", event="headline", key="k") == events[0].id
    assert refusal(broker, "answer", "late") == "topic_finished"
    assert brief(broker.subscribe("tokens/1", replay="all").take(1)) == ["gap evicted"]

    broker.reload({"auth.public": []})
    assert broker.subscribe("news", token=mint(["*"], sub="ann")).status == 401
    assert broker.subscribe("news", token=mint(["*"], sub="bob")).status == 200
    broker.reload({"auth.public": ["*"]})
    subscriber = broker.subscribe("tokens/1")
    broker.publish("tokens/1", "restarts a wait that only the notes know of")
    assert subscriber.until("broker.end").json()["reason"] == "abandoned"
