"""A client of the admin socket."""

import json
import socket

from ..programs import LineReader
from ..waiting import DEADLINE

_ENCODER = json.JSONEncoder(ensure_ascii=False)


def encode_request(request):
    return _ENCODER.encode(request).encode() + b"\n"


class AdminError(Exception):
    def __init__(self, reply):
        self.code, self.message = reply["error"]["code"], reply["error"]["message"]
        super().__init__(f"{self.code}: {self.message}")


class Admin:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(DEADLINE)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self._lines = LineReader(self.socket)

    def send(self, *requests):
        """Each dict goes as one line, and bytes go as they are."""
        self.socket.sendall(b"".join(
            request if isinstance(request, bytes)
            else encode_request(request) for request in requests))

    def receive(self, timeout=DEADLINE):
        """The next line, parsed. Raises TimeoutError or EOFError."""
        return json.loads(self._lines.line(timeout))

    def request(self, cmd, **fields):
        """Sends a command and returns its reply, even if that is an error."""
        self.send({"cmd": cmd, **fields})
        return self.receive()

    def call(self, cmd, **fields):
        """Sends a command and returns its reply. Raises AdminError if it is refused."""
        return _accepted(self.request(cmd, **fields))

    def publish(self, topic, data, **fields):
        """Publishes one event, and returns its id."""
        return self.call("publish", topic=topic, data=data, **fields)["id"]

    def publish_all(self, events):
        """Pipelines (topic, data) pairs, and returns their ids."""
        requests = [{"cmd": "publish", "topic": topic, "data": data} for topic, data in events]
        return self.publish_requests(requests)

    def publish_requests(self, requests):
        """Pipelines publish requests, given as for send(), and returns their ids."""
        ids = []
        # In batches, since the broker stops reading from a client that does not read.
        for start in range(0, len(requests), 256):
            batch = requests[start:start + 256]
            self.send(*batch)
            ids += [_accepted(self.receive())["id"] for _ in batch]
        return ids

    def listing(self, cmd, **filters):
        """Every page of streams, stuck, leaked, ended, topics or refused."""
        rows = []
        filters.setdefault("limit", 1000)
        while True:
            reply = self.call(cmd, **filters)
            rows += reply[{"topics": "topics", "refused": "requests"}.get(cmd, "streams")]
            if reply.get("next") is None:
                return rows
            filters["after"] = reply["next"]

    def close(self):
        self.socket.close()


def _accepted(reply):
    if not reply["ok"]:
        raise AdminError(reply)
    return reply
