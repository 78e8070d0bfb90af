"""History folders written by another release: each released format opens, and an unknown version is refused."""

import json
import shutil

import pytest

from support import REPO, wait_until
from support.features.delivery import summarize
from support.features.refusals import refusal
from support.features.tokens import key_setting, mint

FIXTURE = REPO / "tests/fixtures/history-1"
FIXTURE_2 = REPO / "tests/fixtures/history-2"


@pytest.mark.parametrize("name", ["head", "checkpoint", "notes", "01-*.log"])
def test_an_unknown_format_version_is_refused_untouched(make_broker, name):
    broker = make_broker()
    shutil.copytree(FIXTURE, broker.history_dir)
    file = next(broker.history_dir.glob(name))
    file.write_bytes(file.read_bytes().replace(b"sse-log\n\1", b"sse-log\n\3", 1))

    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
                for path in [broker.history_dir, *broker.history_dir.iterdir()]}

    before = snapshot()
    result = broker.run()
    assert result.returncode == 1
    assert f"{file.name} has format version 3" in result.stderr
    assert snapshot() == before


def test_the_history_of_the_first_release_opens(make_broker):
    """Never regenerate the fixture. Its events are dated in the 23rd century, so none expires."""
    broker = make_broker({"auth.keys": [key_setting()], "auth.public": ["*"]})
    shutil.copytree(FIXTURE, broker.history_dir)
    broker.start()
    assert "warn" not in broker.log.lower()

    events = broker.subscribe("news", "inbox/*", "answer", last_event_id="e9a8adfc57f7-0").take(5)
    assert summarize(events) == [
        "first\nof two lines", "mail", "last", "end answer finished", "héllo"]
    assert (events[0].type, events[0].id) == ("headline", "e9a8adfc57f7-1")
    assert broker.publish("news", "first\nof two lines", event="headline", key="k") == events[0].id
    assert refusal(broker, "answer", "late") == "topic_finished"
    assert summarize(broker.subscribe("tokens/1", replay="all").take(1)) == ["gap evicted"]

    broker.reload({"auth.public": []})
    assert broker.subscribe("news", token=mint(["*"], sub="ann")).status == 401
    assert broker.subscribe("news", token=mint(["*"], sub="bob")).status == 200
    broker.reload({"auth.public": ["*"]})
    subscriber = broker.subscribe("tokens/1")
    broker.publish("tokens/1", "restarts a timer that is stored only in the state file")
    assert subscriber.until("broker.end").json()["reason"] == "abandoned"


@pytest.mark.parametrize("has_index", [True, False])
def test_the_history_of_the_second_release_opens(make_broker, clock, has_index):
    """Never regenerate the fixture. The broker's clock is set to a minute after it was written."""
    written = json.loads(FIXTURE_2.with_suffix(".json").read_text())
    ids = written["ids"]
    broker = make_broker({"history": written["history"], "auth.keys": [key_setting()],
                          "auth.public": ["*"]}, env=clock.env)
    shutil.copytree(FIXTURE_2, broker.history_dir)
    if not has_index:
        (broker.history_dir / "index").unlink()
    clock.step(written["written_at"] + 60 - int(clock.now()))
    broker.start()
    assert "warn" not in broker.log.lower()

    def stored(selector):
        events = broker.admin.call("history", topic=selector)["events"]
        assert [event["id"] for event in events] == [ids[event["data"]] for event in events]
        return [event["data"] for event in events]

    assert stored("*") == ["first\nof two lines", "last", "héllo", "latest 2", "all 0", "all 1",
                           "all 2", "few 1", "few 2", "for two hours", "after a restart"]
    assert stored("user/*") == []
    assert broker.publish("news", "first\nof two lines", event="headline", key="k") == ids[
        "first\nof two lines"]
    assert refusal(broker, "answer", "late") == "topic_finished"
    lossy = broker.subscribe("brief/a", last_event_id=ids["brief 0"])
    assert summarize(lossy.take(1)) == ["gap evicted" if has_index else "gap evicted?"]
    if has_index:
        resumed = broker.subscribe("news", last_event_id=ids["first\nof two lines"])
        assert resumed.data(2) == ["héllo", "after a restart"]

    broker.reload({"auth.public": []})
    for subject, status in ("ann", 401), ("bob", 200):
        token = mint(["*"], sub=subject, exp=clock.now() + 600)
        assert broker.subscribe("news", token=token).status == status

    broker.stop()
    clock.step(3 * 3600)
    broker.start()
    wait_until(lambda: [broker.admin.call("topic", topic=topic)["state"]
                        for topic in ("silent", "expiring")] == ["abandoned", "unknown"])
