"""Event traffic that puts streams into the states that tests want to see."""

import contextlib
import itertools
import socket
import threading

from ..waiting import wait_until


def numbered(count, size=0, start=0):
    """Data that shows any loss, repeat or change of order: "0", "1"... padded to `size`."""
    return [str(number).ljust(size, ".") for number in range(start, start + count)]


def publish_numbered(broker, topic, count, size=0, start=0):
    data = numbered(count, size, start)
    broker.admin.publish_all((topic, item) for item in data)
    return data


def wait_blocked(broker, count=1):
    wait_until(lambda: broker.stats()["streams"]["by_state"]["blocked"] == count,
               f"{count} blocked streams")


def block_streams(broker, topic, count=1):
    """Publishes 1 MiB, more than a non-reader's buffers take, and waits until `count` streams are
    blocked. Returns the data."""
    data = publish_numbered(broker, topic, 64, 16 << 10)
    wait_blocked(broker, count)
    return data


def block_inside_event(broker, topic, count=1):
    """As block_streams, but with a single event, which the streams can neither skip nor finish."""
    data = "x" * (1 << 20)
    broker.publish(topic, data)
    wait_blocked(broker, count)
    return data


@contextlib.contextmanager
def publishing(broker, topic, size=0, pause=0.002):
    """Publishes numbered events from a thread until the block ends. Yields their growing list."""
    admin, published, failures, done = broker.connect_admin(), [], [], threading.Event()

    def publish():
        try:
            for number in itertools.count():
                [data] = numbered(1, size, number)
                admin.publish(topic, data)
                published.append(data)
                if done.wait(pause):
                    return
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield published
    finally:
        done.set()
        thread.join()
    if failures:
        raise failures[0]


def end_reasons(counts):
    """The reasons that occurred, with their counts, from the `streams` part of stats."""
    assert sum(counts["by_reason"].values()) == counts["completed"]
    return {reason: count for reason, count in counts["by_reason"].items() if count}


def request_missing_paths(broker, count):
    """Pipelines requests that get 404, on one connection."""
    with socket.create_connection(broker.endpoint().address) as client:
        for start in range(0, count, 100):
            numbers = range(start, min(start + 100, count))
            client.sendall(b"".join(f"GET /missing/{number} HTTP/1.1\r\nHost: a\r\n\r\n".encode()
                                    for number in numbers))
            received = b""
            while received.count(b"not_found") < len(numbers):
                piece = client.recv(65536)
                assert piece, "the broker closed the connection"
                received += piece
