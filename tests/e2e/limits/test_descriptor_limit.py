"""A worker that runs out of file descriptors refuses new streams and keeps serving the others."""

import pytest

from support import assert_idle, wait_until
from support.features.delivery import is_admitted
from support.features.health import wait_degraded
from support.features.upgrades import upgrade


@pytest.mark.config(prefix=["prlimit", "--nofile=256"])
def test_streams_beyond_the_descriptor_limit_are_shed_and_later_admitted(broker):
    admitted, shed = [], 0
    for _ in range(600):
        subscriber = broker.subscribe("news")
        if is_admitted(subscriber):
            admitted.append(subscriber)
        else:
            shed += 1
            subscriber.close()
    assert len(admitted) > 200 and shed > 0
    assert broker.request("GET", "/healthz").status == 200
    broker.publish("news", "hello")
    for subscriber in admitted:
        assert subscriber.data(1) == ["hello"]
        subscriber.close()
    broker.wait_live(0)
    assert is_admitted(broker.subscribe("news"))


@pytest.mark.config({"workers": 1, "history.max_bytes": "4MiB"}, prefix=["prlimit", "--nofile=256"])
def test_a_worker_flooded_with_idle_connections_keeps_delivering_and_does_not_spin(broker):
    subscriber = broker.subscribe("news")
    idle = [broker.connect() for _ in range(400)]
    assert_idle(broker.worker_pids(), seconds=0.5, cpu_limit=0.2)
    # This much takes new history files, which the worker needs descriptors to open.
    for letter in "abcdefgh":
        broker.publish("news", letter * 500_000)
        assert subscriber.data(1) == [letter * 500_000]
    for connection in idle:
        connection.close()
    wait_until(lambda: is_admitted(broker.subscribe("news")))


@pytest.mark.config({"workers": 1, "history.classes": [{"topics": [topic]} for topic in "abcd"]},
                    prefix=["prlimit", "--nofile=128"])
def test_a_worker_at_its_limit_keeps_its_streams_through_an_upgrade(broker):
    subscriber = broker.subscribe("*")
    idle = [broker.connect() for _ in range(128)]
    wait_degraded(broker, "out_of_descriptors")
    # These are too large for shared memory, so the worker opens a file of each class.
    for topic in "abcd":
        broker.publish(topic, "x" * 100_000)
    subscriber.take(4)
    upgrade(broker)
    broker.publish("a", "hello")
    assert subscriber.data(1) == ["hello"]
    for connection in idle:
        connection.close()
