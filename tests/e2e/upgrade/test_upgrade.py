"""The `upgrade` command: what survives it, and what it applies."""

import json
import os
import re
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import (PROTOCOLS, Endpoint, Http1Connection, Subscriber, default_authority,
                     descriptor_count, find_program, publish_numbered, reserve_port, wait_until)
from support.clients.api import Api, grant
from support.clients.background_clients import ClientThreads
from support.features.delivery import is_admitted
from support.features.health import wait_healthy
from support.features.tokens import key_setting, mint, subscribe_status
from support.features.upgrades import (StrictPublisher, upgrade, wait_commands_held, wait_retired,
                                       with_version, workers)
from support.servers.web_server import WebServer

WITH_KEY = {"auth.keys": [key_setting()]}


def wait_for_more(threads, publishers, count=3):
    goals = [len(publisher.acknowledged) + count for publisher in publishers]
    wait_until(lambda: threads.check() and all(
        len(publisher.acknowledged) >= goal for publisher, goal in zip(publishers, goals)))


def test_streams_and_publishers_notice_nothing_over_several_upgrades(make_broker, installation):
    broker = installation.start(make_broker(open_publish=True))
    start = broker.publish("other", "a cursor")
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS]
    publishers = [StrictPublisher(broker, via, "news", reconnects)
                  for via in ("admin", "http/1.1", "h2c") for reconnects in (False, True)]
    with ClientThreads(publishers) as threads:
        for version in ("7.0.1", "7.0.2", "7.0.3"):
            wait_for_more(threads, publishers)
            installation.replace(with_version(version))
            assert upgrade(broker)["version"] == version == broker.stats()["version"]
            assert all(map(installation.is_run_by, {broker.pid, *workers(broker, retiring=False)}))
            subscribers.append(broker.subscribe("news", last_event_id=start))
        wait_for_more(threads, publishers)

    published = {event.id: event.data for each in publishers for event in each.acknowledged}
    received = [[(event.id, event.data) for event in subscriber.take(len(published))]
                for subscriber in subscribers]
    assert dict(received[0]) == published
    assert all(events == received[0] for events in received)
    assert broker.stats()["events"]["published"] == len(published) + 1
    assert len({row["worker"] for row in broker.streams()}) >= 4
    assert broker.admin.call("health")["healthy"]


@pytest.mark.config({"workers": 1})
def test_the_signal_and_ssectl_upgrade_and_leave_no_descriptor_behind(broker):
    def held():
        wait_retired(broker)
        return descriptor_count(broker.pid), descriptor_count(broker.worker_pids()[0])

    first = workers(broker, retiring=False)
    broker.process.send_signal(signal.SIGUSR2)
    broker.wait_log("upgraded to")
    before = held()
    assert workers(broker, retiring=False).isdisjoint(first)
    result = broker.ssectl("upgrade")
    assert (result.returncode, result.stdout) == (0, f"upgraded to {broker.stats()['version']}\n")
    wait_until(lambda: all(now <= then for now, then in zip(held(), before)),
               f"at most {before} descriptors")
    broker.stop()
    assert not broker.admin_socket.exists()


def test_a_symbolic_link_is_followed_anew(make_broker, installation, folder, build):
    broker, current = make_broker({"workers": 1}), folder / "current"
    current.symlink_to(build)
    broker.build = current
    broker.start()
    installation.replace(with_version("7.0.1"))
    current.unlink()
    current.symlink_to(installation.folder)
    assert upgrade(broker)["version"] == "7.0.1"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.plain_only
def test_a_broker_that_has_given_up_root_upgrades(make_broker, installation, folder):
    broker = make_broker({"user": "nobody"}, listeners=("plain",))
    for each in (folder, broker.folder):
        each.chmod(0o755)
    subscriber = installation.start(broker).subscribe("news")
    upgrade(broker)
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


