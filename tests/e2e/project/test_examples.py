"""The examples, started as a user starts them and driven in Chromium."""

import contextlib
import re
from pathlib import Path

import pytest

from support import DEADLINE, REPO, Admin, LineReader, spawn

pytestmark = pytest.mark.plain_only


@pytest.fixture
def example(request, browser):
    """Opens the example's page. At the end it must stop cleanly and leave nothing."""
    with spawn([REPO / "examples" / f"{request.param}.py"]) as process:
        try:
            lines = LineReader(process.stdout)
            browser.driver.get(re.search(r"http://\S+", lines.line())[0])
            folder = Path(re.search(r"--socket (\S+)/admin.sock", lines.line())[1])
            yield folder
        finally:
            process.terminate()
            assert process.wait(DEADLINE) == 0
    assert not folder.exists()


def running(name):
    return pytest.mark.parametrize("example", [name], indirect=True)


def text_of(selector):
    return f"document.querySelector('{selector}').textContent"


@running("notifications")
def test_a_notification_reaches_its_own_user_alone(example, browser):
    def send(user, text):
        browser.run("const form = document.forms.send; [form.user.value, form.text.value] = arguments;"
                    "form.requestSubmit()", user, text)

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


def sign_in(browser, user):
    browser.run("const me = document.getElementById('me'); me.value = arguments[0]; me.onchange()", user)


def wait_signed_in(browser, user):
    browser.wait(f"document.getElementById('me').value === '{user}' && "
                 f"{text_of('#inbox')}.includes('Welcome, {user}')")


@running("notifications")
def test_the_signed_in_user_survives_a_reload_and_back_and_is_shown_online(example, browser):
    wait_signed_in(browser, "red")
    browser.wait(text_of("#online") + " === 'red'")
    sign_in(browser, "green")
    wait_signed_in(browser, "green")
    browser.driver.refresh()
    wait_signed_in(browser, "green")
    browser.wait(text_of("#online") + " === 'greenred'")

    browser.driver.get(browser.driver.current_url + "?again")
    wait_signed_in(browser, "green")
    sign_in(browser, "blue")
    wait_signed_in(browser, "blue")
    browser.driver.back()
    wait_signed_in(browser, "blue")
    browser.wait(text_of("#online") + " === 'blue'")


@running("notifications")
def test_a_failed_send_or_sign_in_is_shown(example, browser):
    wait_signed_in(browser, "red")
    (example / "publish.sock").unlink()
    browser.run("document.forms.send.requestSubmit()")
    browser.wait(text_of("#problem") + ".startsWith('Could not send: the broker')")
    browser.run("document.getElementById('me').add(new Option('nobody'))")
    sign_in(browser, "nobody")
    browser.wait(text_of("#problem") + " === 'Could not sign in: no such user'")
    wait_signed_in(browser, "red")


@running("dashboard")
def test_the_dashboard_opens_with_the_latest_values_and_goes_on(example, browser):
    browser.wait("document.querySelector('#tiles > :last-child polyline')?.points.length >= 2")
    browser.driver.refresh()
    browser.wait("document.querySelectorAll('#tiles h2').length === 4")
    assert browser.run("return " + text_of("#tiles h2")) == "machine/cores"
    assert int(browser.run("return " + text_of("#tiles output"))) >= 1


@running("dashboard")
def test_the_dashboard_goes_on_after_its_broker_restarts(example, browser):
    points = "document.querySelector('#tiles > :last-child polyline').points.length"
    browser.wait("document.querySelectorAll('#tiles h2').length === 4")
    browser.run("document.getElementById('restart').click()")
    browser.wait(text_of("#status") + " === 'reconnecting'")
    before = browser.run("return " + points)
    browser.wait(f"{text_of('#status')} === 'live' && {points} >= {before + 2}")
    browser.driver.refresh()
    browser.wait(text_of("#status") + " === 'live'")
    assert browser.run("return " + text_of("#tiles h2")) == "machine/cores"

    with contextlib.closing(Admin(example / "admin.sock")) as admin:
        admin.call("delete", topic="machine/cores")
    browser.wait(text_of("#tiles h2") + " === 'machine/load'")


@running("answer")
def test_the_answer_is_exact_after_a_refresh_and_a_restart_in_the_middle(example, browser):
    source = (REPO / "examples/answer.py").read_text()
    script = re.search(r'SCRIPT = """(.*?)"""', source, re.S)[1].replace("\\\n", "")
    browser.run("document.getElementById('ask').click()")
    assert script.startswith(browser.wait(text_of("#answer")))
    browser.run("document.getElementById('restart').click()")
    browser.wait(text_of("#status") + " === 'reconnecting'")
    assert browser.run("return " + text_of("#answer")) != script
    browser.driver.refresh()
    browser.wait(text_of("#status") + " === 'finished'")
    assert browser.run("return " + text_of("#answer")) == script


@running("answer")
def test_a_stopped_or_unknown_answer_and_a_failed_request_show_an_error(example, browser):
    browser.run("document.getElementById('ask').click()")
    browser.wait(text_of("#answer"))
    browser.run("document.getElementById('stop').click()")
    assert "stopped" in browser.wait(text_of("#error"))
    browser.run("location.hash = 'other'")
    browser.wait(text_of("#error") + ".includes('unknown')")
    browser.run("for (const id of ['restart', 'ask']) document.getElementById(id).click();"
                "window.asking = setInterval(() => document.getElementById('ask').click(), 100)")
    browser.wait(text_of("#error") + ".includes('status 502')")
    browser.run("clearInterval(asking)")
