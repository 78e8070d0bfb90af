"""Random updates and readers, against a model of who may see what.

Readers come in groups with the same selectors and different tokens, on one worker, so that a batch
that is encoded for one of them is offered to the others.
"""

import os
import random
from dataclasses import dataclass

import pytest

from support.clients.api import Api
from support.features.mercure import data_until, detail, pattern, token_0, token_1
from support.features.tokens import key_setting, mint

TOPICS = [f"/{kind}/{number}" for kind in ("books", "users") for number in (1, 2, 3)]
END = "/end"


@dataclass(frozen=True)
class Selector:
    """One set of topics, as each protocol writes it."""
    topics: frozenset
    native: str
    template: str
    url_pattern: str = None

    @property
    def matcher(self):
        return pattern(self.url_pattern) if self.url_pattern else self.native


SELECTORS = [
    *(Selector(frozenset([topic]), topic, topic) for topic in TOPICS),
    *(Selector(frozenset(topic for topic in TOPICS if topic.startswith(start)),
               start + "*", start + "{id}", start + ":id") for start in ("/books/", "/users/")),
    Selector(frozenset(TOPICS), "*", "*"),
]


@dataclass
class Update:
    data: str
    topics: set
    kind: str  # "public" or "private" on the hub, or "native"


@dataclass
class Reader:
    protocol: str  # "0.x", "1.0" or "events"
    selectors: list
    grants: list  # None for no token

    def sees(self, update):
        selected = update.topics & {topic for selector in self.selectors for topic in selector.topics}
        granted = update.topics & {topic for grant in self.grants or () for topic in grant.topics}
        if self.protocol == "events":
            return bool(selected & granted if update.kind == "private" else selected)
        return bool(selected and (granted or update.kind == "public"))

    @property
    def token(self):
        if self.grants is None:
            return None
        if self.protocol == "events":
            return mint([grant.native for grant in self.grants])
        if self.protocol == "0.x":
            return token_0("subscribe", *(grant.template for grant in self.grants))
        return token_1(detail("publish", "*"), *(detail("subscribe", grant.matcher) for grant in self.grants))

    @property
    def native_selectors(self):
        return [END, *(selector.native for selector in self.selectors)]

    def open(self, hub, cursor=None, **native_options):
        if self.protocol == "events":
            return hub.broker.subscribe(*self.native_selectors, token=self.token, control="off",
                                        **native_options)
        resume = {"lastEventID": cursor} if cursor else {}
        if self.protocol == "0.x":
            return hub.subscribe(self.token, topic=[END, *(s.template for s in self.selectors)], **resume)
        return hub.subscribe(self.token, **resume,
                             match=[END, *(s.native for s in self.selectors if not s.url_pattern)],
                             match_urlpattern=[s.url_pattern for s in self.selectors if s.url_pattern])


def make_readers(rng):
    readers = []
    for _ in range(6):
        selectors = rng.sample(SELECTORS, rng.choice([1, 1, 2]))
        for protocol in "0.x", "1.0", "events":
            for grants in None, rng.sample(SELECTORS, rng.randint(0, 2)), rng.sample(SELECTORS, 2):
                readers.append(Reader(protocol, selectors, grants))
    return rng.sample(readers, len(readers))


def publish(hub, rng, data):
    topics = rng.sample(TOPICS, rng.choice([1, 1, 2, 3]))
    kind = rng.choice(["public", "private", "private", "native"])
    if kind == "native":
        hub.broker.publish(topics, data)
    else:
        hub.publish(topics, data, id=data, **({"private": ""} if kind == "private" else {}))
    return Update(data, set(topics), kind)


def received(subscriber):
    data = data_until(subscriber, "end")
    subscriber.close()
    return data


