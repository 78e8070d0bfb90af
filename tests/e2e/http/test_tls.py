"""TLS: versions, ALPN, chains, resumption, and peers that get it wrong."""

import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from support import (DEADLINE, Http1Connection, Subscriber, abort, default_authority, end_reasons,
                     wait_until)
from support.features.refusals import assert_check_fails
from support.features.tokens import private_pem, signing_key

VERSIONS = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3],
                                   ids=lambda version: version.name)


def context_for(version):
    context = default_authority().client_context()
    context.minimum_version = context.maximum_version = version
    return context


def handshake(broker, context, **options):
    return context.wrap_socket(broker.endpoint("https").socket(), server_hostname="localhost",
                               **options)


def client_hello():
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = default_authority().client_context().wrap_bio(incoming, outgoing, False, "localhost")
    with pytest.raises(ssl.SSLWantReadError):
        client.do_handshake()
    return outgoing.read()


@VERSIONS
def test_a_client_that_trusts_only_the_root_gets_events_and_a_close_notify(broker, version):
    context = context_for(version)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    with handshake(broker, context, suppress_ragged_eofs=False) as sock:
        assert sock.version() == version.name.replace("_", ".")
        # On HTTP/1.0 only close_notify tells a clean end from a cut.
        subscriber = Subscriber(Http1Connection(sock, "1.0"), "news")
        broker.publish("news", "hello", final=True)
        assert [event.type for event in subscriber.rest()] == ["message", "broker.end"]
        assert subscriber.ending == "clean"


