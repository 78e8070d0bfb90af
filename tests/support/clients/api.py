"""A client of the HTTP API."""

import json
from urllib.parse import urlencode

from .admin import encode_request
from ..features.tokens import bearer, mint


def grant(admin=(), subscribe=(), publish=(), **claims):
    return mint(sse={"admin": list(admin), "subscribe": list(subscribe), "publish": list(publish)},
                **claims)


class Api:
    """Each method returns the response, with its body read."""

    def __init__(self, broker, token=None, protocol="http/1.1", headers=None):
        self.broker, self.protocol = broker, protocol
        self.headers = {**(bearer(token) if token else {}), **(headers or {})}

    def request(self, method, path, body=None):
        return self.broker.request(method, f"/api/{path}", self.headers, body, self.protocol)

    def post(self, command, **fields):
        return self.request("POST", command, json.dumps(fields).encode())

    def get(self, command, **fields):
        return self.request("GET", f"{command}?{urlencode(fields, doseq=True)}")

    def batch(self, *lines):
        """Each dict goes as one line, and bytes go as they are."""
        return self.request("POST", "batch", b"".join(
            line if isinstance(line, bytes) else encode_request(line) for line in lines))


def replies(response):
    assert response.status == 200, response.body
    return [json.loads(line) for line in response.body.splitlines()]


def code_of(reply):
    return "ok" if reply["ok"] else reply["error"]["code"]


def verdict(response):
    """The status and the error code."""
    return response.status, code_of(response.json())
