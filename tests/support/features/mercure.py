"""Tokens and clients for the Mercure hub, in the protocol's versions 0.x and 1.0."""

from urllib.parse import quote, urlencode

from ..clients.client import Subscriber
from .tokens import bearer, key_setting, mint, signing_key

HUB = "/.well-known/mercure"
SUBSCRIPTIONS = HUB + "/subscriptions"
URL = "https://hub.example" + HUB
ISSUER = "https://app.example"
DETAIL_TYPE = "https://mercure.rocks/authorization-detail"
SETTINGS = {
    "mercure": {"url": URL, "anonymous": True,
                "publisher_keys": [key_setting(name="publisher")],
                "subscriber_keys": [key_setting(name="subscriber")]},
    "auth.issuers": [{"issuer": ISSUER, "audience": URL, "keys": [key_setting(name="issuer")],
                      "trust_grants": True}],
}


def token_0(role, *selectors, payload=None, **claims):
    """`role` is "publish" or "subscribe". Unless the claims say so, it does not expire."""
    claims = {"exp": None, "sse": None, "mercure": {role: selectors, "payload": payload}, **claims}
    name = {"publish": "publisher", "subscribe": "subscriber"}[role]
    return mint(key=signing_key("HS256", name), **claims)


def pattern(text):
    return {"match": text, "match_type": "urlpattern"}


def detail(role, *matchers, **members):
    """A matcher is a text to match exactly, or the result of pattern()."""
    return {"type": DETAIL_TYPE, "actions": [role], **members,
            "topics": [{"match": item} if isinstance(item, str) else item for item in matchers]}


def token_1(*details, typ="at+jwt", **claims):
    claims = {"iss": ISSUER, "aud": URL, "sse": None, "authorization_details": details, **claims}
    return mint(key=signing_key("HS256", "issuer"), header={"typ": typ}, **claims)


def subscription_path(*parts):
    return "/".join([SUBSCRIPTIONS, *(quote(part, safe="") for part in parts)])


class _Redirected:
    """Makes a Subscriber ask for the hub's path."""

    def __init__(self, connection, path):
        self._connection, self._path = connection, path

    def open(self, method, _, headers):
        return self._connection.open(method, self._path, headers)


class Hub:
    """A parameter or a field that is a list is repeated."""

    def __init__(self, broker, base_path="", protocol="http/1.1"):
        self.broker, self.base_path, self.protocol = broker, base_path, protocol
        self._publisher = token_0("publish", "*")

    def subscribe(self, token=None, headers=None, **parameters):
        path = f"{self.base_path}{HUB}?{urlencode(parameters, doseq=True)}"
        return Subscriber(_Redirected(self.broker.connect(self.protocol), path),
                          headers={**(bearer(token) if token else {}), **(headers or {})})

    def post(self, token="", headers=None, body=None, query="", **fields):
        """The token may publish anywhere, unless another one or None is given."""
        token = self._publisher if token == "" else token
        headers = {"Content-Type": "application/x-www-form-urlencoded",
                   **(bearer(token) if token else {}), **(headers or {})}
        body = urlencode(fields, doseq=True).encode() if body is None else body
        return self.broker.request("POST", self.base_path + HUB + query, headers, body, self.protocol)

    def publish(self, topic, data="", **fields):
        """Returns the update's id."""
        response = self.post(topic=topic, data=data, **fields)
        assert response.status == 200, response.body
        return response.body.decode()

    def get(self, path, token=None, headers=None):
        headers = {**(bearer(token) if token else {}), **(headers or {})}
        return self.broker.request("GET", self.base_path + path, headers, None, self.protocol)


def data_until(subscriber, last):
    """The data of the events before the first whose data is `last`."""
    return list(iter(lambda: subscriber.data(1)[0], last))


def failure(response):
    """The status and the message of a refused request, or of a refused Subscriber."""
    if isinstance(response, Subscriber):
        response = response.response.read_all()
    return response.status, response.json()["error"]["message"]
