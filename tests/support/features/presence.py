"""Members, watchers and a webhook receiver for the presence tests."""

import base64
import hmac
import time

from ..clients.client import Subscriber
from .tokens import key_setting, mint
from ..waiting import DEADLINE, wait_until
from ..servers.web_server import WebServer

ROOM = "room/1"
PRESENCE = {"auth.keys": [key_setting()], "presence.topics": ["room/*"], "presence.grace": "200ms"}
WEBHOOK_KEY = bytes(range(224, 256))


def token(subject, info=None, **claims):
    return mint(sub=subject, sse={"subscribe": ["*"], "info": info}, **claims)


def enter(broker, subject, topic=ROOM, info=None, **parameters):
    subscriber = broker.subscribe(topic, token=token(subject, info), **parameters)
    assert subscriber.status == 200
    return subscriber


def crowd(broker, subjects, info=None, **parameters):
    """A stream for each subject, a hundred on each HTTP/2 connection."""
    streams = []
    for subject in subjects:
        if len(streams) % 100 == 0:
            connection = broker.connect("h2c")
        streams.append(Subscriber(connection, ROOM, token=token(subject, info), **parameters))
    return streams


def members(broker, topic=ROOM):
    """Each member's number of streams."""
    reply = broker.admin.call("presence", topic=topic, limit=10000)
    return {member["subject"]: member["streams"] for member in reply["members"]}


def wait_members(broker, expected, topic=ROOM):
    wait_until(lambda: members(broker, topic) == expected, f"the members {str(expected)[:200]}")


def summarize(event):
    """("presence", subjects), ("join", subject) or ("leave", subject)."""
    kind, data = event.type.removeprefix("broker."), event.json()
    if kind == "presence":
        return kind, [member["subject"] for member in data["members"]]
    return kind, data["subject"]


def changes(watcher, count):
    return [summarize(event) for event in watcher.take(count)]


def follow_count(watcher, wanted):
    """Reads from an empty room on, until the events add up to this many members. Returns them."""
    count, events = 0, []
    give_up = time.monotonic() + DEADLINE
    while count != wanted:
        events += watcher.take(1, give_up - time.monotonic())
        if events[-1].type == "broker.presence":
            count = events[-1].json()["count"]
        else:
            count += {"broker.join": 1, "broker.leave": -1}[events[-1].type]
    return events


class Receiver(WebServer):
    """Checks each webhook's signature, and answers with `status`."""

    def __init__(self):
        self.status = 204
        self.attempts = []  # (monotonic time, webhook-id) of every request
        self.accepted = []  # the bodies that were answered with success
        self.bad_signatures = 0
        super().__init__(self._answer)
        self.settings = {**PRESENCE, "presence.webhook_url": self.url + "/hook",
                         "presence.webhook_secret": "whsec_" + base64.b64encode(WEBHOOK_KEY).decode()}

    def _answer(self, call):
        headers, status = call.headers, self.status
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + call.raw_body
        expected = "v1," + base64.b64encode(hmac.digest(WEBHOOK_KEY, signed, "sha256")).decode()
        self.bad_signatures += (headers["webhook-signature"] != expected
                                or abs(int(headers["webhook-timestamp"]) - time.time()) > DEADLINE)
        self.attempts.append((time.monotonic(), headers["webhook-id"]))
        if status < 300:
            self.accepted.append(call.body)
        return status, b""

    def summary(self):
        """Such as ["occupied", "join ann"]."""
        return [f"{body['type'].removeprefix('presence.')} {body['data'].get('subject', '')}".strip()
                for body in self.accepted]

    def wait(self, last):
        wait_until(lambda: last in self.summary(), f"the webhook {last!r}")
        return self.summary()
