"""Producers and readers go on while processes are killed, and other streams are erased."""

import contextlib
import os
import random
import signal
import time

import pytest

from support import wait_until
from support.clients.background_clients import BROKEN, RETRY_PAUSE, ClientThreads, Repeater
from support.features.durable import DURABLE, DurableStream, offset_of, producer

SEED = int(os.environ.get("CHAOS_SEED", "1"))


class Retrying:
    """For ClientThreads: calls attempt() again after a broken connection."""

    def step(self):
        with contextlib.suppress(*BROKEN):
            self.attempt()
        time.sleep(RETRY_PAUSE / 4)

    def close(self):
        pass


class Producer(Retrying):
    def __init__(self, stream, name):
        self.stream, self.name, self.acknowledged = stream, name, 0

    def attempt(self):
        number = self.acknowledged
        status = self.stream.status("POST", f"{self.name}{number};", producer(self.name, number))
        assert status in (200, 204, 503), status
        self.acknowledged += status != 503


class Reader(Retrying):
    def __init__(self, stream, live):
        self.stream, self.live, self.offset, self.body = stream, live, "-1", b""

    def attempt(self):
        if self.live == "sse":
            self.follow()
            return
        response = self.stream.request("GET", offset=self.offset, live=self.live)
        assert response.status in (200, 204, 503), response.body
        if response.status == 200 and response.ending == "clean":
            self.body, self.offset = self.body + response.body, offset_of(response)

    def follow(self):
        reader, before = self.stream.follow(self.offset), self.body
        assert reader.response.status in (200, 503)
        with contextlib.closing(reader.response):
            while reader.read():
                self.body = before + reader.body
                self.offset = reader.control.get("streamNextOffset", self.offset)


def churn(source):
    """Gives compaction something to erase from the segments of the stream under test."""
    fork = DurableStream(source.broker, "fork")
    fork.request("PUT", "x" * 20_000, {"Stream-Forked-From": source.path,
                                       "Stream-Fork-Offset": "-1"})
    fork.request("DELETE")
    time.sleep(0.02)


@pytest.mark.config({**DURABLE, "history.erase_within": "1s", "liveness.drain_timeout": "200ms"},
                    open_publish=True)
def test_every_append_is_stored_once_and_read_once(broker, soak):
    generator = random.Random(SEED)
    stream = DurableStream(broker, "a").create()
    producers = [Producer(stream, name) for name in "pq"]
    readers = [Reader(stream, live) for live in ("sse", "long-poll")]
    broker.expect_worker_deaths = True

    with ClientThreads(readers) as reading:
        with ClientThreads([*producers, Repeater(churn, stream)]) as writing:
            for _ in range(500 if soak else 8):
                goal = producers[0].acknowledged + generator.randrange(1, 20)
                wait_until(lambda: writing.check() and reading.check()
                           and producers[0].acknowledged >= goal)
                if generator.random() < 0.5:
                    broker.kill_worker(generator.choice(wait_until(broker.worker_pids)))
                else:
                    os.kill(broker.pid, signal.SIGKILL)
                    broker.wait_exit()
                    broker.start()
        wait_until(lambda: stream.status("POST", None, {"Stream-Closed": "true"}) == 204)
        stored = stream.read()
        wait_until(lambda: reading.check() and all(each.body == stored for each in readers))

    for each in producers:
        numbers = [int(record[1:]) for record in stored.decode().split(";") if record[:1] == each.name]
        assert numbers == list(range(len(numbers)))
        assert len(numbers) - each.acknowledged in (0, 1)
    # The count of forks was changed in one step with each fork, so none is left over.
    DurableStream(broker, "fork").request("DELETE")
    stream.delete()
    assert stream.status() == 404
