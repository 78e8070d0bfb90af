"""listen[].proxy_protocol, with headers written by the tests and by a real HAProxy."""

import socket
import struct

import pytest

from support import PROTOCOLS, Endpoint, Http1Connection, Subscriber, reserve_port, wait_until
from support.features.health import wait_degraded
from support.servers.proxies import documented, run_proxy

TRUSTED = {"trusted_proxies": ["127.0.0.1/32", "10.0.0.0/8", "unix"]}
V2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"


def v1(ip, port=4711):
    return f"PROXY TCP4 {ip} 198.51.100.1 {port} 443\r\n".encode()


def v2(ip, port=4711, padding=0):
    body = socket.inet_pton(socket.AF_INET6, ip) + bytes(16) + struct.pack(">HH", port, 443)
    body += struct.pack(">BH", 4, padding) + bytes(padding)
    return V2_SIGNATURE + struct.pack(">BBH", 0x21, 0x21, len(body)) + body


class Announcing(Endpoint):
    """An endpoint whose connections start with these pieces."""

    def __init__(self, endpoint, *pieces):
        super().__init__(endpoint.address)
        self._opened, self._pieces = endpoint._opened, pieces

    def socket(self, *arguments, **options):
        sock = super().socket(*arguments, **options)
        for piece in self._pieces:
            sock.sendall(piece)
        return sock


@pytest.fixture
def start_proxied(make_broker):
    def start(settings=None, **options):
        broker = make_broker({**TRUSTED, **(settings or {})}, **options)
        broker.configure({"listen": [{**listener, "proxy_protocol": True}
                                     for listener in broker.config["listen"]]})
        return broker.start()
    return start


def peer_of(broker, subscriber):
    return broker.streams(id=subscriber.stream_id)[0]["peer"]


def is_closed(sock):
    try:
        return sock.recv(1) == b""
    except ConnectionResetError:
        return True


def test_every_protocol_is_listed_under_the_header_and_audited_by_its_socket(start_proxied):
    broker = start_proxied({"liveness.audit_interval": "20ms"}, listeners=("plain", "tls", "unix"))
    headers = [("192.0.2.1:4711", [v1("192.0.2.1")]),
               ("[2001:db8::1]:9", [v2("2001:db8::1", 9, padding=60_000)]),
               ("192.0.2.2:4711", [bytes([byte]) for byte in v1("192.0.2.2")])]
    targets = [(broker.endpoint(protocol), protocol) for protocol in PROTOCOLS]
    subscribers = []
    for endpoint, protocol in [*targets, (broker.endpoints["unix"], "http/1.1")]:
        for peer, pieces in headers:
            subscribers.append(Announcing(endpoint, *pieces).subscribe("news", protocol=protocol))
            assert peer_of(broker, subscribers[-1]) == peer
    passes = broker.stats()["audit"]["passes"]
    wait_until(lambda: broker.stats()["audit"]["passes"] > passes + 10)
    broker.publish("news", "hello")
    assert all(subscriber.data(1) == ["hello"] for subscriber in subscribers)
    stream_id = subscribers[0].stream_id
    subscribers[0].close()
    assert broker.wait_listed("ended", stream_id)["peer"] == "192.0.2.1:4711"


def test_a_request_in_the_same_packet_as_the_header_is_answered(start_proxied):
    broker = start_proxied()
    for header in v1("192.0.2.1"), b"PROXY UNKNOWN\r\n", V2_SIGNATURE + b"\x20\0\0\0":
        connection = broker.connect()
        connection.send(header + b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert connection.response().status == 200


def test_the_limit_counts_the_header_and_forwarded_for_needs_a_trusted_client(start_proxied):
    broker = start_proxied({"limits.streams_per_address": 1})

    def subscribe(ip, **options):
        return Announcing(broker.endpoint(), v1(ip)).subscribe("news", **options)

    claim = {"X-Forwarded-For": "203.0.113.9"}
    assert peer_of(broker, subscribe("192.0.2.1", headers=claim)) == "192.0.2.1:4711"
    assert peer_of(broker, subscribe("10.0.0.1", headers=claim)) == "203.0.113.9:4711"
    assert subscribe("192.0.2.1").until("broker.bye").json() == {"reason": "overloaded"}
    assert peer_of(broker, subscribe("192.0.2.2")) == "192.0.2.2:4711"


@pytest.mark.parametrize("source, opening, cause", [
    ("127.0.0.9", v1("192.0.2.1"), "not in trusted_proxies"),
    ("127.0.0.1", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n", "no PROXY header"),
], ids=["untrusted", "missing"])
def test_a_connection_is_refused_with_its_cause(start_proxied, source, opening, cause):
    broker = start_proxied()
    sock = broker.endpoint().socket(source=source)
    sock.sendall(opening)
    assert is_closed(sock)
    wait_degraded(broker, "proxy_header_refused")
    broker.wait_log(rf"from {source}:\d+: .*{cause}")


def test_an_unfinished_header_times_out(start_proxied):
    broker = start_proxied({"limits.request_timeout": "200ms"})
    sockets = [Announcing(broker.endpoint(protocol), opening).socket()
               for protocol in ("http/1.1", "https") for opening in (b"", b"PROXY TCP4 1")]
    assert all(map(is_closed, sockets))
    assert not broker.admin.call("health")["degraded"]


def test_a_listener_without_the_key_refuses_the_header_and_serves_ssectl_tail(make_broker):
    broker = make_broker(TRUSTED, listeners=("plain", "unix"))
    plain, unix = broker.config["listen"]
    broker.configure({"listen": [{**plain, "proxy_protocol": True}, unix]})
    broker.start().publish("news", "hello", final=True)
    connection = Http1Connection(Announcing(broker.endpoints["unix"], v1("192.0.2.1")).socket())
    connection.send(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
    assert connection.response().status == 400
    assert "hello" in broker.ssectl("tail", "news", "--replay", "all").stdout


def test_check_refuses_the_key_without_a_trusted_proxy(make_broker):
    broker = make_broker(listeners=["plain"])
    broker.configure({"listen": [{**broker.config["listen"][0], "proxy_protocol": True}]})
    result = broker.run("--check")
    assert result.returncode == 1 and "address to trusted_proxies" in result.stderr


@pytest.mark.plain_only
@pytest.mark.parametrize("option", ["send-proxy-v2", "send-proxy"])
def test_haproxy_passes_tls_through_with_the_documented_settings(start_proxied, option):
    broker = start_proxied()
    front = Endpoint(("127.0.0.1", reserve_port()))
    settings = (documented("haproxy", block=1).replace("send-proxy-v2", option)
                .replace("127.0.0.1:8443", broker.endpoint("h2").text)
                .replace("bind :443", f"bind {front.text}"))
    with run_proxy("haproxy", broker.folder, settings, front):
        for protocol in "https", "h2":
            connection = front.connect(protocol, source="127.0.0.7")
            subscriber = Subscriber(connection, "news")
            assert peer_of(broker, subscriber) == "%s:%d" % connection.socket.getsockname()
            broker.publish("news", protocol)
            assert subscriber.data(1) == [protocol]
    assert not broker.admin.call("health")["degraded"]