def test_admin_connections_keep_their_input_output_and_watch(broker):
    watcher, halfway, unread = (broker.connect_admin() for _ in range(3))
    watcher.call("watch", topic="news")
    old = broker.subscribe("news")
    assert watcher.receive()["event"] == "opened"
    halfway.send(b'{"cmd": "publish", "topic": "news", ')
    # These replies are more than the socket takes.
    unread.send(*[{"cmd": "stats", "ref": number} for number in range(400)])

    broker.admin.send({"cmd": "upgrade", "ref": "mine"}, {"cmd": "stats", "ref": "next"})
    assert broker.admin.receive()["ref"] == "mine"
    assert broker.admin.receive()["ref"] == "next"

    assert [unread.receive()["ref"] for _ in range(400)] == list(range(400))
    halfway.send(b'"data": "whole"}\n')
    assert halfway.receive()["ok"] and old.data(1) == ["whole"]
    broker.subscribe("other")
    new_id = broker.subscribe("news").stream_id
    line = watcher.receive()
    assert line["event"] == "opened" and new_id in json.dumps(line)
    old.close()
    line = watcher.receive()
    assert line["event"] == "ended" and old.stream_id in json.dumps(line)


@pytest.mark.config({**WITH_KEY, "limits.streams_per_subject": 2}, admin_http=True)
def test_old_workers_are_listed_counted_and_obey_commands(broker):
    def subscribe(subject):
        return broker.subscribe("a", token=mint(["a"], sub=subject))

    closed, revoked, kept = subscribe("closed"), subscribe("revoked"), subscribe("kept")
    upgrade(broker)
    upgrade(broker)
    wait_until(lambda: {row["worker"] for row in broker.streams()} == workers(broker, True))
    assert is_admitted(subscribe("kept")) and not is_admitted(subscribe("kept"))
    broker.wait_live(4)

    assert broker.admin.call("close", id=closed.stream_id)["closed"] == 1
    assert Api(broker, grant(admin=["*"])).post("revoke", subject="revoked").json()["closed"] == 1
    assert closed.until("broker.bye").json() == {"reason": "closed_by_admin"}
    assert revoked.until("broker.bye").json() == {"reason": "revoked"}
    kept_id = kept.stream_id
    for subscriber in (closed, revoked, kept):
        subscriber.connection.close()
    wait_retired(broker)

    upgrade(broker)
    assert broker.end_reason(kept_id) == "client_closed"
    assert broker.wait_live(1)["opened"] == 5
    assert broker.admin.call("health")["healthy"]
    # Of the old workers, only the one with the last stream stays.
    wait_until(lambda: len(workers(broker, True)) == 1)
    metrics = broker.metrics()
    assert metrics.count("\nsse_broker_worker_streams{") == len(broker.stats()["workers"])


@pytest.mark.plain_only
def test_the_audit_repairs_a_leak_in_an_old_worker_and_the_count_survives(start_broker):
    broker = start_broker({"liveness.audit_interval": "20ms", "liveness.stuck_after": "400ms"},
                          variant="faults", env={"SSE_BROKER_FAULT": "skip_teardown"})
    subscriber = broker.subscribe("news")
    stream_id = subscriber.stream_id
    upgrade(broker)
    subscriber.reset()
    assert broker.wait_listed("ended", stream_id)["cause"] == "socket_gone"
    upgrade(broker)
    assert broker.wait_live(0)["leaked_total_by_cause"] == {"socket_gone": 1}


