"""Each documented limit works at its bound, refuses one more, and still does after every worker has
died, after a restart, and after a crash. Revocations and header sizes have tests of their own.

A case configures and fills a broker, and returns a function that checks it.
"""

import json

import pytest

from support import end_reasons, reserve_port, wait_until
from support.features.delivery import assert_delivers, is_admitted
from support.features.refusals import refusal
from support.features.tokens import key_setting, mint, signing_key, subscribe_status

MIB = 1 << 20
CASES = []


def case(*marks):
    return lambda function: CASES.append(pytest.param(function, marks=marks, id=function.__name__))


def replayed(broker, *topics):
    return broker.subscribe(*topics, replay="all").take(1)[0]


def long_topics(count):
    return [f"{number}".ljust(1024, "x") for number in range(count)]


@case()
def topic_of_1024_bytes(broker):
    deep, quoted = "a/" * 511 + "ab", '"' * 1024
    broker.start().publish([deep, quoted], "x", final=True)

    def check():
        assert replayed(broker, deep).data == replayed(broker, "a/" * 511 + "*").data == "x"
        assert broker.subscribe(quoted, replay="all").until("broker.end").json()["topic"] == quoted
        assert refusal(broker, deep + "c", "x") == "bad_request"
    return check


@case()
def event_name_and_key_of_256_bytes(broker):
    fields = {"event": "n" * 256, "key": "k" * 256}
    first = broker.start().publish("a", "x", **fields)

    def check():
        assert replayed(broker, "a").type == fields["event"]
        assert broker.publish("a", "x", **fields) == first
        assert refusal(broker, "a", "x", event="n" * 257) == "bad_request"
        assert refusal(broker, "a", "x", key="k" * 257) == "bad_request"
    return check


@case()
def thousand_long_topics_on_an_event_and_a_subscription(broker):
    broker.configure({"limits.selectors": 1000, "limits.header_bytes": "1MiB"})
    topics = long_topics(1000)
    broker.start().publish(topics, "x")

    def check():
        assert replayed(broker, topics[-1]).data == replayed(broker, *topics).data == "x"
        assert any(row["topics"] == topics for row in broker.streams())
        assert refusal(broker, [*topics, "more"], "x") == "bad_request"
        assert broker.subscribe(*topics, "more").status == 400
    return check


def largest_event(broker, size, character):
    """The event is larger than the whole history, which must keep it all the same."""
    broker.configure({"limits.event_bytes": f"{size}B", "history.max_bytes": "4MiB"})
    broker.start().publish("a", character * size)

    def check():
        assert replayed(broker, "a").data == character * size
        assert refusal(broker, "a", "x" * (size + 1)) == "too_large"
    return check


@case()
def event_of_1_mib_with_every_byte_escaped(broker):
    return largest_event(broker, MIB, "\x01")


@case(pytest.mark.soak)
def event_of_16_mib_with_every_byte_escaped(broker):
    return largest_event(broker, 16 * MIB, "\x01")


@case(pytest.mark.soak)
def event_of_16_mib_of_line_breaks(broker):
    broker.configure({"limits.event_bytes": "16MiB"})
    event_id = broker.start().publish("a", "\n" * 16 * MIB)

    def check():
        response, body = broker.subscribe("a", replay="all").response, bytearray()
        while not body.endswith(f"id: {event_id}\n\n".encode()):
            piece = response.read(20)
            assert piece
            body += piece
        assert body.count(b"\ndata:") >= 16 * MIB + 1
    return check


@case()
def json_nested_1024_deep(broker):
    def publish(depth):
        broker.admin.send(b'{"cmd":"publish","topic":"a","data":%s}\n' % nested(depth).encode())
        return broker.admin.receive()["ok"]

    def nested(depth):
        return "[" * depth + "]" * depth

    assert broker.start() and publish(1024)

    def check():
        assert replayed(broker, "a").data == nested(1024) and not publish(1025)
    return check