def test_a_stream_goes_on_after_the_client_updates_its_keys(broker):
    """The broker frees the key shares and certificates after the handshake."""
    command = ["timeout", str(DEADLINE), "openssl", "s_client", "-tls1_3", "-brief", "-msg",
               "-connect", broker.endpoint("https").text]
    with subprocess.Popen(["stdbuf", "-o0", *command], stdin=subprocess.PIPE, bufsize=0,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as client:
        client.stdin.write(b"GET /events?topic=news HTTP/1.0\r\n\r\n")
        broker.wait_live(1)
        client.stdin.write(b"K\n")  # s_client's command for an update in both directions
        assert any(line.startswith(b">>>") and b"KeyUpdate" in line for line in client.stdout)
        # OpenSSL sends its own update with the first write after it has read the client's.
        for _ in range(2):
            broker.publish("news", "hello")
            assert any(b"data: hello" in line for line in client.stdout)


def test_tls_1_1_is_refused(broker):
    result = subprocess.run(["openssl", "s_client", "-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0",
                             "-connect", broker.endpoint("https").text], stdin=subprocess.DEVNULL,
                            capture_output=True, text=True, timeout=DEADLINE)
    assert result.returncode != 0
    assert "alert protocol version" in result.stderr


def test_alpn_prefers_http2_and_defaults_to_http1(broker):
    for offered, chosen in [(("http/1.1", "h2"), "h2"), (("h2",), "h2"),
                            (("spdy/3", "http/1.1"), "http/1.1"), ((), None)]:
        with handshake(broker, default_authority().client_context(*offered)) as sock:
            assert sock.selected_alpn_protocol() == chosen
            if chosen != "h2":
                assert Http1Connection(sock).request("GET", "/healthz").status == 200


@pytest.mark.parametrize("alg", ["RS256", "EdDSA"], ids=["rsa", "ed25519"])
def test_other_kinds_of_key_serve_too(make_broker, alg):
    broker = make_broker()
    default_authority().issue(broker.folder, key=signing_key(alg, "main"))
    assert broker.start().request("GET", "/healthz", protocol="h2").status == 200


@VERSIONS
def test_a_session_from_one_worker_resumes_on_the_other(broker, version):
    context, (first, second) = context_for(version), broker.worker_pids()

    def subscribe_on(worker, session):
        with handshake(broker, context, session=session) as sock:
            subscriber = Subscriber(Http1Connection(sock), "news")
            assert broker.streams(id=subscriber.stream_id)[0]["worker"] == worker
            return sock.session, sock.session_reused

    with broker.paused(second):
        session, reused = subscribe_on(first, None)
        assert not reused
    with broker.paused(first):
        _, reused = subscribe_on(second, session)
        assert reused


def test_check_names_a_key_that_is_missing_unreadable_or_mismatched(make_broker):
    broker = make_broker()
    assert broker.run("--check").returncode == 0
    key_file = broker.folder / "localhost.key"
    default_authority().issue(broker.folder, "other")
    for spoil in (lambda: (broker.folder / "other.key").replace(key_file),
                  lambda: key_file.write_text("not a key\n"), key_file.unlink, key_file.mkdir):
        spoil()
        result = broker.run("--check")
        assert result.returncode == 1
        assert key_file.name in result.stderr


def test_handshakes_that_go_wrong_leave_nothing_behind_and_disturb_nobody(broker):
    bystander = broker.subscribe("news", protocol="https")
    baseline, hello = broker.descriptors(), client_hello()
    for opening in (b"GET / HTTP/1.1\r\n\r\n", hello[:5] + bytes(len(hello)), hello + hello):
        connection = Http1Connection(broker.endpoint("https").socket())
        connection.send(opening)
        connection.wait_closed(timeout=5)
        connection.close()
    for length in (0, 1, 5, len(hello) - 1, len(hello)):
        for leave in (abort, lambda sock: sock.close()):
            sock = broker.endpoint("https").socket()
            sock.sendall(hello[:length])
            leave(sock)
    assert broker.request("GET", "/healthz", protocol="https").status == 200
    wait_until(lambda: broker.descriptors() == baseline, timeout=5)
    broker.publish("news", "hello")
    assert bystander.data(1) == ["hello"]


def test_tls_on_the_plain_port_is_refused_at_once(broker):
    connection = broker.connect()
    connection.send(client_hello())
    assert connection.response(timeout=5).status == 400


def test_a_corrupt_record_ends_the_stream_as_protocol_error(broker):
    subscriber = broker.subscribe("news", protocol="https")
    beneath_tls = super(ssl.SSLSocket, subscriber.connection.socket)
    beneath_tls.sendall(b"\x17\x03\x03\x00\x20" + bytes(32))
    assert end_reasons(broker.wait_live(0)) == {"protocol_error": 1}


@pytest.mark.parametrize("field, damage, cause", [
    ("key", lambda pem: private_pem(serialization.load_pem_private_key(pem.encode(), None),
                                    serialization.BestAvailableEncryption(b"pass")), "encrypted"),
    ("cert", lambda pem: pem[:-100], "damaged certificate"),
    ("cert", lambda pem: "not PEM", "no PEM certificate"),
], ids=["encrypted", "cut", "junk"])
def test_check_names_a_tls_file_that_cannot_be_used(make_broker, field, damage, cause):
    broker = make_broker(listeners=["tls"])
    path = Path(broker.config["listen"][0]["tls"][field])
    path.write_text(damage(path.read_text()))
    assert_check_fails(broker, f"listen[0].tls.{field}", str(path), cause)


@pytest.mark.parametrize("included", [False, True], ids=["inline", "included"])
def test_tls_that_a_reload_turns_on_obeys_the_system_policy(start_broker, folder, included):
    policy = "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n" \
             "[c]\nMinProtocol = TLSv1.3\n"
    (folder / "policy.cnf").write_text(policy)
    (folder / "openssl.cnf").write_text(f".include {folder}/policy.cnf\n" if included else policy)
    broker = start_broker(listeners=("plain",), env={"OPENSSL_CONF": str(folder / "openssl.cnf")})
    broker.reload({"listen": [{"address": broker.endpoint().text,
                               "tls": default_authority().issue(broker.folder)}]})

    def handshake(version):
        context = default_authority().client_context("http/1.1")
        context.maximum_version = version
        context.wrap_socket(broker.endpoint().socket(), server_hostname="localhost").close()

    handshake(ssl.TLSVersion.TLSv1_3)
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        handshake(ssl.TLSVersion.TLSv1_2)