@pytest.mark.plain_only
def test_the_pause_has_no_fsync_unless_history_sync_changes(start_broker, folder):
    trace = folder / "trace"
    broker = start_broker({"workers": 1}, prefix=[
        find_program("strace"), "-DDD", "-f", "-y", "-o", trace,
        "--seccomp-bpf", "-e", "trace=fsync,fdatasync,pwritev"])

    def files_synced_by_the_loop():
        """Upgrades and publishes, and waits until another thread has synced the new event."""
        start = len(trace.read_text())
        upgrade(broker)
        broker.publish("a", "after")
        wait_until(lambda: re.search(r"(?s)pwritev.*fdatasync\(\d+<[^>]*\.log>",
                                     trace.read_text()[start:]))
        return re.findall(rf"(?m)^{broker.pid} +f\w*sync\(\d+<[^>]*/([^>]*)>",
                          trace.read_text()[start:])

    broker.publish("a", "before")
    assert files_synced_by_the_loop() == []
    broker.configure({"history.sync": "always"})
    assert "head" in files_synced_by_the_loop()
    assert broker.subscribe("a", replay="all").data(3) == ["before", "after", "after"]


def test_a_stopped_worker_catches_up_after_two_upgrades(start_broker):
    broker = start_broker({"workers": 1})
    subscriber = broker.subscribe("news")
    with broker.paused(broker.worker_pids()[0]):
        expected = []
        for _ in range(2):
            expected += publish_numbered(broker, "news", 50)
            broker.admin.call("upgrade")
        expected += publish_numbered(broker, "news", 50)
    assert subscriber.data(150) == expected


@pytest.mark.config({"workers": 1, "history.max_bytes": "4MiB"})
def test_an_old_worker_replays_and_reports_gaps_from_the_new_masters_history(broker):
    connection = broker.connect("h2c")
    live = Subscriber(connection, "news")
    evicted = broker.publish("filler", "first")
    publish_numbered(broker, "filler", 120, size=40_000)
    upgrade(broker)
    publish_numbered(broker, "filler", 120, size=40_000)
    ids = broker.admin.publish_all([("news", "x")] * 20)
    assert [event.id for event in live.take(20)] == ids

    replay = Subscriber(connection, "news", last_event_id=ids[9])
    assert [event.id for event in replay.take(10)] == ids[10:]
    assert Subscriber(connection, "filler", last_event_id=evicted).take(1)[0].type == "broker.gap"
    assert {row["worker"] for row in broker.streams()} == workers(broker, retiring=True)


@pytest.mark.config({**WITH_KEY, "workers": 1}, listeners=("tls", "plain", "unix"))
def test_changes_of_workers_listeners_and_keys_apply(broker):
    token = mint(["a"])
    on_removed = broker.subscribe("a", protocol="https", token=token)
    on_old_worker = broker.connect("h2c")
    assert Subscriber(on_old_worker, "a", token=token).status == 200
    added = Endpoint(("127.0.0.1", reserve_port("127.0.0.1")))
    # The plain listener takes the place of the TLS one, and an open one takes its place.
    broker.configure({"workers": 3, "listen": [{"address": broker.endpoint().text},
                                               {"address": added.text, "open_publish": True}]})
    upgrade(broker)

    assert len(workers(broker, retiring=False)) == 3
    assert added.request("POST", "/events?topic=a", body=b"new").status == 200
    assert on_removed.data(1) == ["new"]
    assert on_old_worker.request("POST", "/events?topic=a", None, b"x").status == 401
    with pytest.raises(ConnectionRefusedError):
        broker.connect("https")
    assert not (broker.folder / "http.sock").exists()

    broker.reload({"auth.keys": [key_setting(name="other")]})
    assert Subscriber(on_old_worker, "a", token=token).status == 401
    assert subscribe_status(broker, token, "a") == 401


@pytest.mark.config({"retry": "10ms"})
def test_streams_move_at_the_end_of_retire_timeout_and_resume(broker):
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS * 4]
    upgrade(broker)
    first = broker.publish("news", "before")
    assert {subscriber.take(1)[0].id for subscriber in subscribers} == {first}
    broker.reload({"liveness.retire_timeout": "1500ms"})
    for subscriber in subscribers:
        [bye] = subscriber.rest()
        assert (bye.json(), subscriber.ending) == ({"reason": "shutdown"}, "clean")
    wait_retired(broker)
    ended = broker.admin.listing("ended")
    assert [row["reason"] for row in ended] == ["shutdown"] * len(subscribers)
    broker.publish("news", "after")
    assert broker.subscribe("news", last_event_id=subscribers[0].last_event_id).data(1) == ["after"]