@case()
def subject_of_1024_bytes_and_256_keys(broker):
    keys = [key_setting(name=str(number), kid=str(number)) for number in range(257)]
    broker.configure({"auth.keys": keys})
    assert broker.run("--check").returncode == 1
    broker.configure({"auth.keys": keys[:256]})
    broker.start()

    def token(subject):
        return mint(["a"], sub=subject, key=signing_key("HS256", "255"), header={"kid": "255"})

    def check():
        subscriber = broker.subscribe("a", token=token("s" * 1024))
        assert broker.wait_listed("streams", subscriber.stream_id)["subject"] == "s" * 1024
        assert subscribe_status(broker, token("s" * 1025)) == 401
    return check


@case()
def fifteen_classes_with_the_largest_sizes_and_times(broker):
    largest = {"max_bytes": "64TiB", "max_age": "3650d"}
    classes = [{"topics": [f"{number}/*"], **largest} for number in range(16)]
    broker.configure({"history": {**largest, "classes": classes}})
    assert broker.run("--check").returncode == 1
    timeouts = ("heartbeat", "peer_timeout", "stuck_after", "stall_timeout", "worker_timeout",
                "audit_interval")
    broker.configure({"history.classes": classes[:15], "liveness": dict.fromkeys(timeouts, "7d"),
                      "retry": "7d", "max_stream_age": "365d", "limits.request_timeout": "7d"})
    data = [str(number) for number in range(16)]
    broker.start().admin.publish_all((f"{number}/a", number) for number in data)

    def check():
        assert broker.subscribe("*", replay="all").data(16) == data
    return check


@case()
def thirty_two_listeners(broker):
    more = [{"address": f"127.0.0.1:{reserve_port('127.0.0.1')}"} for _ in range(32)]
    [plain] = broker.config["listen"]
    broker.configure({"listen": [*more, plain]})
    assert broker.run("--check").returncode == 1
    broker.configure({"listen": [*more[:31], plain]})
    broker.start()
    return lambda: assert_delivers(broker)


@case(pytest.mark.soak)
def two_hundred_fifty_six_workers(broker):
    broker.configure({"workers": 256})
    broker.start()

    def check():
        assert len(broker.stats()["workers"]) == 256
        assert_delivers(broker)
    return check


@case()
def stream_limits(broker):
    broker.configure({"limits": {"streams": 20, "streams_per_address": 20}})
    broker.start()

    def check():
        subscribers = [broker.subscribe("a") for _ in range(21)]
        assert [is_admitted(each) for each in subscribers] == [True] * 20 + [False]
    return check


@case()
def clients_of_the_publish_socket(broker):
    path = broker.folder / "publish.sock"
    broker.configure({"admin.publish_socket": str(path)})
    broker.start()

    def admitted_client():
        client = broker.connect_admin(path)
        return client.request("finish")["error"]["code"] == "bad_request" and client

    def check():
        clients = [admitted_client() for _ in range(1024)]
        assert all(clients) and clients[-1].publish("a", "x")
        assert broker.connect_admin(path).receive()["error"]["code"] == "unavailable"
        descriptors = broker.descriptors()
        for client in clients:
            client.close()
        wait_until(lambda: broker.descriptors() <= descriptors - 1024)
    return check


@case(pytest.mark.soak)
def quarter_million_timers_on_long_topics_whose_events_are_evicted(broker):
    broker.configure({"history.max_bytes": "4MiB"})
    broker.start()
    topics = long_topics(250_000)
    broker.admin.publish_requests([
        json.dumps({"cmd": "publish", "topic": topic, "data": "x", "finish_after": "1h"}).encode()
        + b"\n" for topic in topics])

    def check():
        assert refusal(broker, "more", "x", finish_after="1h") == "unavailable"
        assert broker.publish(topics[0], "x", finish_after="1h")
    return check


@pytest.mark.parametrize("fill", CASES)
def test_a_limit_holds_at_its_bound_through_deaths_and_restarts(make_broker, fill):
    broker = make_broker({"workers": 1}, listeners=("plain",))
    check = fill(broker)
    check()

    old_workers = broker.worker_pids()
    for pid in old_workers:
        broker.kill_worker(pid)
    wait_until(lambda: sum(worker["restarts"] for worker in broker.stats()["workers"])
               == len(old_workers) and broker.admin.call("health")["healthy"])
    check()
    assert "leaked" not in end_reasons(broker.stats()["streams"])

    broker.restart()
    check()
    broker.kill()
    broker.start()
    check()
