"""Upgrades that cannot succeed leave the old program serving, or restart in an orderly way."""

import signal
import socket
from pathlib import Path

import pytest

from support import AdminError, Subscriber, wait_until
from support.clients.background_clients import ClientThreads
from support.features.upgrades import (StrictPublisher, upgrade, wait_commands_held, with_other_abi,
                                       with_string, with_version, workers)


def refusal(broker):
    with pytest.raises(AdminError) as failure:
        broker.admin.call("upgrade")
    return failure.value


def assert_unharmed(broker, subscriber, version):
    assert broker.stats()["version"] == version
    newcomer = broker.subscribe("news")
    broker.publish("news", "still here")
    assert subscriber.data(1) == newcomer.data(1) == ["still here"]


def test_a_program_or_configuration_that_fails_the_trial_changes_nothing(make_broker, installation):
    broker = installation.start(make_broker({"workers": 1}))
    subscriber, version, pids = broker.subscribe("news"), broker.stats()["version"], broker.pids()

    for content, words in [(b"not a program", "not a program"), (b"", "not a program"),
                           (Path("/bin/true").read_bytes(), "without a message")]:
        installation.replace(lambda _: content)
        assert words in refusal(broker).message
    installation.replace(with_string("libjansson.so", "libmissing.so"))
    assert "libmissing.so" in refusal(broker).message
    installation.program.chmod(0o644)
    assert "may not be executed" in refusal(broker).message
    installation.program.unlink()
    result = broker.ssectl("upgrade")
    assert result.returncode == 1 and "No such file" in result.stderr

    installation.replace()
    good = broker.config_file.read_text()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "%s:%d" % taken.getsockname()
        for settings, code, words in [
                ({"workrs": 1}, "bad_config", "workrs"),
                ({"workrs": None, "history.dir": str(broker.folder / "elsewhere")},
                 "restart_required", "history.dir"),
                ({"listen": [{"address": address}]}, "bad_config", "already in use")]:
            broker.configure(settings)
            error = refusal(broker)
            assert error.code == code and words in error.message
    broker.config_file.write_text(good)

    wait_until(lambda: broker.pids() == pids)
    assert_unharmed(broker, subscriber, version)
    upgrade(broker)


@pytest.mark.parametrize("fault, words", [
    (with_string("notes\0", "head/\0"), "Not a directory"),
    (with_string("/dev/null\0", "/dev/lost\0"), "one of its workers failed"),
], ids=["history", "workers"])
def test_a_program_that_fails_after_the_trial_hands_back(make_broker, installation, fault, words):
    broker = installation.start(make_broker(open_publish=True))
    broker.expect_worker_deaths = True
    subscriber, version = broker.subscribe("news"), broker.stats()["version"]
    installation.replace(lambda program: fault(with_version("7.0.1")(program)))
    publishers = [StrictPublisher(broker, via, "other", True) for via in ("admin", "http/1.1")]
    with ClientThreads(publishers):
        assert words in refusal(broker).message
    assert_unharmed(broker, subscriber, version)
    wait_until(lambda: broker.admin.call("health")["healthy"])

    installation.replace(with_version("7.0.2"))
    upgrade(broker)
    assert_unharmed(broker, subscriber, "7.0.2")


def test_another_abi_restarts_in_order_and_says_so(make_broker, installation):
    broker = installation.start(make_broker())
    subscriber = broker.subscribe("news")
    broker.publish("news", "before")
    installation.replace(with_other_abi)
    result = broker.ssectl("upgrade")
    assert result.returncode == 0 and result.stdout.startswith("restarting: ")
    assert [event.type for event in subscriber.rest()] == ["message", "broker.bye"]

    def is_replaced():
        broker.endpoint().socket().close()  # No connection is refused meanwhile.
        return installation.is_run_by(broker.pid)

    wait_until(is_replaced)
    assert "has another ABI" in broker.log and broker.process.poll() is None
    broker.connect_admin().publish("news", "after")
    assert broker.subscribe("news", last_event_id=subscriber.last_event_id).data(1) == ["after"]


def test_an_old_worker_that_does_not_know_a_key_gives_up_its_streams(make_broker, installation):
    installation.replace(with_string("max_stream_age\0", "max_stream_agE\0"))
    broker = installation.start(make_broker({"workers": 1}))
    subscriber = Subscriber(broker.connect(), "news")
    installation.replace()
    upgrade(broker)
    broker.reload({"max_stream_age": "1h"})
    assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}
    assert "cannot apply the new configuration; its streams move now" in broker.log


@pytest.mark.plain_only
def test_a_publish_that_cannot_finish_fails_the_upgrade_and_frees_the_held_ones(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, {"redis.timeout": "30s"}, open_publish=True)
    subscriber, waiting, held = node.subscribe("news"), node.connect_admin(), node.connect()
    waiting.call("health")  # Now that it is accepted, its publish is read before the upgrade begins.
    with redis.paused():
        waiting.send({"cmd": "publish", "topic": "news", "data": "first"})
        node.admin.send({"cmd": "upgrade"})
        wait_commands_held(node)
        held.socket.sendall(b"POST /events?topic=news HTTP/1.1\r\nHost: x\r\n"
                            b"Content-Length: 6\r\n\r\nsecond")
        assert "taking long" in node.admin.receive()["error"]["message"]
    assert subscriber.data(2) == ["first", "second"]
    assert not workers(node, retiring=True)


def test_a_second_upgrade_is_refused_and_a_stop_cancels_the_first(broker):
    other = broker.connect_admin()
    other.call("health")
    with broker.paused(broker.pid):
        broker.admin.send({"cmd": "upgrade"})
        other.send({"cmd": "upgrade"})
    assert sorted(client.receive()["ok"] for client in (broker.admin, other)) == [False, True]

    subscriber = broker.subscribe("news")
    with broker.paused(broker.pid):
        broker.process.send_signal(signal.SIGUSR2)
        broker.process.terminate()
    assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}
    assert broker.wait_exit() == 0 and "upgrade failed (unavailable): the broker is stop" in broker.log
