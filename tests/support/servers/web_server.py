"""An HTTP server on loopback for the broker to call, and an identity provider built on it."""

import collections
import contextlib
import http.server
import json
import ssl
import threading

import jwt

from ..features.tokens import mint, signing_key
from ..waiting import DEADLINE

Call = collections.namedtuple("Call", "path headers body raw_body")
_key_lock = threading.Lock()


def _key(alg, kid):
    """Two threads that both asked for a new key would each generate one."""
    with _key_lock:
        return signing_key(alg, kid)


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


class Provider(WebServer):
    """Publishes an OpenID configuration, and a key for each name in `kids`."""

    def __init__(self, alg="ES256", tls=None):
        super().__init__(self._answer, tls)
        self.alg, self.kids, self.is_down = alg, ["first"], False
        self.issuer = self.url + "/"

    def _answer(self, call):
        if self.is_down:
            return 500, {}
        if call.path.endswith("/.well-known/openid-configuration"):
            return 200, {"issuer": self.issuer, "jwks_uri": self.url + "/jwks"}
        return (200, self.key_set()) if "jwks" in call.path else (404, {})

    def key_set(self):
        return {"keys": [self._public_key(kid) for kid in self.kids]}

    def _public_key(self, kid):
        key = _key(self.alg, kid).public_key()
        if self.alg == "RS256":
            fields = json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(key))
        else:
            point = key.public_numbers()
            x, y = (jwt.utils.base64url_encode(number.to_bytes(32, "big")).decode()
                    for number in (point.x, point.y))
            fields = {"kty": "EC", "crv": "P-256", "x": x, "y": y}
        return {**fields, "kid": kid, "use": "sig", "alg": self.alg}

    @property
    def fetches(self):
        return sum(call.path == "/jwks" for call in self.calls)

    def setting(self, **fields):
        """An entry for auth.issuers."""
        return {"issuer": self.issuer, "audience": "api", "subscribe": ["user/{sub}/*"], **fields}

    def token(self, kid="first", **claims):
        claims = {"iss": self.issuer, "aud": "api", "sub": "ann", "sse": None, **claims}
        return mint(alg=self.alg, key=_key(self.alg, kid), header={"kid": kid}, **claims)
