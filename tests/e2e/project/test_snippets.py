"""Runs the code in the guides exactly as it is printed."""

import json
import re
import shutil

import pytest

from support import LineReader, spawn
from support.servers.ai_provider import ANSWER, AiProvider
from support.features.guides import COMMANDS, environment, run, snippets
from support.features.tokens import key_setting, mint

pytestmark = pytest.mark.plain_only


@pytest.mark.config({"auth.keys": [key_setting()], "admin.publish_socket": "publish.sock"})
def test_each_publishing_snippet_publishes_and_prints_the_id(broker):
    subscriber = broker.subscribe("news", token=mint(["news"]))
    found = snippets("publish.md")
    assert {language for language, _ in found} == set(COMMANDS)
    for language, code in found:
        result = run(language, code, BROKER=broker.url(), TOKEN=mint(publish=["news"]),
                     PUBLISH_SOCKET=str(broker.folder / "publish.sock"))
        assert result.returncode == 0, result.stderr
        [event] = subscriber.take(1)
        assert event.data.startswith("Hello") and event.data in code
        assert event.last_event_id in result.stdout
        if "TOKEN" in code:
            assert run(language, code, BROKER=broker.url(), TOKEN="junk").returncode != 0


def test_the_token_snippet_opens_its_users_topics_under_the_printed_configuration(make_broker):
    found = dict(snippets("private-topics.md"))
    broker = make_broker(json.loads(found["json"]))
    run("sh", found["sh"], broker.folder).check_returncode()
    token = run("python", found["python"], broker.folder).stdout.strip()
    broker.start()
    assert broker.subscribe("user/42/inbox", "news/today", token=token).status == 200
    assert broker.subscribe("user/43/inbox", token=token).status == 403


def next_field(lines, name):
    """The value of the next `name:` line in the event stream that a program prints."""
    while not (line := lines.line()).startswith(f"{name}: "):
        pass
    return line.removeprefix(f"{name}: ")


def test_the_subscribing_commands_receive_an_event_and_resume_after_it(broker):
    watch, resume = (["bash", "-c", code] for language, code in snippets("subscribe.md")
                     if language == "sh")
    with spawn(watch, env=environment(BROKER=broker.url())) as client:
        lines = LineReader(client.stdout)
        assert next_field(lines, "event") == "broker.open" and next_field(lines, "id")
        broker.publish("news", "Hello")
        assert next_field(lines, "data") == "Hello"
        last_id = next_field(lines, "id")
    broker.wait_live(0)

    broker.publish("news", "missed")
    with spawn(resume, env=environment(BROKER=broker.url(), LAST_ID=last_id)) as client:
        lines = LineReader(client.stdout)
        assert "stream" in next_field(lines, "data")  # of broker.open
        assert next_field(lines, "data") == "missed"


@pytest.mark.config({"cors.origins": ["*"], "retry": "50ms"})
def test_the_page_code_shows_events_and_reloads_its_state_after_a_gap(broker, browser):
    browser.show()
    browser.run(dict(snippets("subscribe.md"))["js"] + """
        window.seen = [];
        subscribe(arguments[0], data => seen.push(data), () => seen.push("reload"));
    """, broker.url())
    broker.wait_live(1)
    broker.publish("news", "Hello")
    browser.wait("seen.length")

    broker.stop()
    shutil.rmtree(broker.history_dir)
    broker.start()
    browser.wait("seen.length > 1")
    assert browser.run("return seen") == ["Hello", "reload"]


@pytest.mark.config({"auth.keys": [key_setting()]})
def test_the_answer_commands_publish_an_answer_that_is_replayed_and_ends(broker):
    token = mint(["answer/*"], publish=["answer/*"])
    with AiProvider() as provider:
        results = [run(language, code, BROKER=broker.url(), TOKEN=token, PROVIDER=provider.url,
                       API_KEY="key", MODEL="mock")
                   for language, code in snippets("stream-an-answer.md") if language == "sh"]
    assert [result.returncode for result in results] == [0] * 4
    assert provider.requests[0]["model"] == "mock"
    _, *parts, end = map(json.loads, re.findall(r"^data: (.*)", results[1].stdout, re.M))
    assert "".join(part.get("delta", {}).get("text", "") for part in parts) == ANSWER
    assert end == {"topic": "answer/7", "reason": "finished"}
    assert [broker.admin.call("topic", topic=f"answer/{number}")["state"] for number in (8, 9)] == [
        "abandoned", "finished"]
