"""An HTTP/1.0 and 1.1 client that can also send anything at all, and checks what comes back."""

import re
import ssl

from ..network import abort
from .response import Response
from ..waiting import DEADLINE

CHUNK_HEAD = re.compile(rb"([0-9a-fA-F]+)\r\n")


class Http1Connection:
    def __init__(self, sock, version="1.1", host="localhost"):
        self.socket = sock
        self.version = version
        self.host = host
        self.pending = bytearray()  # received and not yet parsed
        self.was_reset = False

    def send(self, data):
        self.socket.settimeout(DEADLINE)
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def send_request(self, method, path, headers=None, body=None):
        """A header whose value is None is left out."""
        body = body.encode() if isinstance(body, str) else body
        fields = {"host": self.host, "content-length": None if body is None else len(body)}
        fields.update((name.lower(), value) for name, value in (headers or {}).items())
        lines = [f"{method} {path} HTTP/{self.version}"]
        lines += [f"{name}: {value}" for name, value in fields.items() if value is not None]
        self.send("\r\n".join([*lines, "", ""]).encode() + (body or b""))

    def response(self, method="GET", timeout=DEADLINE):
        """Reads the head of the next response, which may be an interim one."""
        while (end := self.pending.find(b"\r\n\r\n")) < 0:
            if not self.receive(timeout):
                raise ConnectionError(f"closed before a response: {bytes(self.pending)}")
        return Http1Response(self, self.take(end + 4).decode("latin-1"), method)

    def open(self, method, path, headers=None, body=None):
        """Sends a request, and returns the response once its head has come."""
        try:
            self.send_request(method, path, headers, body)
        except (ConnectionError, ssl.SSLEOFError):
            pass  # A server may refuse a request before it has read it all.
        return self.response(method)

    def request(self, method, path, headers=None, body=None):
        return self.open(method, path, headers, body).read_all()

    def receive(self, timeout=DEADLINE):
        """Adds to self.pending. False once the peer has closed or reset the connection."""
        self.socket.settimeout(max(timeout, 0.001))
        try:
            data = self.socket.recv(1 << 16)
        except (ConnectionError, ssl.SSLError):
            self.was_reset = True
            return False
        self.pending += data
        return bool(data)

    def take(self, size):
        data = bytes(self.pending[:size])
        del self.pending[:size]
        return data

    def wait_closed(self, timeout=DEADLINE):
        """Waits for the peer to close, and returns whatever it sent first."""
        while self.receive(timeout):
            pass
        return self.take(len(self.pending))

    def close(self):
        """Sends FIN, unless input is unread: then the kernel sends RST."""
        self.socket.close()

    def reset(self):
        abort(self.socket)


class Http1Response(Response):
    def __init__(self, connection, head, method):
        super().__init__(connection)
        status_line, *fields = head.split("\r\n")[:-2]
        match = re.fullmatch(r"HTTP/1\.[01] (\d{3}) .*", status_line)
        assert match, f"bad status line: {status_line!r}"
        self.status = int(match[1])
        for field in fields:
            name, value = field.split(":", 1)
            self.add_header(name, value.strip())
        # Bytes left of the body, or of the chunk; infinite when only the close ends the body.
        self._left = float(self.headers.get("content-length", "inf"))
        self._chunked = self.headers.get("transfer-encoding") == "chunked"
        if method == "HEAD" or self.status < 200 or self.status in (204, 304):
            self._left, self._chunked = 0, False
        self._expect = self._chunk_head if self._chunked else self._content

    def read(self, timeout=DEADLINE):
        while not self.ending:
            data = self._expect()
            if data:
                return data
            if data is None and not self.connection.receive(timeout):
                ends_by_close = not self._chunked and self._left == float("inf")
                clean = ends_by_close and not self.connection.was_reset
                self.ending = "clean" if clean else "aborted"
        return b""

    # Each step returns content, or b"" after other progress, or None when it needs more input.

    def _chunk_head(self):
        if b"\n" not in self.connection.pending:
            return None
        line = self.connection.take(self.connection.pending.index(b"\n") + 1)
        match = CHUNK_HEAD.fullmatch(line)
        assert match, f"bad chunk size: {line[:80]}"
        self._left = int(match[1], 16)
        self._last_chunk = self._left == 0
        self._expect = self._content
        return b""

    def _content(self):
        if self._left:
            data = self.connection.take(int(min(self._left, len(self.connection.pending))))
            self._left -= len(data)
            return data or None
        if self._chunked:
            self._expect = self._chunk_tail
        else:
            self.ending = "clean"
        return b""

    def _chunk_tail(self):
        if len(self.connection.pending) < 2:
            return None
        assert self.connection.take(2) == b"\r\n", "a chunk is longer than its size"
        self._expect = self._chunk_head
        self.ending = "clean" if self._last_chunk else None
        return b""

    def close(self):
        self.connection.close()

    def reset(self):
        self.connection.reset()