def check_other_ways_in(hub, reader, updates, first_id):
    visible = [update.data for update in updates if reader.sees(update)]
    page = Api(hub.broker, reader.token).get("history", topic=reader.native_selectors, limit=1000)
    assert [event["data"] for event in page.json()["events"]] == [*visible, "end"], reader
    assert received(reader.open(hub, replay="4")) == visible[-3:], reader
    for topic in (topic for selector in reader.selectors for topic in selector.topics):
        count = sum(reader.sees(Update(update.data, update.topics & {topic}, update.kind)) for update in updates)
        assert Api(hub.broker, reader.token).get("topic", topic=topic).json()["events"] == count, reader

    newest = {topic: update.data for update in updates for topic in update.topics
              if reader.sees(Update(update.data, {topic}, update.kind))}
    assert set(received(reader.open(hub, replay="latest"))) == set(newest.values()), reader
    conflated = received(reader.open(hub, last_event_id=first_id, conflate="1"))
    assert set(newest.values()) <= set(conflated) <= set(visible), reader


@pytest.mark.parametrize("round_number", range(2))
def test_every_reader_gets_exactly_what_the_model_allows(start_hub, round_number, soak):
    rng = random.Random(f"{os.environ.get('CHAOS_SEED', 1)} {round_number}")
    hub = start_hub({"workers": 1, "auth.public": ["*"], "auth.keys": [key_setting()]})
    first_id = hub.broker.publish("/start", "start")
    hub.broker.admin.call("delete", topic="/start")
    readers = make_readers(rng)
    live = [reader.open(hub) for reader in readers]
    updates = [publish(hub, rng, f"update {number}") for number in range(900 if soak else 80)]
    hub.publish(END, "end")
    for reader, subscriber in zip(readers, live):
        assert received(subscriber) == [update.data for update in updates if reader.sees(update)], reader

    if round_number:
        hub.broker.restart()
    for reader in readers:
        start = rng.choice([index for index, update in enumerate(updates) if update.kind != "native"])
        start = -1 if reader.protocol == "events" or rng.random() < 0.3 else start
        subscriber = reader.open(hub, updates[start].data if start >= 0 else "earliest", replay="all")
        assert received(subscriber) == [update.data for update in updates[start + 1:]
                                        if reader.sees(update)], reader
        if reader.protocol == "events":
            check_other_ways_in(hub, reader, updates, first_id)


def test_a_public_event_behind_too_many_private_ones_is_reported_as_a_gap(start_hub):
    hub = start_hub({"auth.public": ["*"]})
    hub.publish("a", "public")
    for _ in range(300):
        hub.publish("a", "secret", private="on")
    subscriber = hub.broker.subscribe("a", replay="latest", caught_up="event")
    assert [(event.type, event.json()) for event in subscriber.take(2)] == [
        ("broker.gap", {"reason": "evicted", "certain": False}), ("broker.caught_up", {"complete": False})]


def test_the_command_topic_shows_private_updates_only_to_those_who_may_read_them(start_hub):
    hub = start_hub({"auth.public": ["*"], "auth.keys": [key_setting()],
                     "history.classes": [{"topics": ["trimmed"], "max_events": 2, "max_bytes": "16MiB"}]})
    admin = hub.broker.admin
    outsiders = [Api(hub.broker, token) for token in (None, mint(["other"]), mint(publish=["*"]))]

    def seen_by_outsiders(topic):
        return [api.get("topic", topic=topic).json() for api in outsiders]

    admin.call("touch", topic="touched", finish_after="1h")
    hub.publish("deleted", "public")
    admin.call("delete", topic="deleted")
    hub.publish("mixed", "secret", private="on")
    for number in range(200):
        hub.broker.publish("mixed", str(number))
    assert {reply["events"] for reply in seen_by_outsiders("mixed")} == {200}
    hub.publish("public", "public")
    for topic in "new", "touched", "deleted", "mixed", "public":
        before = seen_by_outsiders(topic)
        secret_id = hub.publish(topic, "secret", private="on")
        assert seen_by_outsiders(topic) == before, topic
        whole = admin.call("topic", topic=topic)
        assert secret_id.endswith(whole["last_id"]) and whole["events"] > before[0]["events"]
        assert Api(hub.broker, mint([topic])).get("topic", topic=topic).json() == whole

    for _ in range(3):
        hub.publish("trimmed", "secret", private="on")
    assert seen_by_outsiders("trimmed") == seen_by_outsiders("never used")
    admin.call("finish", topic="new")
    assert {(reply["state"], reply["events"]) for reply in seen_by_outsiders("new")} == {("finished", 0)}
