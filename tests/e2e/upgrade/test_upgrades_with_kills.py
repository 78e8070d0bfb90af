"""Processes are killed in the middle of upgrades, and no acknowledged event is lost or repeated."""

import contextlib
import os
import random
import signal
import time

import pytest

from support import PROTOCOLS, end_reasons, wait_until
from support.clients.background_clients import ClientThreads, Publisher, ResumingSubscriber

SEED = int(os.environ.get("CHAOS_SEED", "1"))
TOPICS = ["a", "b/1", "b/2"]


class Upgrader:
    """Starts an upgrade, and interferes with it at a moment that a seeded generator chooses."""

    def __init__(self, broker, generator):
        self.broker, self.generator = broker, generator
        self.succeeded, self.usual_seconds = 0, 0
        self.actions = [self.nothing, self.kill_child, self.kill_master, self.kill_child,
                        self.stop_child, self.kill_all, self.reload, self.terminate]
        broker.expect_worker_deaths = True

    def run(self, number):
        action = self.actions[number % len(self.actions)]
        self.broker.configure({"workers": self.generator.randint(1, 3),
                               "history.sync": self.generator.choice(["periodic", "always"])})
        with contextlib.closing(self.broker.connect_admin()) as admin:
            started = time.monotonic()
            admin.send({"cmd": "upgrade"})
            time.sleep(self.generator.uniform(0, self.usual_seconds))
            if action() == "restarted":
                return
            reply = admin.receive()
        self.succeeded += reply["ok"]
        # Only a kill of the child that tries the new program may fail the upgrade.
        assert reply["ok"] or (action == self.kill_child and "cannot start" in str(reply)), reply
        if not self.usual_seconds:
            self.usual_seconds = time.monotonic() - started

    def signal_any_child(self, number):
        pid = self.generator.choice(wait_until(self.broker.worker_pids))
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        return pid

    def nothing(self):
        pass

    def kill_child(self):
        self.signal_any_child(signal.SIGKILL)

    def stop_child(self):
        pid = self.signal_any_child(signal.SIGSTOP)
        time.sleep(self.generator.uniform(0, self.usual_seconds))
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)

    def reload(self):
        self.broker.process.send_signal(signal.SIGHUP)

    def kill_master(self):
        self.broker.process.kill()
        self.broker.wait_exit()
        return self.start_again()

    def kill_all(self):
        self.broker.kill()
        return self.start_again()

    def terminate(self):
        self.broker.stop()
        return self.start_again()

    def start_again(self):
        self.broker.start()
        return "restarted"


@pytest.mark.config({"liveness.retire_timeout": "1s", "liveness.drain_timeout": "200ms"},
                    open_publish=True)
def test_every_acknowledged_event_reaches_everyone_once_and_in_order(broker, soak):
    generator = random.Random(SEED)
    upgrader, rounds = Upgrader(broker, generator), 400 if soak else 8
    publishers = [Publisher(broker, via, TOPICS, generator.random())
                  for via in ("admin", "http/1.1", "h2c")]
    subscribers = [ResumingSubscriber(broker, protocol, ["*"], generator.random())
                   for protocol in PROTOCOLS]

    def acknowledged():
        return [event for publisher in publishers for event in publisher.acknowledged]

    with ClientThreads(subscribers) as subscribing:
        wait_until(lambda: all(subscriber.cursor for subscriber in subscribers))
        with ClientThreads(publishers) as publishing:
            for number in range(rounds + 1):
                goal = len(acknowledged()) + 10
                wait_until(lambda: publishing.check() and subscribing.check()
                           and len(acknowledged()) >= goal)
                upgrader.run(number)
        last = broker.publish(TOPICS, "last")
        wait_until(lambda: subscribing.check() and all(last in each.ids[-1:] for each in subscribers))

    received = subscribers[0].received
    assert sorted(received[:-1]) == sorted((event.id, event.data) for event in acknowledged())
    assert all(subscriber.received == received for subscriber in subscribers)
    assert "leaked" not in end_reasons(broker.wait_live(0))
    assert upgrader.succeeded > rounds * 3 // 8
    print(f"seed {SEED}: {upgrader.succeeded} upgrades finished; {len(received)} events")
