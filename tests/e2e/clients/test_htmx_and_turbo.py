"""Runs the code of the guide to htmx and Turbo, with the real libraries in Chromium."""

import os
import re
import subprocess

import pytest

from support import DEADLINE, REPO, holds_for
from support.features.guides import code_in

pytestmark = [pytest.mark.plain_only,
              pytest.mark.config({"cors.origins": ["*"], "retry": "50ms"}, open_publish=True)]

# The scripts that each section's page loads, in the guide's order.
SECTIONS = {"htmx 2": {"htmx": "htmx.org/dist/htmx.js", "sse": "htmx-ext-sse/dist/sse.js"},
            "htmx 4": {"htmx": "htmx-4/dist/htmx.js", "hx-sse": "htmx-4/dist/ext/hx-sse.js"},
            "Turbo": {"turbo": "@hotwired/turbo/dist/turbo.es2017-umd.js"}}


def section(name, broker):
    """The section's page with its libraries inlined, and a function that runs its commands."""
    index = list(SECTIONS).index(name)
    page, commands = (code_in("htmx-and-turbo.md", language)[index] for language in ("html", "sh"))

    def inline(match):
        source = (REPO / "tests/node/node_modules" / SECTIONS[name][match[1]]).read_text()
        return "<script>" + source.replace("</script", "<\\/script")

    def publish():
        subprocess.run(["sh", "-euc", commands], check=True, timeout=DEADLINE,
                       env={**os.environ, "no_proxy": "*", "BROKER": broker.url(), "TOKEN": "-"})

    page = page.replace("BROKER", broker.url())
    return re.sub(r'<script src="/([\w-]+).js">', inline, page), publish


def items(browser):
    return browser.run("return [...document.querySelectorAll('li')].map(item => item.textContent)")


@pytest.mark.parametrize("name, topic, fields", [("htmx 2", "job/7", {"event": "step"}),
                                                 ("htmx 4", "job/8", {})])
def test_htmx_shows_each_step_once_across_a_restart_and_after_a_refresh(broker, browser, name, topic,
                                                                        fields):
    broker.reload({"cors.origins": [browser.origin]})
    page, publish = section(name, broker)
    broker.publish(topic, "<li>Started</li>", **fields)
    browser.show(page)
    browser.wait("document.querySelector('li')")
    broker.restart()
    publish()
    for _ in range(2):
        browser.wait("document.querySelector('#status b')")
        holds_for(0.7, lambda: items(browser) == ["Started", "Resized 12 images"])
        browser.driver.refresh()


def test_turbo_appends_a_message_once_and_resumes_after_a_restart(broker, browser):
    broker.reload({"cors.origins": [browser.origin]})
    page, publish = section("Turbo", broker)
    publish()
    browser.show(page)
    browser.wait("document.querySelector('li')")
    broker.restart()
    publish()
    broker.publish("room/1", '<turbo-stream action="append" target="messages">'
                             '<template><li id="last">Bye</li></template></turbo-stream>')
    browser.wait("document.getElementById('last')")
    assert items(browser) == ["Hello", "Bye"]
