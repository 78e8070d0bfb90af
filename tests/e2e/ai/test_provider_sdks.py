"""The real npm `openai` and `@anthropic-ai/sdk`, running the code of their guide as it is printed."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from support import REPO, LineReader, node_command, spawn, wait_until
from support.features.delivery import SMALL_HISTORY, flood
from support.features.guides import code_in
from support.servers.ai_provider import ANSWER, WORDS, AiProvider
from support.features.tokens import key_setting, mint

SETTINGS = {**SMALL_HISTORY, "auth.keys": [key_setting()], "workers": 1}
pytestmark = [pytest.mark.plain_only, pytest.mark.config(SETTINGS)]

HELD_WORDS = 28
SO_FAR = "".join(WORDS[:HELD_WORDS])

# Runs each line's call, and prints the text so far, the result or the error under the call's number.
DRIVER = """
import {createInterface} from "node:readline";
const functions = {askOpenAI, askAnthropic, readOpenAI, readAnthropic};
for await (const line of createInterface({input: process.stdin})) {
  const [number, name, ...values] = JSON.parse(line);
  const print = fields => console.log(JSON.stringify([number, fields]));
  let text = "";
  functions[name](...values, piece => print({text: text += piece})).then(
    result => print({result: result ?? "complete"}), error => print({result: `error: ${error.message}`}));
}
"""


class Node:
    def __init__(self, process, provider):
        self.process, self.provider = process, provider
        self._lines, self._calls = LineReader(process.stdout), []

    def call(self, name, *arguments):
        self._calls.append({"text": "", "result": None})
        self.process.stdin.write(json.dumps([len(self._calls) - 1, name, *arguments]).encode() + b"\n")
        self.process.stdin.flush()
        return self._calls[-1]

    def wait(self, condition):
        while not condition():
            number, fields = json.loads(self._lines.line())
            self._calls[number].update(fields)

    def result(self, call):
        self.wait(lambda: call["result"])
        return call["result"]


@contextlib.contextmanager
def start_node():
    code = "".join(code_in("openai-and-anthropic.md", "js"))
    with AiProvider() as provider, spawn(
            node_command(code + DRIVER), cwd=REPO / "tests/node", stdin=subprocess.PIPE,
            env={**os.environ, "OPENAI_BASE_URL": provider.url + "/v1", "OPENAI_API_KEY": "mock",
                 "ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "mock"}) as process:
        yield Node(process, provider)


@pytest.fixture(scope="module")
def node():
    with start_node() as started:
        yield started


class Answers:
    """One answer from each provider, held after its first words."""

    def __init__(self, node, broker, producer=None):
        self.node, self.broker, producer = node, broker, producer or node
        producer.provider.hold(HELD_WORDS)
        self.relays = [producer.call(f"ask{sdk}", broker.url(), mint(publish=["*"]), sdk, "mock", [])
                       for sdk in ("OpenAI", "Anthropic")]
        wait_until(lambda: all(broker.admin.call("topic", topic=sdk)["events"] == count
                               for sdk, count in (("OpenAI", HELD_WORDS + 1),
                                                  ("Anthropic", HELD_WORDS + 3))))

    def read(self, **claims):
        return [self.node.call(f"read{sdk}", self.broker.url(), mint(["*"], **claims), sdk)
                for sdk in ("OpenAI", "Anthropic")]

    def read_so_far(self, **claims):
        readers = self.read(**claims)
        self.node.wait(lambda: all(reader["text"] == SO_FAR or reader["result"] for reader in readers))
        assert [reader["text"] for reader in readers] == [SO_FAR] * 2
        return readers

    def assert_errors(self, readers, words):
        for reader in readers:
            assert re.match(f"error: .*{words}", self.node.result(reader))


@pytest.fixture
def answers(node, broker):
    yield Answers(node, broker)
    node.provider.release()


def test_readers_get_the_exact_text_from_the_start_in_the_middle_and_afterwards(node, answers):
    readers = answers.read_so_far() + answers.read_so_far()
    node.provider.release()
    assert [node.result(relay) for relay in answers.relays] == ["finished"] * 2
    for reader in readers + answers.read():
        assert (node.result(reader), reader["text"]) == ("complete", ANSWER)


def test_a_killed_producer_is_an_error_now_and_after_a_refresh(node, broker):
    with start_node() as producer:
        answers = Answers(node, broker, producer)
        readers = answers.read_so_far()
        producer.process.kill()
        answers.assert_errors(readers + answers.read(), "abandoned")


def test_a_provider_that_dies_is_an_error(node, answers):
    readers = answers.read_so_far()
    node.provider.die()
    answers.assert_errors(readers, "abandoned")


def test_a_restart_is_an_error(broker, answers):
    readers = answers.read_so_far()
    broker.restart()
    answers.assert_errors(readers, "shutdown")
    answers.assert_errors(answers.read(), "abandoned")


def test_a_killed_broker_is_an_error(broker, answers):
    readers = answers.read_so_far()
    broker.kill()
    answers.assert_errors(readers, "")


def test_an_expired_token_is_an_error(node, start_broker, clock):
    answers = Answers(node, start_broker(SETTINGS, env=clock.env))
    readers = answers.read_so_far(exp=clock.now() + 60)
    clock.step(60)
    answers.assert_errors(readers, "token_expired")
    node.provider.release()


def test_an_overload_is_an_error(broker, answers):
    broker.reload({"limits.streams": 1})
    broker.subscribe("other", token=mint(["*"]))
    answers.assert_errors(answers.read(), "overloaded")


def test_an_evicted_start_is_an_error_before_any_text(node, broker, answers):
    flood(broker)
    node.provider.release()
    assert [node.result(relay) for relay in answers.relays] == ["finished"] * 2
    readers = answers.read()
    answers.assert_errors(readers, "gap")
    assert [reader["text"] for reader in readers] == ["", ""]


def test_stop_reaches_a_relay_whose_provider_is_silent(node, broker, answers):
    readers = answers.read_so_far()
    broker.admin.call("finish", topic=["OpenAI", "Anthropic"], abandoned=True)
    assert [node.result(relay) for relay in answers.relays] == ["stopped"] * 2
    answers.assert_errors(readers, "abandoned")
    broker.admin.call("delete", topic="*")
    answers.assert_errors(answers.read(), "unknown")
