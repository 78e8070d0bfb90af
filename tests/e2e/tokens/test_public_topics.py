"""What a change of auth.public does to the streams that are open."""

import pytest

from support.features.durable import DURABLE, DurableStream
from support.features.tokens import key_setting, mint


def bye(subscriber):
    return [(event.type, event.json()["reason"]) for event in subscriber.rest()]


@pytest.mark.parametrize("command", ["reload", "upgrade"])
def test_the_first_key_ends_anonymous_streams_before_they_get_a_private_event(broker, command):
    subscriber = broker.subscribe("*")
    broker.configure({"auth.keys": [key_setting()]})
    broker.admin.call(command)
    if command == "reload":
        broker.publish("user/42/inbox", "private")
    assert bye(subscriber) == [("broker.bye", "shutdown")]
    assert broker.subscribe("*").status == 401


@pytest.mark.config({"auth.keys": [key_setting()], "auth.public": ["news/*", "prices"]})
def test_only_streams_without_a_grant_for_a_topic_that_became_private_end(broker):
    kept = [broker.subscribe("news/a"), broker.subscribe("prices", token=mint(["prices"]))]
    ended = [broker.subscribe("news/a", "prices"), broker.subscribe("prices", token="stale"),
             broker.subscribe("user/1", "prices", token=mint(["user/1"]))]
    broker.reload({"auth.public": ["news/*"]})
    broker.publish(["news/a", "prices"], "after")
    assert [subscriber.data(1) for subscriber in kept] == [["after"]] * 2
    assert [bye(subscriber) for subscriber in ended] == [[("broker.bye", "shutdown")]] * 3


@pytest.mark.config({"auth.keys": [key_setting()], "auth.public": ["news/*", "prices", "weather"]})
def test_a_stream_with_granted_and_public_topics_outlives_the_loss_of_other_topics(broker):
    broker.reload({"auth.public": ["news/*", "prices"]})
    subscriber = broker.subscribe("user/1", "news/a", token=mint(["user/1"]))
    broker.publish("news/a", "opened after a change")
    broker.reload({"auth.public": ["news/*"]})
    broker.publish("news/a", "open during a change")
    assert subscriber.data(2) == ["opened after a change", "open during a change"]


@pytest.mark.config({"auth.keys": [key_setting()], "auth.public": ["prices"]})
def test_a_topic_that_became_private_counts_at_any_place_among_many(broker):
    granted = [f"user/{number}" for number in range(10)]
    subscribers = [broker.subscribe(*granted[:place], "prices", *granted[place:], token=mint(["user/*"]))
                   for place in range(11)]
    broker.reload({"auth.public": []})
    assert [bye(subscriber) for subscriber in subscribers] == [[("broker.bye", "shutdown")]] * 11


@pytest.mark.config(DURABLE, open_publish=True)
def test_anonymous_readers_of_a_durable_stream_that_became_private_end(broker):
    stream = DurableStream(broker, "a").create("one")
    follower, poll = stream.follow(), stream.start_poll()
    broker.wait_live(2)
    broker.reload({"auth.keys": [key_setting()]})
    broker.wait_live(0)
    follower.rest()
    assert poll.response().status == 401
