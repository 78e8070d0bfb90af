"""Resuming on the hub: after a restart, an eviction or an upgrade, and on another node."""

from support import wait_until
from support.servers.cluster import FORMAT_2
from support.features.history import remove_index
from support.features.mercure import SETTINGS, Hub, data_until, failure, token_0
from support.features.upgrades import upgrade


def resume(hub, cursor, topic="a"):
    """The response's header, and the data that is replayed."""
    subscriber = hub.subscribe(topic=[topic, "live"], lastEventID=cursor)
    marker = hub.publish("live", "marker")
    events = []
    while (event := subscriber.take(1)[0]).id != marker:
        events.append(event)
    subscriber.close()
    return subscriber.headers["last-event-id"], [event.data for event in events if event.data != "marker"]


def test_ids_are_cursors_across_topics_restarts_and_a_rebuild_of_the_index(hub):
    hub.publish("a", "1", id="twice")
    generated = hub.publish("other", "2")
    hub.publish("a", "3", id="é, 3")
    hub.publish("a", "4", id="twice")

    def lose_index():
        hub.broker.kill()
        remove_index(hub.broker)
        hub.broker.start()

    for disturb in lambda: None, hub.broker.restart, lose_index:
        disturb()
        assert resume(hub, "twice") == ("twice", ["3", "4"])
        assert resume(hub, generated, "{x}") == (generated, ["3", "4"])
        assert resume(hub, "é, 3")[1] == ["4"]
        assert resume(hub, "earliest") == ("earliest", ["1", "3", "4"])
        for unknown in "never", "a\r\nb", "urn:sse-broker:1-1", generated.split(":")[2]:
            assert resume(hub, unknown) == ("earliest", [])


def test_the_header_beats_the_parameter_and_each_version_has_its_names(hub):
    for number in "123":
        hub.publish("a", number, id=number)
    newer = hub.subscribe(topic="a", lastEventID="1", headers={"Last-Event-ID": "2"})
    assert (newer.headers["last-event-id"], newer.data(1)) == ("2", ["3"])
    assert hub.subscribe(topic="a", **{"Last-Event-ID": "1"}).data(1) == ["2"]
    new = hub.subscribe(match="a", last_event_id="1")
    assert (new.headers["mercure-last-event-id"], new.data(1)) == ("1", ["2"])
    assert "last-event-id" not in new.headers


def test_an_evicted_or_deleted_id_is_unknown_unless_it_was_used_again(start_hub):
    hub = start_hub({"history.max_bytes": "4MiB"})
    gone = [hub.publish("a", "old", id="own"), hub.publish("a", "old")]
    hub.publish("a", "old", id="reused")
    for _ in range(10):
        hub.publish("filler", "x" * 500_000)
    wait_until(lambda: hub.broker.admin.call("topic", topic="a")["events"] == 0)
    gone.append(hub.publish("b", "deleted", id="deleted"))
    hub.broker.admin.call("delete", topic="b")
    hub.publish("a", "1", id="reused")
    hub.publish("a", "2")
    assert [resume(hub, cursor) for cursor in gone] == [("earliest", [])] * 3
    assert resume(hub, "reused") == ("reused", ["2"])


def test_streams_outlive_an_upgrade(hub):
    token = token_0("subscribe", "/books/{id}")
    old = hub.subscribe(token, topic="/books/{id}")
    hub.publish("/books/1", "before", id="before", private="on")
    upgrade(hub.broker)
    hub.publish("/books/2", "after", private="on")
    assert old.data(2) == ["before", "after"]
    assert hub.subscribe(token, topic="*", lastEventID="before").data(1) == ["after"]


def test_a_client_resumes_on_another_node_even_if_that_lags(cluster):
    redis = cluster.redis()
    one, two = map(Hub, cluster.nodes(2, redis.url, {**SETTINGS, **FORMAT_2}))
    long_topic = "/" + "x" * 4000
    anonymous = two.subscribe(topic="*")
    with two.broker.paused(two.broker.pid):
        cursors = [one.publish("a", "1", id="own"), one.publish("a", "2")]
        one.publish(long_topic, "secret", private="on", id="3", retry="9", type="t")
        one.publish("a", "end")
        early = two.subscribe(topic="a", lastEventID="own")
        assert (early.rest(), "last-event-id" in early.headers) == ([], False)
    assert data_until(anonymous, "end") == ["1", "2"]  # So the node has caught up.
    for cursor, expected in zip(cursors, (["2", "secret"], ["secret"])):
        subscriber = two.subscribe(token_0("subscribe", "*"), topic="*", lastEventID=cursor)
        assert (subscriber.headers["last-event-id"], data_until(subscriber, "end")) == (cursor, expected)
    secret = subscriber.events[0]
    assert (secret.id, secret.retry, secret.type) == ("3", 9, "t")
    assert resume(two, "never") == ("earliest", [])

    status, message = failure(Hub(cluster.node(redis.url, SETTINGS)).post(topic="a"))
    assert status == 400 and "redis.format" in message


def test_an_id_with_spaces_around_it_is_found_although_http_strips_them(hub):
    hub.publish("a", "1", id=" order 7 ")
    hub.publish("a", "2")
    subscriber = hub.subscribe(topic="a", headers={"Last-Event-ID": "order 7"})
    assert (subscriber.headers["last-event-id"], subscriber.data(1)) == ("order 7", ["2"])
    assert resume(hub, " order 7 ")[1] == ["2"]


def test_a_generated_id_that_a_publisher_used_again_outlives_its_first_update(hub):
    generated = hub.publish("inbox", "original")
    hub.publish("a", "1", id=generated)
    hub.publish("a", "2")
    assert resume(hub, generated) == (generated, ["1", "2"])
    hub.broker.admin.call("delete", topic="inbox")
    assert resume(hub, generated) == (generated, ["2"])
