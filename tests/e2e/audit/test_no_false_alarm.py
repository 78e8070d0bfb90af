"""Many streams open and end while the audit runs every 10 ms. It must report no leak."""

import random

import pytest

from support import Subscriber, end_reasons, wait_until

# listener, protocol, connections, streams on each
MIX = [("plain", "http/1.0", 15, 1), ("plain", "http/1.1", 25, 1), ("ipv6", "http/1.1", 10, 1),
       ("unix", "http/1.1", 5, 1), ("tls", "https", 5, 1), ("plain", "h2c", 3, 10),
       ("tls", "h2", 1, 10)]
STREAMS_A_ROUND = sum(connections * streams for _, _, connections, streams in MIX)
# The broker ends the streams of the first three; `flooded` ones do not read, and time out.
ENDINGS = ["closed", "finished", "flooded", "close", "reset", "reset_stream"]
WEIGHTS = [4, 4, 1, 4, 4, 4]
MAX_GROWTH_BYTES = 3 << 20
SETTINGS = {
    "liveness": {"audit_interval": "10ms", "heartbeat": "200ms", "stall_timeout": "100ms"},
    "history.max_bytes": "4MiB",
}


def open_round(broker, rng, number):
    """(ending, subscribers) for each connection."""
    groups = []
    for listener, protocol, connections, streams in MIX:
        for ending in rng.choices(ENDINGS, WEIGHTS, k=connections):
            connection = broker.endpoints[listener].connect(protocol)
            groups.append((ending, [Subscriber(connection, f"{ending}/{number}")
                                    for _ in range(streams)]))
    rng.shuffle(groups)
    return groups


def end_round(broker, groups, number):
    broker.admin.publish_all((f"{ending}/{number}", "hello") for ending in ENDINGS)
    # On the admin socket, a line this long would have only stall_timeout to arrive.
    assert broker.request("POST", f"/events?topic=flooded/{number}", body="x" * 400_000).status == 200
    broker.admin.call("close", topic=f"closed/{number}")
    broker.admin.call("finish", topic=f"finished/{number}")
    for ending, subscribers in groups:
        connection = subscribers[0].connection
        for subscriber in subscribers:
            if ending in ("closed", "finished"):
                subscriber.rest()
                assert subscriber.ending == "clean"
            elif ending == "reset_stream":
                subscriber.reset()
            elif ending == "close":
                assert subscriber.data(1) == ["hello"]
        if ending == "reset":
            connection.reset()
        elif ending != "flooded":
            connection.close()


def churn(broker, rng, rounds):
    """Rounds overlap, so that the audit always sees streams opening, living and ending."""
    previous = open_round(broker, rng, rounds[0])
    flooded = []
    for number in rounds:
        following = open_round(broker, rng, number + 1) if number + 1 in rounds else []
        end_round(broker, previous, number)
        flooded += [group[0].connection for ending, group in previous if ending == "flooded"]
        while len(flooded) > 50:
            flooded.pop(0).close()
        previous = following
    broker.wait_live(0)
    for endpoint in broker.endpoints.values():
        endpoint.close_clients()


@pytest.mark.config(SETTINGS, listeners=("plain", "tls", "ipv6", "unix"), open_publish=True)
def test_mixed_streams_and_endings_report_no_leak_and_leave_nothing_behind(broker, soak, variant):
    rng = random.Random(1)
    # The warm-up is long because fixed tables become resident only as their pages are touched.
    rounds, span = (400, 600) if soak else (15, 10)
    descriptors = broker.descriptors()
    churn(broker, rng, range(rounds))
    # A leak shows in every span. A new peak of the heap, which depends on timing, shows in one.
    for _ in range(3):
        memory = broker.memory()
        churn(broker, rng, range(rounds, rounds + span))
        rounds += span
        wait_until(lambda: broker.descriptors() == descriptors)
        growth = broker.memory() - memory
        if variant == "asan" or growth < MAX_GROWTH_BYTES:
            break

    counts, audit = broker.wait_live(0), broker.stats()["audit"]
    print(f"{counts['opened']} streams, {counts['leaked_total']} leaked, memory {growth:+} B after "
          f"the warm-up: {end_reasons(counts)}")
    assert audit["kernel"] == "ok"
    assert counts["opened"] == rounds * STREAMS_A_ROUND
    assert counts["leaked_total"] == 0
    assert end_reasons(counts).keys() == {"client_closed", "client_reset", "h2_reset", "stalled",
                                          "closed_by_admin", "finished"}
    assert variant == "asan" or growth < MAX_GROWTH_BYTES
