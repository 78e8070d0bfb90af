"""ssectl --url, which reaches a broker through the HTTP API."""

import contextlib
import json
import socket
import subprocess
import threading

import pytest

from support import DEADLINE, reserve_port, spawn
from support.clients.api import grant
from support.features.tokens import key_setting

pytestmark = pytest.mark.config({"auth.keys": [key_setting()]})


def environment(broker, token):
    return {**broker.env, "no_proxy": "*", "SSE_BROKER_TOKEN": token}


def remote(broker, *arguments, token="", url=None, input=""):
    return subprocess.run([broker.build / "ssectl", "--url", url or broker.url(), *arguments],
                          env=environment(broker, token), input=input, capture_output=True,
                          text=True, timeout=DEADLINE)


def test_a_minted_token_runs_the_commands_with_the_output_of_the_socket(broker):
    token = broker.ssectl("token", "--config", broker.config_file, "--admin", "*", "--publish", "*")
    assert token.stderr == ""
    token = token.stdout.strip()
    subscriber = broker.subscribe("a", token=grant(subscribe=["a"], sub="user"))
    published = remote(broker, "publish", "a", "hello", "--event", "greeting", token=token)
    [event] = subscriber.take(1)
    assert (published.stdout, event.type) == (event.last_event_id + "\n", "greeting")
    assert remote(broker, "health", token=token).stdout == broker.ssectl("health").stdout
    assert subscriber.stream_id in remote(broker, "streams", token=token).stdout
    assert remote(broker, "top", token=token).returncode == 0
    assert remote(broker, "revoke", "user", token=token).stdout == "revoked; closed 1 stream\n"


def test_lines_are_published_in_order_and_every_page_is_fetched(broker):
    token = grant(["*"], ["*"], ["*"])
    subscriber = broker.subscribe("a", token=token)
    lines = [f"line {number}" for number in range(3000)]
    result = remote(broker, "publish", "a", "--lines", "--final", token=token, input="\n".join(lines))
    assert (result.returncode, result.stdout) == (0, "published 3,000 events\n")
    assert subscriber.data(3000) == lines and subscriber.take(1)[0].type == "broker.end"
    broker.admin.publish_all((f"t/{number}", "x") for number in range(25))
    pages = remote(broker, "topics", "t/", "--json", "--limit", "10", "--all", token=token).stdout
    assert [len(json.loads(page)["topics"]) for page in pages.splitlines()] == [10, 10, 5]


def test_a_long_lived_pipe_survives_a_restart_and_reads_the_token_file_again(broker):
    token_file = broker.folder / "token"
    token_file.write_text(grant(publish=["a"], sub="first") + "\n")
    command = [broker.build / "ssectl", "--url", broker.url("/"), "--token-file", token_file,
               "--json", "publish", "a", "--lines"]
    with spawn(command, stdin=subprocess.PIPE, env=environment(broker, "")) as pipe:
        def publish():
            pipe.stdin.write(b"x\n")
            pipe.stdin.flush()
            return json.loads(pipe.stdout.readline())["ok"]

        assert publish()
        broker.admin.call("revoke", subject="first")
        token_file.write_text(grant(publish=["a"], sub="second"))
        broker.restart()
        assert publish()


def test_tls_is_verified(broker):
    url, token = broker.url(protocol="https"), grant(["*"])
    assert remote(broker, "health", "--ca-file", broker.ca_file, url=url, token=token).returncode == 0
    untrusted = remote(broker, "health", url=url, token=token)
    assert untrusted.returncode == 3 and "certificate" in untrusted.stderr


def test_each_failure_has_its_exit_status_and_never_shows_the_token(broker):
    token = grant(["a/*"])
    for arguments, options, status, words in [
            (["stats"], {"token": ""}, 1, "needs a token"),
            (["stats"], {"token": token + "x"}, 1, "signature"),
            (["stats"], {}, 1, 'sse.admin covers "*"'),
            (["reload"], {}, 1, "only on the admin socket"),
            (["watch"], {}, 1, "only on the admin socket"),
            (["stats", "--socket", "x"], {}, 2, "not both"),
            (["stats"], {"url": "localhost:8080"}, 2, "--url must be like"),
            (["stats"], {"url": broker.url(f"/?token={token}")}, 2, "--url must be like"),
            (["stats"], {"url": broker.url("/elsewhere")}, 3, "answered 404"),
            (["stats"], {"url": f"http://127.0.0.1:{reserve_port('127.0.0.1')}"}, 3, "cannot reach"),
            (["stats", "--token-file", broker.folder / "none"], {}, 3, "cannot read")]:
        result = remote(broker, *arguments, **{"token": token, **options})
        assert result.returncode == status and words in result.stderr, (arguments, result.stderr)
        assert token not in result.stderr


def test_a_batch_is_not_sent_again_when_a_kept_connection_dies_before_its_answer(broker):
    """An HTTP library normally retries in this case, which would publish the line twice."""
    def read_request(connection):
        received = b""
        while not received.endswith(b"}\n"):
            received += connection.recv(65536)

    def serve():
        with server.accept()[0] as connection:
            read_request(connection)
            connection.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n{"ok":true}\n')
            read_request(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        command = [broker.build / "ssectl", "--url", f"http://127.0.0.1:{server.getsockname()[1]}",
                   "--json", "publish", "a", "--lines"]
        with spawn(command, stdin=subprocess.PIPE, env=environment(broker, "")) as pipe:
            pipe.stdin.write(b"1\n")
            pipe.stdin.flush()
            assert pipe.stdout.readline() == b'{"ok":true}\n'
            pipe.stdin.write(b"2\n")
            pipe.stdin.flush()
            assert pipe.wait(DEADLINE) == 3
        server.setblocking(False)
        # libcurl may connect again before it finds that it cannot send the body.
        with contextlib.suppress(BlockingIOError), server.accept()[0] as second:
            assert second.recv(65536) == b""
