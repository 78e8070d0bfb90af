"""Processes are killed and stopped at any moment, and no acknowledged event is lost or repeated."""

import collections
import contextlib
import itertools
import os
import random
import signal
import time

import pytest

from support import PROTOCOLS, Subscriber, end_reasons, wait_until
from support.clients.background_clients import ClientThreads, Publisher, Repeater, ResumingSubscriber
from support.features.delivery import http1_and_http2, received_so_far

SEED = int(os.environ.get("CHAOS_SEED", "1"))
TOPICS = ["c/a/1", "c/a/2", "c/b", "d"]
SELECTIONS = [["*"], ["c/*"], ["d", "c/a/*", "c/a/1"], ["c/b"]]


@http1_and_http2
def test_when_a_worker_is_killed_its_streams_close_and_the_others_go_on(broker, protocol):
    wait_until(lambda: len(broker.worker_pids()) == 2)
    subscribers = []
    for pid in broker.worker_pids():  # Stopping each in turn gives both workers half.
        with broker.paused(pid):
            subscribers += [(f"t/{n % 20}", broker.subscribe(f"t/{n % 20}", protocol=protocol))
                            for n in range(50)]
    for _, subscriber in subscribers:
        subscriber.next_event()
    workers = {stream["id"]: stream["worker"] for stream in broker.streams()}
    victim = broker.kill_worker()
    broker.admin.publish_all((f"t/{n}", f"t/{n}") for n in range(20))
    for topic, subscriber in subscribers:
        if workers[subscriber.stream_id] == victim:
            assert subscriber.rest() == []
            subscriber = broker.subscribe(topic, protocol=protocol,
                                          last_event_id=subscriber.last_event_id)
        assert subscriber.data(1) == [topic]
    assert end_reasons(broker.wait_live(100)) == {"worker_died": 50}


@pytest.mark.config({"workers": 4})
def test_killing_workers_during_churn_keeps_publishing_and_stream_counts_right(broker):
    def churn(protocol):
        with contextlib.closing(broker.connect(protocol)) as connection:
            Subscriber(connection, "a").next_event()

    generator = random.Random(SEED)
    with ClientThreads(Repeater(churn, protocol) for protocol in ("http/1.1", "h2c", "https")):
        for _ in range(6):
            opened = broker.stats()["streams"]["opened"] + generator.randrange(5, 30)
            wait_until(lambda: broker.stats()["streams"]["opened"] >= opened)
            broker.kill_worker(generator.choice(wait_until(broker.worker_pids)))
            assert broker.publish("a", "x")
    end_reasons(broker.wait_live(0))
    assert received_so_far(broker, broker.subscribe("a"), "a") == []


class FaultInjector:
    """Kills, stops and reloads a broker, in an order that a seeded generator chooses."""

    def __init__(self, broker, generator):
        self.broker, self.generator = broker, generator
        self.done = collections.Counter()
        self.pending = []
        broker.expect_worker_deaths = True

    @property
    def kills(self):
        return sum(count for name, count in self.done.items() if name.startswith("kill"))

    def inject(self):
        if not self.pending:  # Shuffled in rounds, so that even a short run does every action.
            self.pending = [*[self.kill_worker] * 5, self.kill_master, self.kill_all,
                            self.stop_worker, self.stop_master, self.reload]
            self.generator.shuffle(self.pending)
        action = self.pending.pop()
        action()
        self.done[action.__name__] += 1

    def any_worker(self):
        return self.generator.choice(wait_until(self.broker.worker_pids))

    def kill_worker(self):
        self.broker.kill_worker(self.any_worker())

    def kill_master(self):
        os.kill(self.broker.pid, signal.SIGKILL)
        self.broker.wait_exit()
        self.broker.start()

    def kill_all(self):
        self.broker.kill()
        self.broker.start()

    def stop_worker(self):
        with self.broker.paused(self.any_worker()):
            time.sleep(self.generator.uniform(0, 0.05))

    def stop_master(self):
        with self.broker.paused(self.broker.pid):
            time.sleep(self.generator.uniform(0, 0.05))

    def reload(self):
        self.broker.reload({"liveness.heartbeat": f"{self.generator.randrange(100, 200)}ms",
                            "history.sync": self.generator.choice(["periodic", "always"])})


@pytest.mark.config({"workers": 3, "liveness.heartbeat": "100ms", "liveness.drain_timeout": "200ms"},
                    open_publish=True)
def test_every_acknowledged_event_reaches_everyone_once_and_in_order(broker, soak):
    generator = random.Random(SEED)
    injector = FaultInjector(broker, generator)
    publishers = [Publisher(broker, via, TOPICS, generator.random())
                  for via in ("admin", "http/1.1", "h2")]
    subscribers = [ResumingSubscriber(broker, protocol, selectors, generator.random())
                   for protocol, selectors in zip([*PROTOCOLS, "http/1.1"],
                                                  itertools.cycle(SELECTIONS))]

    def acknowledged():
        return sum(len(publisher.acknowledged) for publisher in publishers)

    with ClientThreads(subscribers) as subscribing:
        wait_until(lambda: all(subscriber.cursor for subscriber in subscribers))
        with ClientThreads(publishers) as publishing:
            # A worker is killed last, so that the final stats include a dead worker.
            while injector.kills < (999 if soak else 20):
                goal = acknowledged() + generator.randrange(1, 20)
                wait_until(lambda: publishing.check() and subscribing.check()
                           and acknowledged() >= goal)
                injector.inject()
            injector.kill_worker()
            injector.done["kill_worker"] += 1
        last = broker.publish(TOPICS, "last")
        wait_until(lambda: subscribing.check()
                   and all(last in each.ids[-1:] for each in subscribers))

    sent = {event.id: event for publisher in publishers for event in publisher.acknowledged}
    assert len(sent) == acknowledged()
    order = subscribers[0].ids[:-1]
    assert sorted(order) == sorted(sent)
    for publisher in publishers:
        assert [sent[event_id] for event_id in order
                if sent[event_id].via == publisher.via] == publisher.acknowledged
    for subscriber in subscribers:
        expected = [(event_id, sent[event_id].data) for event_id in order
                    if subscriber.wants(sent[event_id].topics)]
        assert subscriber.received == [*expected, (last, "last")]
    counts = broker.wait_live(0)
    assert "leaked" not in end_reasons(counts)
    print(f"seed {SEED}: {dict(injector.done)}; {len(sent)} events, "
          f"{sum(len(each.received) for each in subscribers)} deliveries, "
          f"{sum(each.connections for each in subscribers)} connections")
