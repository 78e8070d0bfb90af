"""The examples, started as a user starts them and driven in Chromium."""

import contextlib
import re
from pathlib import Path

import pytest

from support import DEADLINE, REPO, LineReader, spawn

pytestmark = pytest.mark.plain_only


@pytest.fixture
def open_example(browser):
    """Opens an example's page. At the end the example must stop cleanly and leave nothing."""
    with contextlib.ExitStack() as cleanup:
        def stop(process):
            process.terminate()
            assert process.wait(DEADLINE) == 0

        def check_removed(folder):
            assert not Path(folder).exists()

        def start(name):
            process = cleanup.enter_context(spawn([REPO / "examples" / f"{name}.py"]))
            cleanup.callback(stop, process)
            lines = LineReader(process.stdout)
            url = re.search(r"http://\S+", lines.line())[0]
            cleanup.callback(check_removed, re.search(r"--socket (\S+)/admin.sock", lines.line())[1])
            cleanup.callback(stop, process)
            browser.driver.get(url)

        yield start


def text_of(selector):
    return f"document.querySelector('{selector}').textContent"


def test_a_notification_reaches_its_own_user_alone(open_example, browser):
    def send(user, text):
        browser.run("const form = document.forms.send; [form.user.value, form.text.value] = arguments;"
                    "form.requestSubmit()", user, text)

    open_example("notifications")
    browser.wait(text_of("#inbox") + ".includes('Welcome, red')")
    send("green", "<b>for green</b>")
    send("red", "for red")
    browser.wait(text_of("#inbox") + ".includes('for red')")
    browser.run("document.getElementById('peek').click()")
    assert browser.wait(text_of("#verdict")).startswith("403")
    assert "green" not in browser.run("return " + text_of("#inbox"))

    browser.run("const me = document.getElementById('me'); me.value = 'green'; me.onchange()")
    browser.wait(text_of("#inbox") + ".includes('<b>for green</b>')")
    assert "red" not in browser.run("return " + text_of("#inbox"))


def test_the_dashboard_opens_with_the_latest_values_and_goes_on(open_example, browser):
    open_example("dashboard")
    browser.wait("document.querySelector('#tiles > :last-child polyline')?.points.length >= 2")
    browser.driver.refresh()
    browser.wait("document.querySelectorAll('#tiles h2').length === 4")
    assert browser.run("return " + text_of("#tiles h2")) == "machine/cores"
    assert int(browser.run("return " + text_of("#tiles output"))) >= 1


def test_the_answer_is_exact_after_a_refresh_in_the_middle(open_example, browser):
    source = (REPO / "examples/answer.py").read_text()
    script = re.search(r'SCRIPT = """(.*?)"""', source, re.S)[1].replace("\\\n", "")
    open_example("answer")
    browser.run("document.getElementById('ask').click()")
    assert script.startswith(browser.wait(text_of("#answer")))
    browser.driver.refresh()
    browser.wait(text_of("#status") + " === 'finished'")
    assert browser.run("return " + text_of("#answer")) == script
