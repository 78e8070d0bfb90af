"""Runs the AI chat of docs/guides/ai-chat.md in Chromium, with the real AI SDK and a mock provider.

The tests change two things in the printed code: the expiry of a reader's token comes from a file,
and the page takes further options for its client from the URL.
"""

import contextlib
import json
import os
import re
import shlex
import socket
import tempfile
import urllib.parse
import uuid
from pathlib import Path

import pytest

from support import REPO, Broker, find_program, reserve_port, spawn, wait_until
from support.features.js_guides import esbuild, guide_files, write_application
from support.preload.clock import Clock
from support.servers.ai_provider import ANSWER, WORDS, AiProvider
from support.features.tokens import key_setting, mint

pytestmark = pytest.mark.plain_only

HELD = 28
FIRST_PART = "".join(WORDS[:HELD])
STATE = """{
    status: document.querySelector("form")?.dataset.status,
    answers: [...document.querySelectorAll(".assistant")].map(element => element.textContent),
    error: document.querySelector("[role=alert]")?.textContent,
}"""


def replace_once(text, old, new):
    assert text.count(old) == 1
    return text.replace(old, new)


class Application:
    """The guide's server, with a broker and a provider. Tests share it, each with its own chat."""

    def __init__(self, parent, transport, provider, variant, clock_library):
        self.transport, self.provider = transport, provider
        self.port = reserve_port("127.0.0.1")
        self.origin = f"http://127.0.0.1:{self.port}"
        self.clock = Clock(clock_library, parent)
        self.broker = Broker(parent, {
            "auth.keys": [key_setting()], "cors.origins": [self.origin], "retry": "50ms",
        }, variant=variant, listeners=("plain",), env=self.clock.env)
        self.folder = write_application(parent, self._files())
        guide = (REPO / "docs/guides/ai-chat.md").read_text()
        esbuild(self.folder, *shlex.split(re.search(r"^npx esbuild (.*)", guide, re.M)[1]))
        self._server = None
        self._cleanup = contextlib.ExitStack()

    def _files(self):
        files = guide_files("ai-chat.md")
        stock = files.pop("transport.js, with the SDK's own transport")
        files["transport.js"] = stock if self.transport == "stock" else replace_once(
            files["transport.js"], "{ token }",
            '{ token, ...JSON.parse(new URLSearchParams(location.search).get("options")) }')
        files["chats.js"] = replace_once(files["chats.js"], '"10m"', 'Number(readFileSync("expiry", "utf8"))')
        return files

    def set_token_lifetime(self, seconds):
        """Readers' tokens will expire this long from now, by the broker's clock."""
        (self.folder / "expiry").write_text(str(int(self.clock.now()) + seconds))

    def start(self):
        """Starts whichever of the broker and the server is not running."""
        if not self.broker.process:
            self.broker.start()
        if not self._server:
            env = {**os.environ, "PORT": str(self.port), "BROKER": self.broker.url(),
                   "BROKER_SECRET": key_setting()["secret"], "OPENAI_API_KEY": "none",
                   "OPENAI_BASE_URL": f"{self.provider.url}/v1"}
            self._server = self._cleanup.enter_context(
                spawn([find_program("node"), "server.js"], cwd=self.folder, env=env, stdout=None))
            wait_until(self._listening)

    def _listening(self):
        assert self._server.poll() is None, "the guide's server has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill_server(self):
        self._cleanup.close()
        self._server = None


class Chat:
    """One chat in the browser's current tab."""

    def __init__(self, app, browser):
        self.app, self.browser, self.id = app, browser, uuid.uuid4().hex

    def open(self, **options):
        query = urllib.parse.urlencode({"chat": self.id, "options": json.dumps(options)})
        self.browser.driver.get(f"{self.app.origin}/?{query}")
        self.browser.wait("document.querySelector('form') !== null")

    def press(self, name):
        self.browser.run(f"document.querySelector('[name={name}]').click()")

    def ask(self, **options):
        self.open(**options)
        self.browser.run("document.querySelector('input').value = 'Why?'")
        self.press("send")

    def start_answer(self, **options):
        """Asks, and waits for the words after which the provider pauses."""
        self.ask(**options)
        self.shows("streaming", FIRST_PART)

    def shows(self, status, *answers, error=None):
        state = {}

        def reached():
            state.update(self.browser.run(f"return {STATE}"))
            return state["status"] == status and [text for text in state["answers"] if text] == [*answers]
        try:
            wait_until(reached)
        finally:
            print("the page shows", state)
        assert re.search(error, state["error"]) if error else state["error"] is None

    def completes(self):
        self.app.provider.release()
        self.shows("ready", ANSWER)

    @property
    def saved(self):
        text = (self.app.folder / f"chat-{self.id}.json").read_text()
        return json.loads(text or '{"messages": []}')

    def wait_saved(self):
        wait_until(lambda: len(self.saved["messages"]) == 2)


@pytest.fixture(scope="module", params=["ours", "stock"])
def app(request, variant, clock_library):
    with tempfile.TemporaryDirectory(prefix="sse-") as parent, AiProvider() as provider:
        application = Application(Path(parent), request.param, provider, variant, clock_library)
        try:
            yield application
        finally:
            application.kill_server()
            application.broker.finish()


