"""Publishers and subscribers that run in threads, and reconnect when the broker fails."""

import collections
import contextlib
import random
import threading
import time

from .admin import Admin
from .client import Subscriber, events_path
from ..waiting import DEADLINE

# How a connection to a dead or dying broker fails.
BROKEN = (OSError, EOFError)
RETRY_PAUSE = 0.01

Published = collections.namedtuple("Published", "via id topics data")


class ClientThreads:
    """Calls each member's step() over and over in a thread, for the length of a `with` block."""

    def __init__(self, members):
        self._stopping = threading.Event()
        self._failures = []
        self._threads = [threading.Thread(target=self._run, args=[member], daemon=True)
                         for member in members]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        if not failure:
            self.check()

    def check(self):
        """Raises what a member has raised; otherwise true."""
        if self._failures:
            raise self._failures[0]
        return True

    def _run(self, member):
        try:
            with contextlib.closing(member):
                while not self._stopping.is_set():
                    member.step()
        except Exception as error:
            self._failures.append(error)


class Repeater:
    """Calls a function, and ignores broken connections."""

    def __init__(self, function, *arguments):
        self._call = lambda: function(*arguments)

    def step(self):
        with contextlib.suppress(*BROKEN):
            self._call()

    def close(self):
        pass


class Publisher:
    """Retries each publish with its key until it is acknowledged. `via`: "admin" or a protocol."""

    RETRIED_CODES = ("unavailable", "outcome_unknown")

    def __init__(self, broker, via, topics, seed):
        self.via, self.acknowledged = via, []
        self._broker, self._topics, self._random = broker, topics, random.Random(seed)
        self._connection = None

    def step(self):
        key = f"{self.via} {len(self.acknowledged)}"
        topics = self._random.sample(self._topics, self._random.choice([1, 1, 2]))
        size = 100_000 if self._random.random() < 0.002 else self._random.randrange(200)
        data = key + "\n" + "." * size
        give_up = time.monotonic() + DEADLINE
        while not (event_id := self._try(topics, data, key)):
            assert time.monotonic() < give_up, f"publishing {key} never succeeded"
            time.sleep(RETRY_PAUSE)
        self.acknowledged.append(Published(self.via, event_id, topics, data))
        time.sleep(self._random.uniform(0, 0.005))

    def _try(self, topics, data, key):
        try:
            reply = self._send(topics, data, key)
        except BROKEN:
            self.close()
            return None
        if "error" in reply:
            assert reply["error"]["code"] in self.RETRIED_CODES, reply
            self.close()
        return reply.get("id")

    def _send(self, topics, data, key):
        if self.via == "admin":
            self._connection = self._connection or Admin(self._broker.admin_socket)
            return self._connection.request("publish", topic=topics, data=data, key=key)
        self._connection = self._connection or self._broker.connect(self.via)
        response = self._connection.request("POST", events_path(*topics), {"Idempotency-Key": key},
                                            data.encode())
        if response.ending != "clean":
            raise EOFError
        return response.json()

    def close(self):
        if self._connection:
            self._connection.close()
        self._connection = None


class ResumingSubscriber:
    """Resumes as a browser does, and now and then drops its stream by itself. Allows no gap."""

    def __init__(self, broker, protocol, selectors, seed):
        self.received, self.ids, self.cursor, self.connections = [], [], "", 0
        self._broker, self._protocol, self._selectors = broker, protocol, selectors
        self._random = random.Random(seed)
        self._connection = self._subscriber = None

    def wants(self, topics):
        return any(topic.startswith(selector[:-1]) if selector.endswith("*") else topic == selector
                   for topic in topics for selector in self._selectors)

    def step(self):
        try:
            if not self._subscriber:
                self._open()
            event = self._subscriber.next_event(0.2)
        except TimeoutError:
            assert self._subscriber, "a request was never answered"
            return
        except BROKEN:
            event = None
        if not event:
            self.close()
            time.sleep(RETRY_PAUSE)
            return
        if event.type == "broker.gap":
            self.on_gap(event)
        self.cursor = event.last_event_id
        if event.type == "message":
            self.received.append((event.id, event.data))
            self.ids.append(event.id)
        if self._random.random() < 0.01:
            self.close()

    def on_gap(self, event):
        raise AssertionError(event)

    def _open(self):
        self._connection = self._broker.connect(self._protocol)
        self._subscriber = Subscriber(self._connection, *self._selectors,
                                      headers={"Last-Event-ID": self.cursor})
        assert self._subscriber.status == 200
        self.connections += 1

    def close(self):
        if self._connection:
            self._connection.close()
        self._connection = self._subscriber = None
