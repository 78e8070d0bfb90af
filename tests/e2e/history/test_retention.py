"""Eviction by size and by age frees disk and memory."""

import statistics

import pytest

from support import memory_bytes, publish_numbered, wait_until
from support.features.delivery import SMALL_HISTORY, flood, received_so_far, summarize, wait_empty
from support.features.history import topics


@pytest.mark.config({"history.max_age": "1s"})
def test_a_finish_timer_may_be_longer_than_max_age(broker):
    subscriber = broker.subscribe("a")
    broker.publish("a", "first", finish_after="2s")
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
    assert received_so_far(broker, broker.subscribe("b"), "b") == []
    assert mapped() - before < 10 << 20
    assert broker.subscribe("a", replay="all").data(1) == ["oldest"]


@pytest.mark.config({"history.max_age": "1s"})
def test_idle_expiry_ends_replay_and_gives_the_space_back(broker):
    def disk_bytes():
        return sum(path.stat().st_size for path in broker.history_dir.rglob("*") if path.is_file())

    empty = disk_bytes()
    publish_numbered(broker, "a", 32, 64 << 10)
    wait_empty(broker)
    wait_until(lambda: disk_bytes() < empty + (64 << 10))
    broker.reload({"history.max_age": "1h"})  # The next event must last until it is read.
    subscribers = [broker.subscribe("a", protocol=protocol, replay=replay)
                   for protocol in ("http/1.1", "h2c") for replay in ("all", "latest")]
    broker.publish("a", "new", final=True)
    assert [summarize(subscriber.rest())[:-1] for subscriber in subscribers] == [
        ["gap evicted", "new"], ["new"]] * 2


@pytest.mark.plain_only
def test_memory_levels_off_over_many_short_topics(start_broker, soak):
    count, max_age = (100_000, "3s") if soak else (4000, "100ms")
    broker = start_broker({"history.max_age": max_age, "workers": 1})
    quiet = broker.subscribe("quiet")
    # The topic index's two memtables have a fixed size. Fill them first.
    broker.admin.publish_all((f"early/{number}/done", "x") for number in range(50_000))
    readings = []
    for turn in range(10):
        broker.admin.publish_all((f"job/{turn}/{number}/done", "x") for number in range(count))
        wait_empty(broker)
        readings.append(broker.memory())
    # A leak grows in every turn, by about 300 bytes a topic for the index alone.
    growth = [after - before for before, after in zip(readings, readings[1:])]
    assert statistics.median(growth) < 30 * count, readings
    assert received_so_far(broker, quiet, "quiet") == []
