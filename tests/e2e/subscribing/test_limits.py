"""Every key under `limits`, and the descriptor limit: at the limit all is well, past it the
refusal is quick and clear."""

import contextlib
import time

import jwt
import pytest

from support import (Http1Connection, Subscriber, cpu_seconds, end_reasons, events_path, holds_for,
                     wait_until)

SECRET = "a secret that is long enough for HS256"
EVERY_TRANSPORT = pytest.mark.parametrize("protocol", ["http/1.1", "https", "h2c"])


def is_admitted(subscriber):
    """False if it was shed, which must look as a stock EventSource needs in order to return."""
    assert (subscriber.status, subscriber.headers["content-type"]) == (200, "text/event-stream")
    event = subscriber.next_event()
    if event.type == "broker.open":
        return True
    assert (event.type, event.json()) == ("broker.bye", {"reason": "overloaded"})
    assert event.retry and event.id is None
    assert subscriber.next_event() is None and subscriber.ending == "clean"
    return False


def assert_serves(broker, subscriber):
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


@pytest.mark.config({"limits.streams": 4})
def test_the_stream_limit_spans_workers_and_sheds_until_a_slot_is_free(broker, protocol):
    admitted = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            admitted += [broker.subscribe("news") for _ in range(2)]
    assert all(map(is_admitted, admitted))
    assert not is_admitted(broker.subscribe("news", protocol=protocol))
    assert end_reasons(broker.wait_live(4)) == {"overloaded": 1}
    assert broker.request("GET", "/healthz").status == 200

    admitted.pop().close()
    broker.wait_live(3)
    assert is_admitted(broker.subscribe("news", protocol=protocol))
    assert_serves(broker, admitted[0])


@pytest.mark.config({"limits.streams": 2})
def test_the_places_of_a_dead_workers_streams_are_free_again(broker):
    doomed, other = broker.worker_pids()
    with broker.paused(other):
        assert all(is_admitted(broker.subscribe("news")) for _ in range(2))
    broker.kill_worker(doomed)
    broker.wait_live(0)
    assert [is_admitted(broker.subscribe("news")) for _ in range(3)] == [True, True, False]


@pytest.mark.config({"limits.streams_per_address": 2})
def test_the_limit_for_an_address_spans_workers_and_spares_other_addresses(broker):
    def subscribe_from(source):
        return Subscriber(broker.connect(source=source), "news")

    admitted = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            admitted.append(subscribe_from("127.0.0.2"))
    assert all(map(is_admitted, admitted))
    assert not is_admitted(subscribe_from("127.0.0.2"))
    assert is_admitted(subscribe_from("127.0.0.3"))
    admitted[0].close()
    broker.wait_live(2)
    assert is_admitted(subscribe_from("127.0.0.2"))


@pytest.mark.config({"limits.streams_per_address": 1, "trusted_proxies": ["127.0.0.0/8"]})
def test_behind_a_trusted_proxy_the_limit_is_for_the_clients_address(broker):
    clients = ["192.0.2.1", "192.0.2.2", "192.0.2.1"]
    assert [is_admitted(broker.subscribe("news", headers={"X-Forwarded-For": client}))
            for client in clients] == [True, True, False]


@pytest.mark.config({"limits.streams_per_subject": 2, "auth.public": ["news"],
                     "auth.keys": [{"alg": "HS256", "secret": SECRET}]})
def test_the_limit_for_a_subject_spans_workers_and_spares_other_subjects(broker):
    def subscribe_as(subject):
        token = jwt.encode({"sub": subject, "exp": int(time.time()) + 600}, SECRET)
        return broker.subscribe("news", token=token)

    admitted = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            admitted.append(subscribe_as("alice"))
    assert all(map(is_admitted, admitted))
    assert not is_admitted(subscribe_as("alice"))
    assert is_admitted(subscribe_as("bob"))
    assert all(is_admitted(broker.subscribe("news")) for _ in range(3))
    admitted[0].close()
    broker.wait_live(5)
    assert is_admitted(subscribe_as("alice"))


@pytest.mark.config({"limits.selectors": 3}, open_publish=True)
def test_the_selector_limit_holds_for_streams_and_for_events(broker):
    assert is_admitted(broker.subscribe(*"abc"))
    assert broker.subscribe(*"abcd").status == 400
    assert broker.request("POST", events_path(*"abc"), body="x").status == 200
    assert broker.request("POST", events_path(*"abcd"), body="x").status in (400, 413)
    assert not broker.admin.request("publish", topic=list("abcd"), data="x")["ok"]


