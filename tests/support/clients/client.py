"""One way to connect, request and subscribe, whatever the protocol."""

import functools
import socket
import time
from urllib.parse import urlencode

from ..servers.certificates import default_authority
from .http1 import Http1Connection
from .http2 import Http2Connection
from .sse import Parser
from ..waiting import DEADLINE

# "https" is HTTP/1.1 over TLS; "h2c" is HTTP/2 by prior knowledge; "h2" is HTTP/2 over TLS.
PROTOCOLS = ("http/1.0", "http/1.1", "https", "h2c", "h2")
TLS_ALPN = {"https": "http/1.1", "h2": "h2"}


def events_path(*topics, **parameters):
    """/events with its query. A parameter whose value is None is left out."""
    pairs = [("topic", topic) for topic in topics]
    pairs += [(name, value) for name, value in parameters.items() if value is not None]
    return "/events?" + urlencode(pairs)


@functools.cache
def _tls_context(protocol):
    return default_authority().client_context(TLS_ALPN[protocol])


class Endpoint:
    """Where a server listens: a broker's listener, or a proxy in front of one."""

    def __init__(self, address, namespace=None):
        """`address` is (host, port), or the path of a Unix socket."""
        self.address = address
        self._namespace = namespace
        self._opened = []
        if isinstance(address, str):
            self.family, self.port, self.text = socket.AF_UNIX, None, f"unix:{address}"
        elif ":" in address[0]:
            self.family, self.port, self.text = socket.AF_INET6, address[1], "[%s]:%d" % address
        else:
            self.family, self.port, self.text = socket.AF_INET, address[1], "%s:%d" % address

    def socket(self, receive_buffer=None, source=None):
        """A connected socket. `source` is a loopback address to come from."""
        sock = (self._namespace or socket).socket(self.family)
        self._opened.append(sock)
        sock.settimeout(DEADLINE)
        if self.port:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        if source:
            sock.bind((source, 0))
        try:
            sock.connect(self.address)
        except OSError:
            sock.close()
            raise
        return sock

    def connect(self, protocol="http/1.1", receive_buffer=None, source=None, **options):
        """An Http1Connection or an Http2Connection, which gets the other options."""
        sock = self.socket(receive_buffer, source)
        if protocol in TLS_ALPN:
            sock = _tls_context(protocol).wrap_socket(sock, server_hostname="localhost")
        options.setdefault("host", self.text if self.port else "localhost")
        if protocol in ("h2", "h2c"):
            connection = Http2Connection(sock, **options)
        else:
            connection = Http1Connection(sock, "1.0" if protocol == "http/1.0" else "1.1", **options)
        self._opened.append(connection)
        return connection

    def request(self, method, path, headers=None, body=None, protocol="http/1.1"):
        """One whole exchange on a connection of its own."""
        connection = self.connect(protocol)
        try:
            return connection.request(method, path, headers, body)
        finally:
            connection.close()

    def subscribe(self, *topics, protocol="http/1.1", headers=None, **parameters):
        return Subscriber(self.connect(protocol), *topics, headers=headers, **parameters)

    def close_clients(self):
        while self._opened:
            self._opened.pop().close()


class Subscriber:
    """A GET /events whose head has come, whatever its status. It reads only when asked to.

    Methods that wait raise TimeoutError, and lose nothing by it.
    """

    def __init__(self, connection, *topics, headers=None, **parameters):
        self.connection = connection
        self.response = connection.open("GET", events_path(*topics, **parameters), headers)
        self.status = self.response.status
        self.headers = self.response.headers
        self.raw = bytearray()  # the body so far
        self.events = []  # all that have been parsed, control events too
        # The cursor after the last event that was handed to the test.
        self.last_event_id = ((headers or {}).get("Last-Event-ID")
                              or parameters.get("last_event_id") or "")
        self.parser = Parser(self.last_event_id)
        self._returned = 0

    @property
    def ending(self):
        """None while the stream is open, then "clean" or "aborted"."""
        return self.response.ending

    @property
    def stream_id(self):
        """From broker.open, which this waits for but does not hand out."""
        while not self.events and self.read():
            pass
        assert self.events and self.events[0].type == "broker.open", bytes(self.raw[:300])
        return self.events[0].json()["stream"]

    def read(self, timeout=DEADLINE):
        """Reads one piece of the body into raw and events. False at the end."""
        data = self.response.read(timeout)
        self.raw += data
        self.events += self.parser.feed(data)
        return bool(data)

    def next_event(self, timeout=DEADLINE):
        """The next event of any kind, or None at the end of the stream."""
        give_up = time.monotonic() + timeout
        while self._returned == len(self.events):
            if not self.read(max(give_up - time.monotonic(), 0)):
                return None
        event = self.events[self._returned]
        self._returned += 1
        self.last_event_id = event.last_event_id
        return event

    def _without_open_and_ping(self, timeout):
        give_up = time.monotonic() + timeout
        while event := self.next_event(give_up - time.monotonic()):
            if event.type not in ("broker.open", "broker.ping"):
                give_up = time.monotonic() + timeout
                yield event

    def take(self, count, timeout=DEADLINE):
        """The next `count` events, skipping broker.open and broker.ping but nothing else."""
        events = [event for _, event in zip(range(count), self._without_open_and_ping(timeout))]
        assert len(events) == count, f"{self._describe_end()} after {len(events)} of {count} events"
        return events

    def data(self, count, timeout=DEADLINE):
        """As take, but only their data."""
        return [event.data for event in self.take(count, timeout)]

    def rest(self, timeout=DEADLINE):
        """As take, up to the end of the stream."""
        return list(self._without_open_and_ping(timeout))

    def until(self, event_type, timeout=DEADLINE):
        """The next event of this type, skipping all others."""
        give_up = time.monotonic() + timeout
        while event := self.next_event(give_up - time.monotonic()):
            if event.type == event_type:
                return event
        raise AssertionError(f"{self._describe_end()} with no {event_type}")

    def close(self):
        """Closes the connection."""
        self.response.close()

    def reset(self):
        """TCP RST on HTTP/1, and RST_STREAM on HTTP/2."""
        self.response.reset()

    def _describe_end(self):
        return f"status {self.status}: {self.ending} end at {bytes(self.raw[-200:])}"
