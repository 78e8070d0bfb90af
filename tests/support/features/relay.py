"""A POST whose body the test sends piece by piece, on HTTP/1.1 or HTTP/2."""

from ..clients.client import events_path


class Upload:
    def __init__(self, broker, *topics, protocol="http/1.1", headers=None, **parameters):
        self.connection = broker.connect(protocol)
        path = events_path(*topics, **{"split": "sse", **parameters})
        self._stream = None
        if protocol.startswith("h2"):
            self._stream = self.connection.start("POST", path, headers, end_stream=False)
        else:
            self.connection.send_request("POST", path,
                                         {"Transfer-Encoding": "chunked", **(headers or {})})

    def send(self, piece):
        piece = piece.encode() if isinstance(piece, str) else piece
        if self._stream:
            self._stream.send_body(piece, end_stream=not piece)
        else:
            self.connection.send(b"%x\r\n%s\r\n" % (len(piece), piece))
        return self

    def end(self):
        return self.send(b"").response()

    def response(self):
        """Waits for the answer, whether or not the body has ended."""
        return (self._stream.wait_head() if self._stream else self.connection.response()).read_all()

    def cut(self):
        (self._stream.reset if self._stream else self.connection.close)()


def sse(*data):
    return "".join(f"data: {item}\n\n" for item in data)
