"""A full disk refuses publishes, keeps serving subscribers, and recovers once there is room."""

import os
import subprocess
from pathlib import Path

import pytest

from support import numbered, wait_until
from support.features.delivery import received_so_far
from support.features.health import wait_healthy, wait_problem
from support.features.refusals import refusal


@pytest.fixture
def small_disk(folder):
    """A 1 MiB tmpfs in a mount namespace: a prefix that enters it, its path there, and here."""
    inside = folder / "disk"
    inside.mkdir()
    as_user = os.geteuid() != 0
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    with subprocess.Popen(["unshare", "--mount", *["--map-root-user"] * as_user, "sh", "-c", script,
                           inside], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("cannot mount a tmpfs in a mount namespace")
        prefix = ["nsenter", f"--target={holder.pid}", "--mount"]
        prefix += ["--user", "--preserve-credentials"] * as_user
        yield prefix, inside, Path(f"/proc/{holder.pid}/root{inside}")


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2 << 20))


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

    (disk / "filler").unlink()
    wait_healthy(broker)
    wait_until((disk / "history/notes").exists, "the revocation to be stored after all")
    broker.publish("a", "after", key="k")
    assert subscriber.data(2) == ["before", "after"]
    broker.kill()
    replaying = broker.start().subscribe("a", replay="all")
    assert received_so_far(broker, replaying, "a") == ["before", "after"]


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
    (disk / "filler").unlink()
    wait_healthy(broker)
    assert received_so_far(broker, subscriber, "a") == history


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
    (disk / "filler").unlink()
    assert subscriber.data(5) == events
