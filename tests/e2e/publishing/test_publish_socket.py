"""admin.publish_socket: a second Unix socket that accepts only `publish` and `finish`."""

import stat


def test_the_publish_socket_takes_publish_and_finish_alone(start_broker):
    broker = start_broker({"admin.publish_socket": "publish.sock"})
    path = broker.folder / "publish.sock"
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    subscriber, publisher = broker.subscribe("a"), broker.connect_admin(path)
    for cmd in ("stats", "streams", "stuck", "leaked", "ended", "close", "revoke", "topics",
                "health", "watch", "reload"):
        assert publisher.request(cmd, subject="u")["error"]["code"] == "forbidden", cmd
    publisher.publish("a", "x")
    publisher.call("finish", topic="a")
    assert [event.type for event in subscriber.rest()] == ["message", "broker.end"]


def test_a_full_publish_socket_does_not_block_the_admin_socket(start_broker, folder):
    path = folder / "publish.sock"
    broker = start_broker({"admin.publish_socket": str(path)})
    publishers = [broker.connect_admin(path) for _ in range(1024)]
    assert publishers[-1].publish("t", "x") and publishers[0].call("finish", topic="t")["id"]

    assert broker.connect_admin(path).receive()["error"]["code"] == "unavailable"
    assert broker.connect_admin().call("stats")["events"]["published"] >= 1