def test_a_subscriber_that_waits_for_authorize_url_is_admitted(start_broker):
    def allow(call):
        return 200, {"sub": "ann", "subscribe": ["news"], "expires_in": 600}

    with WebServer(allow) as application, ThreadPoolExecutor() as pool:
        broker = start_broker({"auth.authorize_url": application.url + "/auth",
                               "outgoing.timeout": "30s"})
        with application.held():
            subscribing = pool.submit(broker.subscribe, "news", headers={"Cookie": "session=ann"})
            wait_until(lambda: application.calls)
            broker.admin.send({"cmd": "upgrade"})
            wait_commands_held(broker)
        assert broker.admin.receive()["streams_kept"]
        subscriber = subscribing.result()
        broker.publish("news", "hello")
        assert subscriber.data(1) == ["hello"]


def test_a_tls_session_resumes_on_a_new_worker(broker):
    context = ssl.create_default_context(cadata=default_authority().root_pem)

    def subscribe(session):
        with context.wrap_socket(socket.create_connection(("127.0.0.1", broker.endpoint("https").port)),
                                 server_hostname="localhost", session=session) as sock:
            assert Subscriber(Http1Connection(sock), "news").stream_id
            return sock.session, sock.session_reused

    session, _ = subscribe(None)
    upgrade(broker)
    assert subscribe(session)[1]


def test_a_killed_old_worker_is_accounted_for_and_not_replaced(start_broker):
    broker = start_broker({"workers": 1})
    stream_id = broker.subscribe("news").stream_id
    upgrade(broker)
    broker.kill_worker(*workers(broker, retiring=True))
    assert broker.end_reason(stream_id) == "worker_died"
    assert len(broker.stats()["workers"]) == 1 and broker.admin.call("health")["healthy"]


def test_a_stop_says_bye_on_every_generation(broker):
    subscribers = []
    for _ in range(3):
        subscribers.append(broker.subscribe("news"))
        upgrade(broker)
    broker.process.terminate()
    for subscriber in subscribers:
        assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}
    assert broker.wait_exit() == 0


def test_a_node_of_a_cluster_upgrades_while_both_nodes_publish(cluster):
    node, other = cluster.nodes(2, cluster.redis().url, WITH_KEY)
    subscribers = [each.subscribe("news", token=mint(["news"], sub="u")) for each in (node, other)]
    publishers = [StrictPublisher(each, "admin", "news") for each in (node, other)]
    with ClientThreads(publishers) as threads:
        for _ in range(3):
            wait_for_more(threads, publishers)
            upgrade(node)
        wait_for_more(threads, publishers)
    published = {event.id for publisher in publishers for event in publisher.acknowledged}
    here, there = ([event.id for event in each.take(len(published))] for each in subscribers)
    assert here == there and set(here) == published
    wait_healthy(node)
    other.admin.call("revoke", subject="u")
    assert subscribers[0].until("broker.bye").json() == {"reason": "revoked"}


def test_a_close_that_another_node_sends_during_the_upgrade_is_obeyed(cluster):
    node, other = cluster.nodes(2, cluster.redis().url)
    subscribers = [node.subscribe(f"t/{number}") for number in range(100)]
    node.admin.send({"cmd": "upgrade"})
    for number in range(100):
        other.admin.call("close", topic=f"t/{number}")
        time.sleep(0.002)  # This spreads the closes over the upgrade.
    assert node.admin.receive()["ok"]
    for subscriber in subscribers:
        assert subscriber.until("broker.bye").json() == {"reason": "closed_by_admin"}
