"""Node.js clients: the eventsource package and the stream decoder of the OpenAI SDK."""

import contextlib
import json
import subprocess

import pytest

from support import DEADLINE, REPO, LineReader, events_path, node_command, spawn, wait_until
from support.sample_text import TEXT_LINES, TOKENS, publish_text_file

NODE_SUBSCRIBER = """
    import { EventSource } from "eventsource";
    const source = new EventSource(process.argv.at(-1));
    for (const type of ["message", "broker.bye"])
        source.addEventListener(type, event => console.log(JSON.stringify(event.data)));
"""


@contextlib.contextmanager
def node_subscriber(url):
    """Yields a function that gives the data of the next message or broker.bye."""
    with spawn(node_command(NODE_SUBSCRIBER, url), cwd=REPO / "tests/node") as process:
        lines = LineReader(process.stdout)
        yield lambda: json.loads(lines.line())


def test_npm_eventsource_receives_a_text_file_line_for_line(broker):
    with node_subscriber(broker.url(events_path("news"))) as next_data:
        broker.wait_live(1)
        publish_text_file(broker)
        assert [next_data() for _ in TEXT_LINES] == TEXT_LINES
    broker.wait_live(0)


@pytest.mark.config({"limits.streams": 1, "retry": "100ms"})
def test_npm_eventsource_retries_after_overloaded_and_is_admitted(broker):
    occupant = broker.subscribe("other")
    with node_subscriber(broker.url(events_path("news"))) as next_data:
        assert json.loads(next_data()) == {"reason": "overloaded"}
        occupant.close()
        wait_until(lambda: broker.streams(topic="news", state="streaming"))
        broker.publish("news", "admitted")
        wait_until(lambda: next_data() == "admitted")


@pytest.mark.plain_only
@pytest.mark.config({"liveness.heartbeat": "100ms"})
def test_the_openai_decoder_sees_nothing_but_chunks_when_control_is_off(broker):
    script = """
        import { Stream } from "openai/streaming";
        const chunks = [];
        const response = await fetch(process.argv[1]);
        for await (const chunk of Stream.fromSSEResponse(response, new AbortController()))
            chunks.push(chunk);
        console.log(JSON.stringify(chunks));
    """
    chunks = [{"choices": [{"index": 0, "delta": {"content": token}}]} for token in TOKENS[:40]]
    broker.admin.publish_all(("answer", chunk) for chunk in chunks[:20])
    url = broker.url(events_path("answer", replay="all", control="off", heartbeat="event"))
    with spawn(node_command(script, url), cwd=REPO / "tests/node", stderr=subprocess.STDOUT) as node:
        wait_until(lambda: broker.stats()["heartbeats"] >= 2)
        broker.admin.publish_all(("answer", chunk) for chunk in chunks[20:])
        broker.publish("answer", "[DONE]", final=True)
        output, _ = node.communicate(timeout=DEADLINE)
    assert node.returncode == 0, output
    assert json.loads(output) == chunks
