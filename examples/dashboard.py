#!/usr/bin/env python3
"""A live dashboard of this machine: a topic for each figure, published over HTTP."""

import http.client
import json
import os
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

from demo import Page, demo


class Application(Page):
    html = "dashboard.html"


def processor_ticks() -> tuple[int, int]:
    """Busy ticks and all ticks since boot."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)


def memory_used_percent() -> float:
    rows = [line.split() for line in Path("/proc/meminfo").read_text().splitlines()]
    sizes = {row[0]: int(row[1]) for row in rows}
    return 100 * (1 - sizes["MemAvailable:"] / sizes["MemTotal:"])


def publish(topic: str, value: float, unit: str) -> None:
    connection = http.client.HTTPConnection(urlsplit(Application.broker.url).netloc)
    connection.request("POST", f"/events?topic={topic}", json.dumps({"value": value, "unit": unit}))
    response = connection.getresponse()
    if response.status != 200:
        print(f"{topic} was refused: {response.read().decode()}")
    connection.close()


with demo(Application, __doc__, open_publish=True) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # Published once: a page that opens an hour later still gets it, from replay=latest.
    publish("machine/cores", os.cpu_count() or 1, "")
    busy_before, all_before = 0, 0
    while True:
        busy_now, all_now = processor_ticks()
        publish("machine/processor", 100 * (busy_now - busy_before) / max(all_now - all_before, 1), "%")
        publish("machine/memory", memory_used_percent(), "%")
        publish("machine/load", os.getloadavg()[0], "")
        busy_before, all_before = busy_now, all_now
        time.sleep(0.5)
