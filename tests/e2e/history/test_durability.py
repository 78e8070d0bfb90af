"""What the history keeps through a kill, and when it is synced to disk."""

import os
import re
import time

import pytest

from support import find_program, holds_for, numbered, wait_until
from support.features.delivery import SMALL_HISTORY, flood, received_so_far, summarize
from support.features.health import wait_healthy, wait_problem
from support.features.history import segments, topics
from support.features.refusals import refusal
from support.features.tokens import key_setting, mint


@pytest.mark.parametrize("sync", ["periodic", "always"])
def test_events_idempotency_keys_and_finished_topics_survive_a_kill(start_broker, sync):
    broker = start_broker({"history.sync": sync})
    ids = broker.admin.publish_all(("a", data) for data in numbered(500))
    last = broker.publish(["b", "c"], "last", key="k", final=True)
    end = broker.admin.call("finish", topic="b")["id"]
    broker.kill()
    broker.start()

    resumed = broker.subscribe("a", last_event_id=ids[0])
    assert received_so_far(broker, resumed, "a") == numbered(499, start=1)
    assert broker.publish(["b", "c"], "last", key="k", final=True) == last
    assert refusal(broker, ["b", "c"], "other", key="k", final=True) == "key_conflict"
    assert refusal(broker, ["a", "c"], "late") == "topic_finished"
    assert broker.admin.call("finish", topic="b")["id"] == end
    assert topics(broker) == {"a": (501, False), "b": (1, True), "c": (1, True)}
    assert broker.stats()["events"]["published"] == 1


def test_a_finish_timer_survives_a_kill_and_counts_from_the_last_event(broker):
    broker.publish("a", "first", finish_after="1500ms")
    holds_for(0.3, lambda: topics(broker) == {"a": (1, False)})
    restarted = time.monotonic()
    cursor = broker.publish("a", "second")
    broker.kill()
    resumed = broker.start().subscribe("a", last_event_id=cursor)
    assert summarize(resumed.rest()) == ["end a abandoned"]
    assert time.monotonic() - restarted >= 1.5


def test_finish_timers_and_revocations_outlive_eviction_and_a_kill_but_keys_do_not(start_broker, clock):
    broker = start_broker({**SMALL_HISTORY, "auth.keys": [key_setting()], "auth.public": ["a"]},
                          env=clock.env)
    token = mint(["private"], sub="ann")
    broker.admin.call("revoke", subject="ann")
    first = broker.publish("a", "first", finish_after="2m")
    keyed = broker.publish("b", "x", key="k")
    oldest = min(segments(broker))
    flood(broker)
    assert broker.publish("b", "x", key="k") != keyed
    wait_until(lambda: not oldest.exists())
    broker.kill()

    clock.step(121)
    broker.start()
    assert broker.subscribe("private", token=token).status == 401
    assert summarize(broker.subscribe("a", last_event_id=first).rest())[-1] == "end a abandoned"

    # The timer does not start again after its broker.end event has been evicted too.
    flood(broker)
    broker.restart().publish("a", "open again")
    broker.publish("later", "its timer would expire after that of a", finish_after="121s")
    broker.stop()
    clock.step(122)
    broker.start()
    wait_until(lambda: topics(broker, prefix="later") == {"later": (1, True)})
    assert topics(broker, prefix="a") == {"a": (1, False)}


@pytest.mark.config(SMALL_HISTORY)
def test_gaps_stay_exact_across_a_kill_in_a_flood(broker):
    cursor = broker.publish("quiet", "seen")
    flood(broker, mebibytes=12)
    broker.kill()
    broker.start()
    assert received_so_far(broker, broker.subscribe("quiet", last_event_id=cursor), "quiet") == []
    assert summarize(broker.subscribe("flood", last_event_id=cursor).take(1)) == ["gap evicted"]


def test_a_segment_emptied_under_a_running_broker_is_a_gap(broker):
    cursor = broker.publish("a", "seen")
    broker.publish("a", "lost")
    broker.restart()  # or the event would still be in memory
    os.truncate(segments(broker)[0], 0)
    resumed = broker.subscribe("a", last_event_id=cursor)
    assert received_so_far(broker, resumed, "a") == ["gap evicted?"]


@pytest.mark.plain_only
@pytest.mark.parametrize("sync", ["always", "periodic"])
def test_fsync_precedes_the_reply_with_always_and_follows_with_periodic(start_broker, folder, sync):
    trace = folder / "trace"
    broker = start_broker({"history.sync": sync}, prefix=[
        find_program("strace"), "-DDD", "-f", "-y", "-s", "200", "-o", trace,
        "--seccomp-bpf", "-e", "trace=pwritev,fdatasync,write,writev,sendto,sendmsg",
        "-e", "inject=fdatasync:delay_enter=100ms"])
    ids = [broker.publish("a", f"event {n}") for n in range(3)]

    def steps():
        """W for a segment's write, S for the end of its sync, and A for an acknowledgement."""
        syncing, sequence = set(), ""
        for line in trace.read_text().splitlines():
            thread = line.split()[0]
            if re.search(r"fdatasync\(\d+<[^>]*\.log>", line):
                syncing.add(thread)
            if thread in syncing and " = 0" in line:
                syncing.remove(thread)
                sequence += "S"
            elif "pwritev(" in line:
                sequence += "W"
            elif '\\"ok\\"' in line and any(each in line for each in ids):
                sequence += "A"
        return sequence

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
