"""Active subscriptions: their updates and their API."""

import re

from support import wait_until
from support.servers.cluster import FORMAT_2
from support.features.mercure import (HUB, SETTINGS, SUBSCRIPTIONS, URL, Hub, data_until, detail, failure,
                             pattern, subscription_path, token_0, token_1)
from support.features.upgrades import upgrade

ON = {"mercure.subscriptions": True}
ADMIN = token_0("subscribe", "*")


def watch(hub, topic, **parameters):
    return hub.subscribe(ADMIN, topic=subscription_path(topic) + "{/subscriber}", **parameters)


def listed(hub, *parts, token=ADMIN):
    response = hub.get(subscription_path(*parts), token)
    assert response.status == 200, response.body
    return response.json()["subscriptions"]


def states(watcher, count):
    return [event.json()["active"] for event in watcher.take(count)]


def test_a_0_x_subscription_is_announced_listed_and_shown(start_hub):
    hub = start_hub(ON)
    topic = "https://example.com/a b/{id}"
    watcher, outsider = watch(hub, topic), hub.subscribe(topic="*")
    subscriber = hub.subscribe(token_0("subscribe", payload={"price": 19.99}), topic=[topic, topic + "2"])
    opened, = watcher.take(1)
    document = opened.json()
    assert re.fullmatch(r"urn:uuid:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", document["subscriber"])
    assert (opened.type, document) == ("message", {
        "@context": "https://mercure.rocks/", "type": "Subscription", "topic": topic, "active": True,
        "id": subscription_path(topic, document["subscriber"]), "subscriber": document["subscriber"],
        "payload": {"price": 19.99}})

    wait_until(lambda: len(listed(hub)) == 4)
    assert listed(hub, topic + "2")[0]["subscriber"] == document["subscriber"]
    hub.publish("x", "end", id='the "newest"')
    assert data_until(outsider, "end") == []
    response = hub.get(subscription_path(topic).replace("%3A", ":"), ADMIN)
    assert response.headers["content-type"] == "application/ld+json"
    assert response.json() == {"@context": "https://mercure.rocks/", "id": subscription_path(topic),
                               "type": "Subscriptions", "lastEventID": 'the "newest"',
                               "subscriptions": [document]}
    assert hub.get(document["id"], ADMIN).json() == {**document, "lastEventID": 'the "newest"'}
    assert hub.get(document["id"][:-1], ADMIN).status == 404
    cached = {"If-None-Match": response.headers["etag"]}
    assert hub.get(SUBSCRIPTIONS, ADMIN, cached).status == 304
    assert hub.get(SUBSCRIPTIONS, None, cached).status == 401
    narrow = token_0("subscribe", subscription_path(topic))
    assert [hub.get(path, narrow).status for path in (subscription_path(topic), SUBSCRIPTIONS)] == [200, 401]

    subscriber.close()
    assert watcher.take(1)[0].json() == {**document, "active": False}
    assert hub.get(document["id"], ADMIN, cached).status == 404


def test_a_1_0_subscription_has_the_payload_of_the_entry_that_matches_it(start_hub):
    hub = start_hub({**ON, "base_path": "/rt"})
    reader = token_1(detail("subscribe", pattern(SUBSCRIPTIONS + "/:type/:match{/:subscriber}?")))
    assert hub.get(subscription_path("exact", "a"), reader).headers["link"] == (
        f'<{URL}>; rel="mercure"; last-event-id="earliest"')
    watched = SUBSCRIPTIONS + "/:type/%2Fbooks*"
    watcher = hub.subscribe(reader, match_urlpattern=watched)
    # The watcher's own subscription is announced too, and that update must not be the newest.
    wait_until(lambda: listed(hub, "urlpattern", watched, token=reader))
    hub.subscribe(token_1(detail("subscribe", "/books/1", payload="first"),
                          detail("subscribe", pattern("/books/*"), payload="second")),
                  match="/books/1", match_urlpattern="/books/:id")
    events = watcher.take(2)
    assert {event.type for event in events} == {"mercure"}
    expected = [("exact", "/books/1", "first"), ("urlpattern", "/books/:id", "second")]
    for event, (kind, match, payload) in zip(events, expected):
        document = event.json()
        assert document == {"type": "subscription", "match_type": kind, "match": match, "active": True,
                            "id": "/rt" + subscription_path(kind, match, document["subscriber"]),
                            "subscriber": document["subscriber"], "payload": payload}
        response = hub.get(subscription_path(kind, match), reader)
        assert response.json() == {"id": "/rt" + subscription_path(kind, match), "type": "subscriptions",
                                   "subscriptions": [document]}
        assert response.headers["link"].endswith(f'last-event-id="{events[1].id}"')
        assert hub.get(document["id"].removeprefix("/rt"), reader).json() == document
    assert failure(hub.get(SUBSCRIPTIONS, reader))[0] == 403


