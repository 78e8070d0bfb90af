"""Runs the code of the guide to a dashboard exactly as it is printed."""

import json
import os
import shutil
import subprocess

import pytest

from support import DEADLINE, wait_until
from support.features.guides import code_in

pytestmark = pytest.mark.plain_only


def test_the_page_shows_each_last_value_through_eviction_deletion_and_restarts(start_broker, browser):
    settings = json.loads(code_in("dashboard.md", "json")[0])
    settings["history"]["classes"][0]["max_bytes"] = "4MiB"
    broker = start_broker({**settings, "cors.origins": ["*"], "retry": "50ms"})

    def shell(code):
        subprocess.run(["sh", "-euc", code], check=True, timeout=DEADLINE, env={
            **os.environ, "SSE_BROKER_SOCKET": str(broker.admin_socket),
            "PATH": f"{broker.build}:{os.environ['PATH']}"})

    def wait_shown(**expected):
        wait_until(lambda: browser.run("return drawn.at(-1)") == {
            f"sensor/{name}": {"celsius": value} for name, value in expected.items()})

    publish, delete = code_in("dashboard.md", "sh")
    shell(publish)
    broker.admin.publish_all([("sensor/busy", " " * 4000 + "0")] * 3000 + [("sensor/busy", {"celsius": 1})])
    wait_until(lambda: broker.stats()["history"]["events"] < 2000)
    browser.show()
    browser.run(code_in("dashboard.md", "js")[0] + """
        window.drawn = [];
        watchValues(arguments[0], values => drawn.push(Object.fromEntries(values)));
    """, broker.url())
    wait_shown(hall=20, attic=31, cellar=11, busy=1)
    assert browser.run("return drawn.length") == 1

    shell(delete)
    wait_shown(hall=20, cellar=11, busy=1)
    broker.restart()
    broker.publish("sensor/hall", {"celsius": 21})
    broker.admin.call("delete", topic="sensor/busy")
    wait_shown(hall=21, cellar=11)

    broker.stop()
    shutil.rmtree(broker.history_dir)
    broker.start().publish("sensor/roof", {"celsius": 5})
    wait_shown(roof=5)
