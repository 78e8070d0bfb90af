"""An HTTP server on loopback for the broker to call."""

import collections
import contextlib
import http.server
import json
import ssl
import threading

from ..waiting import DEADLINE

Call = collections.namedtuple("Call", "path headers body raw_body")


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.path, self.headers, json.loads(body) if body else None, body)
        server.calls.append(call)
        server.may_answer.wait(DEADLINE)
        status, content, *headers = server.answer(call)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(content)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class WebServer(http.server.ThreadingHTTPServer):
    """A context manager. `answer` takes a Call, and returns a status, a body and header pairs."""

    request_queue_size = 128

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.calls = answer, []
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls["cert"], tls["key"])
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @contextlib.contextmanager
    def held(self):
        """Calls are recorded during the block, but answered only after it."""
        self.may_answer.clear()
        try:
            yield
        finally:
            self.may_answer.set()

    def handle_error(self, *_):
        """The broker closes the connections whose calls time out."""

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()
