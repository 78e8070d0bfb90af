"""Runs the code of docs/guides/who-is-online.md as it is printed."""

import json
import os
import subprocess

import pytest

from support import DEADLINE, wait_until
from support.features.guides import snippets
from support.features.presence import enter
from support.features.tokens import mint

pytestmark = pytest.mark.plain_only


def test_the_guide_shows_lists_and_reports_the_members(start_broker, browser, receiver):
    config, claims, script, command, python = (code for _, code in snippets("who-is-online.md"))
    guide = {}
    exec(python, guide)
    broker = start_broker({**receiver.settings, **json.loads(config), "cors.origins": ["*"]})
    broker.reload({"presence.grace": "100ms"})
    token = mint(**json.loads(claims))

    browser.show()
    browser.run(script + """watchRoom(arguments[0], "room/7", arguments[1], (members, count) =>
        window.shown = `${count}: ${[...members.values()].map(info => info.name)}`);""",
                broker.url(), token)
    browser.wait("window.shown === '1: Ada'")
    guest = enter(broker, "43", "room/7", {"name": "Bo"})
    browser.wait("shown === '2: Ada,Bo'")
    guest.close()
    browser.wait("shown === '1: Ada'")

    listing = subprocess.check_output(command, shell=True, timeout=DEADLINE, env={
        **os.environ, "no_proxy": "*", "TOKEN": token, "BROKER": broker.url()})
    assert json.loads(listing)["members"] == [{"subject": "42", "info": {"name": "Ada"}, "streams": 1}]

    _, headers, _, body = wait_until(lambda: receiver.calls)[0]
    secret = receiver.settings["presence.webhook_secret"]
    assert guide["read_webhook"](secret, headers, body)["type"] == "presence.occupied"
    with pytest.raises(PermissionError):
        guide["read_webhook"](secret, headers, body + b" ")
