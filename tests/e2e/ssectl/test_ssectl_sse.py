"""ssectl publish --sse, on the admin socket and over HTTP."""

import subprocess

import pytest

from support import DEADLINE, spawn, wait_until
from support.features.relay import sse

pytestmark = pytest.mark.config({"limits.event_bytes": "1KiB"}, open_publish=True)


@pytest.fixture(params=["socket", "url"])
def command(request, broker):
    broker.env["no_proxy"] = "*"
    start = (broker.ssectl_command() if request.param == "socket"
             else [broker.build / "ssectl", "--url", broker.url()])
    return lambda topic, *options: [*start, "publish", topic, "--sse", "--final", *options]


def test_each_event_is_published_with_its_name_as_soon_as_it_is_read(broker, command):
    subscriber = broker.subscribe("a")
    with spawn(command("a", "--until", "[DONE]", "--event", "other"), stdin=subprocess.PIPE,
               bufsize=0, env=broker.env) as ssectl:
        ssectl.stdin.write(b"event: delta\r\ndata: 1\r\ndata: 2\r\n\r\n: ping\ndata: [DO")
        assert [(event.type, event.data) for event in subscriber.take(1)] == [("delta", "1\n2")]
        output, _ = ssectl.communicate(b"NE]\n\n" + sse(*range(2000)).encode(), DEADLINE)
    assert (ssectl.returncode, output) == (0, b"published 2,002 events\n")
    done, *numbers, end = subscriber.rest()
    assert (done.type, done.data, end.json()["reason"]) == ("other", "[DONE]", "finished")
    assert [int(event.data) for event in numbers] == list(range(2000))


def test_an_incomplete_or_bad_stream_abandons_the_topic(broker, command):
    for topic, (body, options, words, count) in enumerate([
            ("", [], "no event", 0),
            (sse(1) + "data: 2\n", [], "inside an event", 1),
            (sse(1), ["--until", "[DONE]"], "until", 1),
            (sse(1) + "event: broker.end\n" + sse(2, 3), [], "event 2: not published", 1),
            (sse(1, "x" * 2000, 3), [], "event 2: not published", 1)]):
        result = subprocess.run(command(str(topic), *options), input=body, text=True,
                                capture_output=True, env=broker.env, timeout=DEADLINE)
        assert result.returncode == 1 and words in result.stderr
        row = broker.admin.call("topic", topic=str(topic))
        assert (row["state"], row["events"]) == ("abandoned", count)


def test_the_topic_is_known_before_the_first_event_and_still_gets_its_ttl(broker, command):
    def state():
        return broker.admin.call("topic", topic="a")["state"]

    with spawn(command("a", "--ttl", "2s", "--first", "--finish-after", "1m"),
               stdin=subprocess.PIPE, env=broker.env) as ssectl:
        wait_until(lambda: state() == "open")
        subscriber = broker.subscribe("a", format="openai")
        ssectl.communicate(sse(1).encode(), DEADLINE)
    assert [event.data for event in subscriber.rest()] == ["1"]
    wait_until(lambda: state() == "unknown")


def test_final_alone_makes_the_topic_known(broker, command):
    with spawn(command("a"), stdin=subprocess.PIPE, env=broker.env):
        wait_until(lambda: broker.subscribe("a", missing=204).status == 200)


def test_options_that_contradict_each_other_are_refused(broker):
    for options in (["--sse", "--lines"], ["x", "--sse"], ["--until", "x"]):
        result = broker.ssectl("publish", "a", *options)
        assert result.returncode == 2 and "--sse" in result.stderr
