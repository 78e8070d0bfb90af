#!/usr/bin/env python3
"""A live dashboard of this machine: a topic for each figure, published over HTTP.

It follows docs/guides/dashboard.md.
"""

import http.client
import json
import os
import threading
import time
import urllib.request
from pathlib import Path

from demo import Page, demo

# The class keeps each topic's last value, however many other events there are.
HISTORY = {"dir": "history",
           "classes": [{"topics": ["machine/*"], "keep": "latest", "max_bytes": "4MiB"}]}
# The broker is on this machine, so ignore any proxy in the environment.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Application(Page):
    html = "dashboard.html"

    def do_POST(self) -> None:
        if self.path != "/restart" or self.headers["Origin"] != f"http://{self.headers['Host']}":
            self.send_error(403)
            return
        self.broker.restart()
        self.answer()


def processor_ticks() -> tuple[int, int]:
    """Busy ticks and all ticks since boot."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)


def memory_used_percent() -> float:
    rows = [line.split() for line in Path("/proc/meminfo").read_text().splitlines()]
    sizes = {row[0]: int(row[1]) for row in rows}
    return 100 * (1 - sizes["MemAvailable:"] / sizes["MemTotal:"])


def publish(values: dict[str, tuple[float, str]]) -> None:
    """Publishes the values in one request, and removes from `values` those that were stored."""
    lines = [json.dumps({"cmd": "publish", "topic": topic, "data": {"value": value, "unit": unit}})
             for topic, (value, unit) in values.items()]
    try:
        with HTTP.open(f"{Application.broker.url}/api/batch", "\n".join(lines).encode(), 5) as response:
            replies = [json.loads(line) for line in response]
    except (OSError, http.client.HTTPException) as error:
        print(f"The broker did not answer, so the values will be sent again: {error}")
        return
    for topic, reply in zip(list(values), replies):
        if reply["ok"]:
            del values[topic]
        else:
            print(f"{topic} was refused: {reply['error']['message']}")


with demo(Application, __doc__, open_publish=True, history=HISTORY, retry="500ms") as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # This one is published once. A page that opens a week later still gets it.
    unpublished: dict[str, tuple[float, str]] = {"machine/cores": (os.cpu_count() or 1, "")}
    busy_before, all_before = 0, 0
    while True:
        busy_now, all_now = processor_ticks()
        busy_percent = 100 * (busy_now - busy_before) / max(all_now - all_before, 1)
        unpublished |= {"machine/processor": (busy_percent, "%"),
                        "machine/memory": (memory_used_percent(), "%"),
                        "machine/load": (os.getloadavg()[0], "")}
        publish(unpublished)
        busy_before, all_before = busy_now, all_now
        time.sleep(0.5)
