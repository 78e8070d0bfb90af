"""The `search` and `sort` fields of the listings."""

import random

import pytest

from support import AdminError
from support.features.tokens import key_setting, mint

pytestmark = pytest.mark.config({"auth.keys": [key_setting()], "auth.public": ["*"]})


def subjects(reply):
    return [stream["subject"] for stream in reply["streams"]]


def pages(broker, **fields):
    while True:
        reply = broker.admin.call("streams", **fields)
        yield reply
        if reply["next"] is None:
            return
        fields["after"] = reply["next"]


def test_search_finds_part_of_a_subject_selector_peer_id_or_topic_in_any_case(broker):
    ada = broker.subscribe("news", "Orders/17", token=mint(sub="Ada@example.com"))
    bob = broker.subscribe("news", token=mint(sub="bob"))
    broker.wait_live(2)
    peer = broker.streams(id=bob.stream_id)[0]["peer"]
    for search, expected in {"aDA@": ["Ada@example.com"], "ders/1": ["Ada@example.com"],
                             peer: ["bob"], bob.stream_id: ["bob"], "nobody": [],
                             "": ["Ada@example.com", "bob"]}.items():
        assert sorted(subjects(broker.admin.call("streams", search=search))) == expected, search

    for topic in ("a/orders", "b", "c/ORDERS"):
        broker.publish(topic, "x")
    for sort in (None, "subscribers"):
        found = broker.admin.call("topics", search="orders", sort=sort)["topics"]
        assert [row["topic"] for row in found] == ["Orders/17", "a/orders", "c/ORDERS"]

    ada.close(), bob.close()
    broker.wait_live(0)
    assert subjects(broker.admin.call("ended", search="BO")) == ["bob"]


def test_sorted_pages_hold_each_stream_once_and_in_order(broker):
    numbers = random.Random(1).sample(range(40), 40)
    subscribers = [broker.subscribe(f"t/{n % 7}", token=mint(sub=f"user-{n:02}")) for n in numbers]
    broker.subscribe("anonymous")
    broker.wait_live(41)
    for topic in range(7):
        for _ in range(topic + 1):
            broker.publish(f"t/{topic}", "x")
    for n, subscriber in zip(numbers, subscribers):
        subscriber.data(n % 7 + 1)

    def listed(field, **fields):
        replies = list(pages(broker, limit=3, **fields))
        assert {reply["total"] for reply in replies} == {41} and len(replies) == 14
        streams = [stream for reply in replies for stream in reply["streams"]]
        assert len({stream["id"] for stream in streams}) == len(streams) == 41
        return [stream[field] for stream in streams]

    by_subject = [f"user-{n:02}" for n in range(40)] + [None]
    assert listed("subject", sort="subject") == by_subject
    assert listed("subject", sort="subject", reverse=True) == by_subject[::-1]
    for column in ("events", "bytes"):
        values = listed(column, sort=column)
        assert values == sorted(values, reverse=True) and len(set(values)) >= 7
    opened = listed("subject", sort="age")
    assert opened.index(f"user-{numbers[0]:02}") < 20 < opened.index(f"user-{numbers[-1]:02}")


def test_a_sorted_page_starts_in_place_after_the_previous_pages_streams_ended(broker):
    subscribers = [broker.subscribe("news", token=mint(sub=name)) for name in "abcd"]
    broker.wait_live(4)
    first = broker.admin.call("streams", sort="subject", limit=2)
    subscribers[0].close(), subscribers[1].close()
    broker.wait_live(2)
    second = broker.admin.call("streams", sort="subject", limit=2, after=first["next"])
    assert (subjects(second), second["next"], second["total"]) == (["c", "d"], None, 2)


def test_a_bad_search_sort_or_cursor_is_refused(broker):
    for fields, message in [({"search": "x" * 257}, "256 bytes"), ({"search": "a\nb"}, "one line"),
                            ({"sort": "size"}, "age, events"), ({"reverse": True}, "needs"),
                            ({"sort": "age", "after": "1.0.1"}, "earlier page"),
                            ({"sort": "age", "after": "1.0.1~" + "A" * 200}, "earlier page")]:
        with pytest.raises(AdminError, match=message):
            broker.admin.call("streams", **fields)
