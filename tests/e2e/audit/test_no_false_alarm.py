"""Heavy churn under the audit at its fastest: it must find nothing, and nothing must be left."""

import random

import pytest

from support import Subscriber, end_reasons, wait_until

# listener, protocol, connections, streams on each
MIX = [("plain", "http/1.0", 15, 1), ("plain", "http/1.1", 25, 1), ("ipv6", "http/1.1", 10, 1),
       ("unix", "http/1.1", 5, 1), ("tls", "https", 5, 1), ("plain", "h2c", 3, 10),
       ("tls", "h2", 1, 10)]
STREAMS_A_ROUND = sum(connections * streams for _, _, connections, streams in MIX)
# The broker ends the streams of the first three; `flooded` ones do not read, and time out.
FATES = ["closed", "finished", "flooded", "close", "reset", "reset_stream"]
WEIGHTS = [4, 4, 1, 4, 4, 4]
SETTINGS = {
    "liveness": {"audit_interval": "10ms", "heartbeat": "200ms", "stall_timeout": "100ms"},
    "history.max_bytes": "4MiB",
}


def open_round(broker, rng, number):
    """(fate, subscribers) for each connection."""
    groups = []
    for listener, protocol, connections, streams in MIX:
        for fate in rng.choices(FATES, WEIGHTS, k=connections):
            connection = broker.endpoints[listener].connect(protocol)
            groups.append((fate, [Subscriber(connection, f"{fate}/{number}")
                                  for _ in range(streams)]))
    rng.shuffle(groups)
    return groups


def end_round(broker, groups, number):
    broker.admin.publish_all((f"{fate}/{number}", "hello") for fate in FATES)
    broker.publish(f"flooded/{number}", "x" * 400_000)
    broker.admin.call("close", topic=f"closed/{number}")
    broker.admin.call("finish", topic=f"finished/{number}")
    for fate, subscribers in groups:
        connection = subscribers[0].connection
        for subscriber in subscribers:
            if fate in ("closed", "finished"):
                subscriber.rest()
                assert subscriber.ending == "clean"
            elif fate == "reset_stream":
                subscriber.reset()
            elif fate == "close":
                assert subscriber.data(1) == ["hello"]
        if fate == "reset":
            connection.reset()
        elif fate != "flooded":
            connection.close()


def churn(broker, rng, rounds):
    """Rounds overlap, so that the audit always sees streams opening, living and ending."""
    previous = open_round(broker, rng, rounds[0])
    flooded = []
    for number in rounds:
        following = open_round(broker, rng, number + 1) if number + 1 in rounds else []
        end_round(broker, previous, number)
        flooded += [group[0].connection for fate, group in previous if fate == "flooded"]
        while len(flooded) > 50:
            flooded.pop(0).close()
        previous = following
    broker.wait_live(0)
    for endpoint in broker.endpoints.values():
        endpoint.close_clients()


@pytest.mark.config(SETTINGS, listeners=("plain", "tls", "ipv6", "unix"))
def test_mixed_streams_and_endings_raise_no_alarm_and_leave_nothing_behind(broker, soak, variant):
    rng = random.Random(1)
    # The warm-up is long because fixed tables become resident only as their pages are touched.
    warm_up, rounds = (400, 1000) if soak else (15, 25)
    descriptors = broker.descriptors()
    churn(broker, rng, range(warm_up))
    memory = broker.memory()
    churn(broker, rng, range(warm_up, rounds))

    books, audit = broker.wait_live(0), broker.stats()["audit"]
    wait_until(lambda: broker.descriptors() == descriptors)
    growth = broker.memory() - memory
    print(f"{books['opened']} streams, {books['leaked_total']} leaked, memory {growth:+} B after "
          f"the warm-up: {end_reasons(books)}")
    assert audit["kernel"] == "ok"
    assert books["opened"] == rounds * STREAMS_A_ROUND
    assert books["leaked_total"] == 0
    assert end_reasons(books).keys() == {"client_closed", "client_reset", "h2_reset", "stalled",
                                         "closed_by_admin", "finished"}
    assert variant == "asan" or growth < 3 << 20
