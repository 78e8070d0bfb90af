"""The topic index remembers every topic's losses, and the broker outlives the index's damage."""

import errno
import time

import pytest

from support import holds_for, numbered, wait_until
from support.features.delivery import SMALL_HISTORY, flood, received_so_far, summarize
from support.features.health import wait_degraded, wait_healthy, wait_recovered
from support.features.history import damage_event, folder_holds
from support.features.refusals import refusal

KEPT = {"history.max_bytes": "4MiB", "history.classes": [{"topics": ["kept/*"], "keep": "latest"}]}


def replay_all(broker, topic):
    return received_so_far(broker, broker.subscribe(topic, replay="all"), topic)


@pytest.mark.plain_only
@pytest.mark.config(SMALL_HISTORY)
def test_a_new_topic_has_no_gap_however_many_others_were_evicted(broker, soak):
    count = 1_000_000 if soak else 30_000
    broker.admin.publish_all((f"answer/{number}", "x") for number in range(count))
    flood(broker)
    for turn, restart in enumerate([lambda: None, broker.kill, broker.stop]):
        restart()
        if not broker.process:
            broker.start()
        for number in range(turn, count, count // 20):
            assert replay_all(broker, f"answer/{number}") == ["gap evicted"]
            assert replay_all(broker, f"answer/{count + number}") == []


def test_a_lost_range_stops_counting_against_a_replay_after_the_longest_max_age(start_broker):
    def with_max_age(age):
        return {"history": {"max_age": age, "classes": [{"topics": ["*"], "keep": "all", "max_age": age}]}}

    broker = start_broker(with_max_age("1h"))
    cursor, *_ = broker.admin.publish_all([("a", "before"), ("b", "damaged"), ("a", "after")])
    broker.stop()
    damage_event(broker, "damaged")
    broker.start()

    def replay(**start):
        events = broker.subscribe("a", caught_up="event", **start)
        events.until("broker.caught_up")
        return summarize(event for event in events.events if event.type in ("message", "broker.gap"))

    assert replay_all(broker, "b") == ["gap evicted?"]  # Only a read finds the damage.
    wait_until(lambda: replay(replay="all") == ["before", "gap evicted?", "after"])
    broker.reload(with_max_age("500ms"))
    wait_until(lambda: replay(replay="all") == ["before", "after"])
    assert replay(last_event_id=cursor) == ["gap evicted?", "after"]
    assert replay_all(broker, "b") == ["gap evicted?", "marker"]


@pytest.mark.parametrize("damage", ["manifest", "missing run", "corrupt run"])
def test_a_damaged_index_is_rebuilt_with_every_event_end_and_deletion(start_broker, damage):
    broker = start_broker(KEPT)
    broker.publish("kept/quiet", "old")
    flood(broker)
    ids = broker.admin.publish_all(("news", data) for data in numbered(300))
    broker.publish("answer", "last", final=True)
    broker.publish("user/1", "deleted")
    broker.admin.call("delete", topic="user/*")
    broker.stop()
    for path in broker.history_dir.glob("index" if damage == "manifest" else "index-*.run"):
        if damage == "missing run":
            path.unlink()
        else:
            path.write_bytes(bytes(path.stat().st_size))

    broker.start()
    assert broker.subscribe("news", last_event_id=ids[0]).data(299) == numbered(300)[1:]
    broker.wait_log("rebuil")
    wait_healthy(broker)
    assert broker.subscribe("kept/quiet", replay="latest").data(1) == ["old"]
    assert refusal(broker, "answer", "late") == "topic_finished"
    assert broker.admin.call("history", topic="user/*")["events"] == []
    assert replay_all(broker, "flood")[0].startswith("gap evicted")


@pytest.mark.parametrize("disk_recovers", [True, False])
def test_a_rebuild_waits_for_events_that_it_cannot_read_or_else_reports_a_gap(start_broker, faults,
                                                                              disk_recovers):
    broker = start_broker(env=faults.env)
    broker.admin.publish_all(("news", data) for data in numbered(300))
    broker.restart()
    with faults.io_errors("read", files="*.log", process="master"):
        for path in broker.history_dir.glob("index-*.run"):
            path.write_bytes(bytes(path.stat().st_size))
        broker.connect().send_request("GET", "/events?topic=news&replay=all")
        wait_degraded(broker, "index_rebuilding")
        if disk_recovers:
            holds_for(1.5, lambda: "recovered (index_rebuilding)" not in broker.log)
        else:
            wait_recovered(broker, "index_rebuilding")
    wait_recovered(broker, "index_rebuilding")
    expected = numbered(300) if disk_recovers else ["gap evicted?"]
    assert replay_all(broker, "news") == expected
    broker.restart()
    assert replay_all(broker, "news") == [*expected, "marker"]


def test_an_index_that_cannot_be_saved_shows_in_health_and_loses_nothing(start_broker, faults):
    broker = start_broker(KEPT, env=faults.env)
    broker.publish("kept/quiet", "old")
    with faults.io_errors("create", files="index*", error=errno.ENOSPC):
        flood(broker)
        assert wait_degraded(broker, "index_not_saved")["healthy"]
        broker.publish("news", "new")
        broker.kill()
    broker.start()
    assert broker.subscribe("kept/quiet", "news", replay="latest").data(2) == ["old", "new"]
    assert replay_all(broker, "flood")[0].startswith("gap evicted")


def test_an_erasure_that_fails_shows_in_health_and_is_tried_again(start_broker, faults):
    broker = start_broker({"history.erase_within": "1s"}, env=faults.env)
    broker.admin.publish_all([("user/1", "a secret"), ("news", "stays")])
    with faults.io_errors("create", files="*.log.new"):
        broker.admin.call("delete", topic="user/1")
        wait_degraded(broker, "compaction_failing")
        assert folder_holds(broker, b"a secret") and replay_all(broker, "user/1") == []
    wait_recovered(broker, "compaction_failing")
    wait_until(lambda: not folder_holds(broker, b"a secret"))
    assert replay_all(broker, "news") == ["stays"]


@pytest.mark.plain_only
def test_publishers_wait_for_an_index_that_is_behind_before_any_is_refused(start_broker, faults):
    broker = start_broker(env=faults.env)

    def seconds_for_batch(batch):
        started = time.monotonic()
        broker.admin.publish_all((f"{batch}-{number}".ljust(250, "x"), "") for number in range(256))
        return time.monotonic() - started

    with faults.frozen_disk("write", files="index-*") as rule:
        assert any(seconds_for_batch(batch) > 0.5 and rule.hits for batch in range(1000))
    for batch in range(1000, 1020):
        seconds_for_batch(batch)
    assert "history_unwritable" not in broker.log
