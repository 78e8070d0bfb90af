"""A small client of the Durable Streams protocol."""

import base64
from urllib.parse import urlencode

from ..clients.sse import Parser

DURABLE = {"durable_streams": {}}
TEXT, JSON, BINARY = "text/plain", "application/json", "application/octet-stream"


def producer(name, sequence, epoch=0):
    return {"Producer-Id": name, "Producer-Epoch": str(epoch), "Producer-Seq": str(sequence)}


def offset_of(response):
    return response.headers["stream-next-offset"]


class DurableStream:
    """One stream at one broker. `headers` go with every request."""

    def __init__(self, broker, name, content_type=TEXT, headers=None, prefix="/v1/stream"):
        self.broker, self.name, self.content_type = broker, name, content_type
        self.path = f"{prefix}/{name}"
        self._headers, self._prefix = headers or {}, prefix

    def at(self, broker):
        return DurableStream(broker, self.name, self.content_type, self._headers, self._prefix)

    def target(self, **parameters):
        return f"{self.path}?{urlencode(parameters)}"

    def request(self, method, body=None, headers=None, **parameters):
        typed = {"Content-Type": self.content_type} if method in ("PUT", "POST") else {}
        body = body.encode() if isinstance(body, str) else body
        return self.broker.request(method, self.target(**parameters),
                                   {**typed, **self._headers, **(headers or {})}, body)

    def status(self, method="GET", body=None, headers=None, **parameters):
        return self.request(method, body, headers, **parameters).status

    def _expect(self, statuses, *request, **parameters):
        response = self.request(*request, **parameters)
        assert response.status in statuses, (response.status, response.body)
        return response

    def create(self, body=None, headers=None):
        self._expect([201], "PUT", body, headers)
        return self

    def fork(self, name, headers=None):
        fork = DurableStream(self.broker, name, self.content_type, self._headers, self._prefix)
        return fork.create(headers={"Stream-Forked-From": self.path, **(headers or {})})

    def append(self, body, headers=None):
        """Returns the offset after the record."""
        return offset_of(self._expect([200, 204], "POST", body, headers))

    def append_all(self, bodies):
        """Pipelines the appends, and returns their offsets."""
        connection, offsets = self.broker.connect(), []
        for start in range(0, len(bodies), 100):
            batch = bodies[start:start + 100]
            for body in batch:
                connection.send_request(
                    "POST", self.path, {"Content-Type": self.content_type, **self._headers}, body)
            offsets += [offset_of(connection.response().read_all()) for _ in batch]
        connection.close()
        return offsets

    def close(self, body=None, headers=None):
        return self.append(body, {"Stream-Closed": "true", **(headers or {})})

    def delete(self):
        self._expect([204], "DELETE")

    def head(self):
        return self._expect([200], "HEAD").headers

    def read(self, offset="-1"):
        """Everything after the offset, over as many requests as it takes."""
        body = b""
        while True:
            response = self._expect([200], "GET", offset=offset)
            body, offset = body + response.body, offset_of(response)
            if "stream-up-to-date" in response.headers:
                return body

    def start_poll(self, offset="now", connection=None):
        """Sends a long poll over HTTP/1.1. Its answer is the connection's response()."""
        connection = connection or self.broker.connect()
        connection.send_request("GET", self.target(live="long-poll", offset=offset), self._headers)
        return connection

    def follow(self, offset="-1", protocol="http/1.1", headers=None):
        return EventReader(self.broker.connect(protocol).open(
            "GET", self.target(live="sse", offset=offset), {**self._headers, **(headers or {})}))


class EventReader:
    """Reads `live=sse`, and requires each data event to be followed by a control event."""

    def __init__(self, response):
        self.response = response
        self.body = b""  # what the data events have held so far
        self.control = {}  # the last control event
        self._parser, self._data = Parser(), None

    def read(self):
        """Takes one piece of the response. False at its end."""
        piece = self.response.read()
        for event in self._parser.feed(piece):
            if event.type == "data":
                assert self._data is None, "two data events in a row"
                self._data = self._decode(event.data)
            else:
                assert event.type == "control", event
                self.body += self._data or b""
                self.control, self._data = event.json(), None
                assert event.id == self.control["streamNextOffset"]
        return bool(piece)

    def _decode(self, data):
        if self.response.headers.get("stream-sse-data-encoding") == "base64":
            return base64.b64decode(data, validate=True)
        return data.encode()

    def until(self, offset):
        while self.control.get("streamNextOffset") != offset:
            assert self.read(), f"the stream ended at {self.control}"
        return self.body

    def rest(self):
        while self.read():
            pass
        return self.body
