"""An OpenID provider on loopback, which publishes its keys and signs tokens."""

import json
import threading

import jwt

from ..features.tokens import mint, signing_key
from .web_server import WebServer

_key_lock = threading.Lock()


def _key(alg, kid):
    """Two threads that both asked for a new key would each generate one."""
    with _key_lock:
        return signing_key(alg, kid)


class IdentityProvider(WebServer):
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
