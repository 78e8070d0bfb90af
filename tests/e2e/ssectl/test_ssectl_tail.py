"""ssectl tail: finding the listener, resuming, and reporting gaps and errors."""

import json
import select
import signal
import socket
import subprocess

import pytest

from support import DEADLINE, LineReader, publish_numbered, reserve_port, spawn
from support.clients.api import Api, grant
from support.features.tokens import bearer, key_setting


@pytest.mark.parametrize("listener", ["plain", "ipv6", "unix", "tls"])
def test_tail_finds_the_listener_and_stops_when_the_topic_is_finished(start_broker, listener):
    broker = start_broker(listeners=(listener,))
    topic, data = "a b&c+é", [" one\n\ntwo", "", "\x1b[1m", "x" * 100_000]
    for item in data:
        broker.publish(topic, item)
    broker.admin.call("finish", topic=topic)
    result = broker.ssectl("tail", topic, "--replay", "all", "--ca-file", broker.ca_file)
    assert (result.returncode, result.stdout) == (0, "".join(item + "\n" for item in data))
    assert "is finished" in result.stderr


def test_tail_takes_a_url_with_or_without_its_query(broker):
    first = broker.publish("https://books.example/1", "old")
    second = broker.publish("https://books.example/1", "new", event="note")
    for arguments in ([broker.url(), "--topic", "https://books.example/1"],
                      [broker.url("/events?topic=*")]):
        result = broker.ssectl("--json", "tail", *arguments, "--last-event-id", first, "--count", "1")
        assert json.loads(result.stdout.splitlines()[-1]) == {"id": second, "event": "note", "data": "new"}


@pytest.mark.config({"retry": "20ms"})
def test_tail_resumes_across_a_close_and_a_crash_with_each_event_once(broker):
    with spawn(broker.ssectl_command("tail", "a")) as tail:
        lines = LineReader(tail.stdout)
        broker.wait_live(1)
        for round_number, disturb in enumerate((lambda: broker.admin.call("close", topic="a"),
                                                lambda: (broker.kill(), broker.start()))):
            data = publish_numbered(broker, "a", 5, start=10 * round_number)
            assert [lines.line() for _ in data] == data
            disturb()
            data = publish_numbered(broker, "a", 5, start=10 * round_number + 5)
            assert [lines.line() for _ in data] == data


def test_tail_asks_again_for_an_event_that_was_cut_short(make_broker):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
    answers = [head + b"retry: 1\ndata: one\nid: 1\n\ndata: tw\nid: 2\n",
               b"HTTP/1.1 502 Bad Gateway\r\n\r\n",
               head + b"data: two\nid: 2\n\n",
               b"HTTP/1.1 204 No Content\r\n\r\n"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE)
        url = "http://%s:%d" % server.getsockname()
        with spawn(make_broker().ssectl_command("tail", url, "a")) as tail:
            for answer, cursor in zip(answers, [None, "1", "1", "2"]):
                with server.accept()[0] as client:
                    request = dict(line.split(": ") for line in iter(LineReader(client).line, "\r")
                                   if ": " in line)
                    assert request.get("Last-Event-ID") == (cursor and cursor + "\r")
                    client.sendall(answer)
            assert (tail.wait(DEADLINE), tail.stdout.read()) == (0, b"one\ntwo\n")


def test_tail_reports_a_gap_and_goes_on(broker):
    with spawn(broker.ssectl_command("tail", "a", "--last-event-id", "junk", "--envelope"),
               stderr=subprocess.PIPE) as tail:
        assert "gap" in (notice := LineReader(tail.stderr).line()) and "unknown_cursor" in notice
        broker.publish("a", "x")
        assert json.loads(LineReader(tail.stdout).line()) == {"topic": "a", "data": "x"}


def test_tail_gives_up_on_a_dead_port_a_wrong_path_or_an_unknown_authority(broker):
    for url, status, words in ((f"http://127.0.0.1:{reserve_port('127.0.0.1')}", 3, "refused"),
                               (broker.url("/nothing"), 1, "answered 404"),
                               (broker.url(protocol="https"), 3, "certificate is refused")):
        result = broker.ssectl("tail", url, "a")
        assert result.returncode == status and words in result.stderr


@pytest.mark.config({"auth.keys": [key_setting()], "base_path": "/sse", "retry": "20ms"},
                    listeners=("tls",))
def test_the_admin_socket_is_enough_for_private_topics_on_a_broker_with_only_tls(broker):
    with spawn(broker.ssectl_command("tail", "private/*")) as tail:
        lines = LineReader(tail.stdout)
        broker.wait_live(1)
        broker.publish("private/1", "before")
        assert lines.line() == "before"
        broker.restart()
        broker.publish("private/1", "after")
        assert lines.line() == "after"
    assert "certificate is refused" in broker.ssectl("tail", "private/*", "--token", "mine").stderr


@pytest.mark.config({"base_path": "/sse"})
def test_the_url_that_other_commands_take_also_works_with_a_base_path(broker):
    broker.publish("a", "hello")

    def tail(path):
        return broker.ssectl("--url", broker.url(path), "tail", "a", "--replay", "all", "--count", "1")

    assert [tail(path).stdout for path in ("/sse", "/sse/", "/sse/events")] == ["hello\n"] * 3
    wrong = tail("/other")
    assert wrong.returncode == 1 and "every route is under /sse" in wrong.stderr


@pytest.mark.config({"auth.keys": [key_setting()]})
def test_a_pass_only_subscribes_and_only_on_the_broker_that_issued_it(broker):
    assert broker.subscribe("a", headers=bearer("pass-" + "0" * 32)).status == 401
    token = broker.admin.call("pass")["token"]
    assert broker.subscribe("a", headers=bearer(token)).status == 200
    assert broker.request("POST", "/events?topic=a", bearer(token), b"x").status == 401
    assert Api(broker, token).get("stats").status == 401
    assert Api(broker, grant(admin=["*"])).post("pass").status == 403
    broker.restart()
    broker.admin.call("pass")
    assert broker.subscribe("a", headers=bearer(token)).status == 401


@pytest.mark.config({"retry": "20ms"}, listeners=("plain", "unix"))
def test_a_pass_is_not_sent_to_an_address_that_the_broker_has_given_up(broker):
    with spawn(broker.ssectl_command("tail", "a")) as tail:
        broker.wait_live(1)
        tail.send_signal(signal.SIGSTOP)
        broker.stop()
        broker.configure({"listen": broker.config["listen"][1:]})
        broker.start()
        with socket.create_server(broker.endpoint().address) as successor:
            tail.send_signal(signal.SIGCONT)
            # That is time for dozens of attempts to reconnect.
            assert select.select([successor], [], [], 1)[0] == []
