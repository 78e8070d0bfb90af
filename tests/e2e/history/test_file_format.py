"""History folders written by another release: 1.0.0 opens, and an unknown version is refused."""

import shutil

import pytest

from support import REPO
from support.cluster import refusal
from support.delivery import summarize
from support.tokens import key_setting, mint

FIXTURE = REPO / "tests/fixtures/history-1"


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
