"""Runs docs/guides/session-cookies.md in a browser."""

import json
import os
import subprocess
import sys

import pytest

from support import reserve_port, spawn, wait_until
from support.features.guides import run, snippets

pytestmark = pytest.mark.plain_only


def test_a_page_with_a_session_cookie_gets_its_events_until_it_signs_out(start_broker, browser):
    port = str(reserve_port("127.0.0.1"))
    found = {language: code.replace("3000", port) for language, code in snippets("session-cookies.md")}
    browser.show()
    origin = browser.run("return location.origin")
    settings = json.loads(found["json"].replace("https://app.example.com", origin))
    broker = start_broker({**settings, "retry": "50ms"})
    browser.run(found["js"] + """
        document.cookie = "session=k3Zp9vQx";
        window.seen = [];
        subscribe(arguments[0], "42", text => seen.push(text));
    """, broker.url())
    wait_until(lambda: broker.stats()["streams"]["completed"], "the page to be told to retry")

    with spawn([sys.executable, "-c", found["python"]], stderr=subprocess.DEVNULL):
        wait_until(lambda: broker.streams(subject="42"))
        broker.publish("user/42/inbox", "Hello")
        browser.wait("seen.length")
        browser.run("document.cookie = 'session=; max-age=0'")
        command = found["sh"].replace("ssectl", f"ssectl --socket {broker.admin_socket}")
        run("sh", command, PATH=f"{broker.build}:{os.environ['PATH']}").check_returncode()
        browser.wait("seen.length > 1")
    assert browser.run("return seen") == ["Hello", "You are signed out."]
