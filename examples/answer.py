#!/usr/bin/env python3
"""A streamed answer that survives a page refresh, and then stops for good.

No language model is involved: the producer is scripted, and recites a fixed text word by word.
"""

import http.client
import json
import re
import secrets
import threading
import time
from typing import Iterator
from urllib.parse import urlsplit

from demo import Page, demo

SCRIPT = """\
Refresh the page now, while these words are still arriving.

Nothing was lost, because the producer does not write to your connection. It streams the words \
into a topic, and the page reads that topic from its beginning.

If the broker restarts, the producer sends its words again, and only the missing ones are stored. \
If the producer dies or you press Stop, the page says so: a cut answer never looks complete."""


def scripted_model() -> Iterator[str]:
    """Put your model's stream of tokens here."""
    for word in re.findall(r"\s*\S+", SCRIPT):
        time.sleep(0.05)
        yield word


def post(broker_url: str, path: str, body: bytes | Iterator[bytes], headers: dict[str, str]) -> int:
    """Sends an iterator's pieces as they come, and returns the response's status."""
    connection = http.client.HTTPConnection(urlsplit(broker_url).netloc, timeout=10)
    try:
        try:
            connection.request("POST", path, body, headers)
        except (BrokenPipeError, ConnectionResetError):
            pass  # The broker may have answered before the end of the body.
        return connection.getresponse().status
    finally:
        connection.close()


def produce(broker_url: str, topic: str) -> None:
    """Relays the model's tokens in one request, which is sent again if the broker restarts."""
    tokens = scripted_model()
    sent: list[bytes] = []

    def body() -> Iterator[bytes]:
        yield from sent
        for token in tokens:
            sent.append(f"data: {json.dumps(token)}\n\n".encode())
            yield sent[-1]

    path = f"/events?topic={topic}&split=sse&final=1"
    for _ in range(60):
        try:
            # With the key, the broker stores only the events that it does not have yet.
            status = post(broker_url, path, body(), {"Idempotency-Key": topic})
        except OSError:
            status = 503
        if status != 503:  # 409 means that the user pressed Stop.
            print(f"{topic}: {status} after {len(sent)} tokens", flush=True)
            return
        time.sleep(0.5)
    print(f"{topic}: gave up, because the broker stayed away", flush=True)


class Application(Page):
    html = "answer.html"

    def do_POST(self) -> None:
        action, _, answer_id = self.path[1:].partition("/")
        if action == "restart":
            self.broker.restart()
            self.answer()
        elif action == "stop":
            self.call_api("finish", topic=f"answer/{answer_id}", abandoned=True)
        else:
            # This example has no tokens, so anyone who can reach the broker may subscribe to
            # answer/*, or publish there. notifications.py shows the tokens.
            answer_id = secrets.token_urlsafe(12)
            topic = f"answer/{answer_id}"
            # The topic must be known before the page asks for it, which may be before the
            # producer's request has arrived.
            if self.call_api("touch", answer_id, topic=topic, finish_after="1m"):
                threading.Thread(target=produce, args=[self.broker.url, topic], daemon=True).start()

    def call_api(self, name: str, reply: str = "", **fields: object) -> bool:
        """Runs a command of the HTTP API, and answers the page."""
        try:
            is_done = post(self.broker.url, f"/api/{name}", json.dumps(fields).encode(), {}) == 200
        except OSError:
            is_done = False
        if is_done:
            self.answer(reply)
        else:
            self.send_error(502)
        return is_done


with demo(Application, __doc__, open_publish=True, retry="500ms") as server:
    server.serve_forever()
