"""Tomcat: a write failed, the application completed the response in `finally`, and the state
machine threw. Here ending a stream twice is harmless, and the first reason is kept."""

from support import PROTOCOLS, block_streams, end_reasons


def test_closing_a_stream_whose_write_has_failed_changes_nothing(broker, protocol):
    subscriber = broker.subscribe("news", protocol=protocol)
    stream_id = subscriber.stream_id
    block_streams(broker, "news")
    subscriber.connection.reset()
    assert broker.end_reason(stream_id) == "client_reset"

    successor = broker.subscribe("news", protocol=protocol)
    for _ in range(2):
        assert broker.admin.call("close", id=stream_id)["closed"] == 0
    broker.publish("news", "hello")
    assert successor.data(1) == ["hello"]
    assert end_reasons(broker.wait_live(1)) == {"client_reset": 1}


def test_a_failed_write_and_a_close_in_one_turn_of_the_loop_complete_once(start_broker):
    broker = start_broker({"workers": 1})
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS * 4]
    closer = broker.connect_admin()
    # The worker wakes to find the resets, the event and the close command all waiting.
    with broker.paused(broker.worker_pids()[0]):
        for subscriber in subscribers:
            subscriber.connection.reset()
        broker.publish("news", "to a dead socket")
        closer.send({"cmd": "close", "topic": "news"})
        broker.stats()
    assert closer.receive()["ok"]
    counts = broker.wait_live(0)
    assert counts["completed"] == len(subscribers)
    assert end_reasons(counts).keys() <= {"client_reset", "closed_by_admin"}
