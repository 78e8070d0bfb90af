"""The code in the pages on publishing and tokens, run as it is printed."""

import json
import os
import re
import subprocess
import sys

import pytest

from support import DEADLINE, REPO, node_command
from support.tokens import key_setting, mint

pytestmark = pytest.mark.plain_only

COMMANDS = {"sh": lambda code: ["sh", "-euc", code], "js": node_command,
            "python": lambda code: [sys.executable, "-c", code]}


def snippets(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", (REPO / "docs" / page).read_text(), re.S | re.M)


def run(language, code, cwd=None, **variables):
    return subprocess.run(COMMANDS[language](code), cwd=cwd, capture_output=True, text=True,
                          env={**os.environ, "no_proxy": "*", **variables}, timeout=DEADLINE)


@pytest.mark.config({"auth.keys": [key_setting()], "admin.publish_socket": "publish.sock"})
def test_each_publishing_snippet_publishes_and_prints_the_id(broker):
    subscriber = broker.subscribe("news", token=mint(["news"]))
    found = snippets("publishing.md")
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
    found = dict(snippets("tokens.md"))
    broker = make_broker(json.loads(found["json"]))
    run("sh", "openssl rand -hex 32 > token.secret", broker.folder).check_returncode()
    token = run("python", found["python"], broker.folder).stdout.strip()
    broker.start()
    assert broker.subscribe("user/42/inbox", "news/today", token=token).status == 200
    assert broker.subscribe("user/43/inbox", token=token).status == 403