def test_a_long_list_comes_whole(start_hub):
    hub = start_hub(ON)
    names = [str(number) for number in range(300)]
    hub.subscribe(token_0("subscribe", payload="x" * 3000), topic=names)
    wait_until(lambda: len(listed(hub)) >= 300)
    assert sorted(document["topic"] for document in listed(hub)) == sorted(names)
    assert len(listed(hub, "1")) == 1


def test_an_upgrade_announces_nothing_and_a_dead_worker_or_a_stop_ends_subscriptions(start_hub):
    hub = start_hub({**ON, "workers": 1})
    hub.subscribe(topic="a")
    wait_until(lambda: listed(hub, "a"))
    old_worker, = hub.broker.worker_pids()
    upgrade(hub.broker)
    wait_until(lambda: hub.get(SUBSCRIPTIONS, ADMIN).status == 200)
    assert len(listed(hub, "a")) == 1
    watcher = watch(hub, "a", lastEventID="earliest")
    hub.broker.kill_worker(old_worker)
    assert states(watcher, 2) == [True, False]
    hub.subscribe(topic="a")
    assert states(watcher, 1) == [True]
    hub.broker.restart()
    assert states(watch(hub, "a", lastEventID=watcher.last_event_id), 1) == [False]
    assert listed(hub, "a") == []


def test_a_cluster_announces_each_change_once_even_when_a_node_dies(cluster):
    settings = {**SETTINGS, **ON, **FORMAT_2, "presence.node_timeout": "2s"}
    one, two, three = map(Hub, cluster.nodes(3, cluster.redis().url, settings))
    watcher = one.subscribe(ADMIN, topic=[subscription_path("a") + "{/subscriber}", "end"])
    two.subscribe(topic="a").close()
    assert states(watcher, 2) == [True, False]
    three.subscribe(topic="a")
    document = watcher.take(1)[0].json()
    wait_until(lambda: listed(one, "a") == listed(two, "a") == [document])
    three.broker.kill()
    assert watcher.take(1)[0].json() == {**document, "active": False}
    wait_until(lambda: listed(one, "a") == listed(two, "a") == [])
    two.publish("end", "end")
    assert data_until(watcher, "end") == []


def test_only_a_granted_subscriber_joins_a_presence_topic(start_hub):
    # One worker reports in order, so eve would be a member by the time that ann is.
    hub = start_hub({"presence.topics": ["room/*"], "workers": 1})
    assert "mercure.subscriptions" in failure(hub.get(HUB + "/subscriptions", ADMIN))[1]
    hub.subscribe(token_0("subscribe", "room/2", sub="eve"), topic="room/1")
    ann = hub.subscribe(token_0("subscribe", "room/{id}", sub="ann"), topic="room/1")
    members = wait_until(lambda: hub.broker.admin.call("presence", topic="room/1")["members"])
    assert [member["subject"] for member in members] == ["ann"]
    hub.broker.reload()
    hub.publish("room/1", "still open")
    assert ann.data(1) == ["still open"]