@pytest.fixture
def chat(app, browser):
    app.set_token_lifetime(600)
    app.start()
    app.provider.hold(HELD)
    yield Chat(app, browser)
    app.provider.release()


def test_a_refresh_and_a_second_tab_show_the_exact_text(app, chat, browser):
    requests = len(app.provider.requests)
    chat.start_answer()
    chat.open()
    chat.shows("streaming", FIRST_PART)
    with browser.second_tab():
        chat.open()
        chat.shows("streaming", FIRST_PART)
        chat.completes()
    chat.shows("ready", ANSWER)
    assert len(app.provider.requests) == requests + 1

    # A day later, the broker has dropped the answer.
    chat.wait_saved()
    app.broker.admin.call("delete", topic=chat.saved["topic"])
    chat.open()
    chat.shows("ready", ANSWER)


def test_stop_in_one_tab_ends_the_answer_in_both_and_aborts_the_model(app, chat, browser):
    chat.start_answer()
    with browser.second_tab():
        chat.open()
        chat.shows("streaming", FIRST_PART)
        chat.press("stop")
        chat.shows("ready", FIRST_PART)
    chat.shows("ready", FIRST_PART)
    # The provider is still paused, so only an aborted request can have led to this.
    chat.wait_saved()
    chat.open()
    chat.shows("ready", FIRST_PART)


def test_a_killed_producer_is_an_error_also_after_a_refresh(app, chat):
    chat.start_answer()
    app.kill_server()
    chat.shows("error", FIRST_PART, error="abandoned")
    app.start()
    chat.open()
    chat.shows("error", FIRST_PART, error="abandoned")

    app.broker.admin.call("delete", topic=chat.saved["topic"])
    chat.open()
    if app.transport == "ours":
        chat.shows("error", error="^unknown_answer")
        chat.press("retry")
        chat.completes()


def test_a_provider_that_dies_is_an_error_and_its_answer_is_not_saved(app, chat):
    chat.start_answer()
    app.provider.die()
    chat.shows("error", FIRST_PART, error="did not finish|abandoned")
    chat.open()
    chat.shows("error", FIRST_PART, error="did not finish|abandoned")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restart_of_the_broker_is_resumed_or_reported(app, chat, end):
    chat.start_answer()
    getattr(app.broker, end)()
    app.broker.start()
    if app.transport == "stock":
        chat.shows("error", FIRST_PART, error="shutdown|network error")
        chat.open()
    chat.completes()


def test_an_expired_token_is_renewed_or_reported(app, chat):
    app.set_token_lifetime(60)
    expired = app.broker.stats()["streams"]["by_reason"].get("token_expired", 0)
    chat.start_answer()
    app.set_token_lifetime(600)
    app.clock.step(60)
    wait_until(lambda: app.broker.stats()["streams"]["by_reason"].get("token_expired", 0) > expired)
    if app.transport == "stock":
        chat.shows("error", FIRST_PART, error="token_expired")
        chat.open()
    chat.completes()


@contextlib.contextmanager
def overloaded(broker):
    broker.wait_live(0)
    broker.reload({"limits.streams": 1})
    occupant = broker.subscribe("other", token=mint(["other"]))
    try:
        assert occupant.stream_id
        yield
    finally:
        occupant.close()
        broker.reload({"limits.streams": None})


def test_an_overload_is_an_error_if_it_lasts(app, chat):
    with overloaded(app.broker):
        chat.ask(retryTimeout=200)
        chat.shows("error", error="overloaded")
        shed = app.broker.stats()["streams"]["shed"]
        chat.open()
        wait_until(lambda: app.broker.stats()["streams"]["shed"] > shed)
    if app.transport == "stock":
        chat.open()
    chat.completes()


def test_an_evicted_start_is_an_error(app, chat):
    chat.start_answer()
    app.broker.reload({"history.max_age": "1ms"})
    wait_until(lambda: app.broker.admin.call("topic", topic=chat.saved["topic"])["events"] == 0)
    app.broker.reload({"history.max_age": None})
    chat.open()
    chat.shows("error", error="gap")


def test_a_deleted_answer_is_an_error(app, chat):
    chat.start_answer()
    app.broker.admin.call("delete", topic=chat.saved["topic"])
    chat.shows("error", FIRST_PART, error="deleted")


@pytest.mark.parametrize("app", ["ours"], indirect=True)
def test_our_transport_reports_a_broker_that_stays_down(app, chat):
    chat.start_answer(retryTimeout=200)
    app.broker.stop()
    chat.shows("error", FIRST_PART, error="^interrupted")


@pytest.mark.parametrize("app", ["ours"], indirect=True)
def test_our_transport_reports_a_token_that_cannot_be_renewed(app, chat):
    chat.start_answer(token=mint(["answer/*"], exp=app.clock.now() + 60))
    app.clock.step(60)
    chat.shows("error", FIRST_PART, error="^unauthorized.*expired")
