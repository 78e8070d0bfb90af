"""The cost of a large room, and of a watcher that does not read."""

import pytest

from support import Subscriber, wait_until
from support.features.presence import (PRESENCE, ROOM, changes, crowd, enter, follow_count, token,
                              wait_members)

ONE_WORKER = {**PRESENCE, "workers": 1}


@pytest.mark.plain_only
@pytest.mark.config({**ONE_WORKER, "presence.grace": "1h", "liveness.stall_timeout": "1h"})
def test_a_room_that_joins_and_reconnects_at_once_costs_few_events_for_each_member(broker, soak):
    subjects = [f"u{number}" for number in range(10_000 if soak else 1000)]

    def open_all():
        """The requests wait in the kernel, so that the worker gets them all at once."""
        connections = [broker.connect() for _ in subjects]
        requests = [f"GET /events?topic={ROOM}&presence=1&token={token(subject)} HTTP/1.1\r\n"
                    "Host: a\r\n\r\n".encode() for subject in subjects]
        for connection, request in zip(connections, requests):
            connection.socket.sendall(request)
        wait_members(broker, dict.fromkeys(subjects, 1))
        return connections

    def presence_events(connections):
        """Reads each stream until it has counted the whole room."""
        total = 0
        for connection in connections:
            raw = b""
            while True:
                raw += connection.socket.recv(1 << 20)
                _, _, since = raw.rpartition(b'"count":')
                listed, comma, _ = since.partition(b",")
                if (comma and listed.isdigit()
                        and int(listed) + since.count(b"broker.join") == len(subjects)):
                    break
            total += raw.count(b"event: broker.") - 1
        return total

    connections = open_all()
    # Telling each member of everyone who came later would take half the room for each.
    events = presence_events(connections)
    print(f"{events} events for {len(subjects)} joins")
    assert events < 60 * len(subjects)
    for connection in connections:
        connection.close()
    wait_members(broker, dict.fromkeys(subjects, 0))
    assert presence_events(open_all()) == len(subjects)


@pytest.mark.config(ONE_WORKER)
def test_a_lone_watcher_gets_every_join_and_a_snapshot_lists_a_hundred(broker):
    watcher = enter(broker, None, presence=1)
    assert changes(watcher, 1) == [("presence", [])]
    subjects = [f"u{number:03}" for number in range(150)]
    crowd(broker, subjects)
    assert changes(watcher, 150) == [("join", subject) for subject in subjects]
    late = enter(broker, None, presence=1).until("broker.presence").json()
    assert (late["count"], [row["subject"] for row in late["members"]]) == (150, subjects[:100])


@pytest.mark.config({**ONE_WORKER, "liveness.stall_timeout": "1h"})
def test_a_watcher_that_falls_behind_gets_a_new_snapshot_in_place_of_the_changes(broker):
    slow = Subscriber(broker.connect(receive_buffer=65536), ROOM, token=token(None), presence=1)
    assert changes(slow, 1) == [("presence", [])]
    crowd(broker, [f"u{number}" for number in range(500)], info="x" * 4000)
    wait_until(lambda: broker.admin.call("presence", topic=ROOM, limit=1)["count"] == 500)
    events = follow_count(slow, 500)
    assert len(events) < 400 and "broker.presence" in [event.type for event in events]
    enter(broker, "last")
    assert changes(slow, 1) == [("join", "last")]