@EVERY_TRANSPORT
@pytest.mark.config({"limits.event_bytes": "4KiB"}, open_publish=True)
def test_an_event_one_byte_over_the_limit_is_refused(broker, protocol):
    subscriber = broker.subscribe("news")
    for size, status in [(4097, 413), (4 << 20, 413), (4096, 200)]:
        response = broker.request("POST", events_path("news"), body="x" * size, protocol=protocol)
        assert response.status == status
    assert broker.admin.request("publish", topic="news",
                                data="x" * 4097)["error"]["code"] == "too_large"
    assert subscriber.data(1) == ["x" * 4096]


@EVERY_TRANSPORT
@pytest.mark.config({"limits.header_bytes": "2KiB"})
def test_a_head_over_the_limit_gets_431(broker, protocol):
    def status(path="/healthz", **headers):
        return broker.request("GET", path, headers, protocol=protocol).status

    assert status(padding="x" * 1700) == 200
    assert status(padding="x" * 2100) == 431
    assert status(**{f"padding{number}": "x" * 90 for number in range(30)}) == 431
    assert status("/healthz?" + "x" * 3000) == 431


@pytest.mark.config({"limits.request_timeout": "400ms"}, open_publish=True)
@pytest.mark.parametrize("opening", [
    "GET /healthz HTTP/1.1\r\nHost: a\r\nPadding: ",
    "POST /events?topic=news HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n",
], ids=["head", "body"])
def test_a_request_that_trickles_in_gets_408_at_the_timeout(broker, opening):
    bystander = broker.subscribe("news")
    began = time.monotonic()
    connection = broker.connect()
    connection.send(opening)

    def trickle_until_answered():
        connection.send("x")
        with contextlib.suppress(TimeoutError):
            return connection.response(timeout=0.05)

    assert wait_until(trickle_until_answered, timeout=3).read_all().status == 408
    assert time.monotonic() - began > 0.35
    assert connection.wait_closed() == b""
    assert_serves(broker, bystander)


@pytest.mark.config({"limits.request_timeout": "300ms"}, open_publish=True)
def test_an_unfinished_http2_body_gets_408_and_spares_its_siblings(broker):
    connection = broker.connect("h2c")
    sibling = Subscriber(connection, "news")
    response = connection.start("POST", events_path("news"), end_stream=False)
    response.send_body("half", end_stream=False)
    assert response.wait_head().status == 408
    assert_serves(broker, sibling)


@pytest.mark.config({"limits.request_timeout": "500ms", "liveness.drain_timeout": "200ms"})
def test_idle_connections_and_stalled_handshakes_are_closed_and_delay_nobody(broker, variant):
    bystander = broker.subscribe("news", protocol="https")
    descriptors, memory = broker.descriptors(), broker.memory()
    stalled = [broker.connect(), broker.connect("https")]
    assert all(connection.request("GET", "/healthz").status == 200 for connection in stalled)
    for listener, opening in [("plain", b""), ("plain", b"GET /hea"), ("tls", b""),
                              ("tls", b"\x16\x03\x01\x02\x00\x01")] * 100:
        stalled.append(Http1Connection(broker.endpoints[listener].socket()))
        stalled[-1].send(opening)
    assert_serves(broker, bystander)
    assert variant == "asan" or broker.memory() - memory < len(stalled) * (64 << 10)
    for connection in stalled:
        connection.wait_closed(timeout=5)
    wait_until(lambda: broker.descriptors() == descriptors)
    assert_serves(broker, bystander)


@pytest.mark.config({"limits.request_timeout": "500ms", "liveness.stall_timeout": "500ms",
                     "liveness.drain_timeout": "200ms"})
def test_a_client_that_pipelines_requests_and_reads_no_answer_is_dropped(broker, variant):
    descriptors, memory = broker.descriptors(), broker.memory()
    connection = broker.connect(receive_buffer=4096)
    with pytest.raises(ConnectionError):
        connection.send(b"GET /nowhere HTTP/1.1\r\nHost: a\r\n\r\n" * 1_000_000)
    wait_until(lambda: broker.descriptors() == descriptors)
    assert variant == "asan" or broker.memory() - memory < 4 << 20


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
    [worker] = broker.worker_pids()
    before = cpu_seconds(worker)
    holds_for(0.5, lambda: cpu_seconds(worker) - before < 0.2)
    # This much takes new history files, which the worker needs descriptors to open.
    for letter in "abcdefgh":
        broker.publish("news", letter * 500_000)
        assert subscriber.data(1) == [letter * 500_000]
    for connection in idle:
        connection.close()
    wait_until(lambda: is_admitted(broker.subscribe("news")))
