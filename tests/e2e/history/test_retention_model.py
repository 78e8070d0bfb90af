"""Publishes, deletions, eviction, compaction and kills, in a seeded random order, agree with a
plain model of each topic. Set CHAOS_SEED to try other orders."""

import collections
import contextlib
import os
import random
import re
import time
from dataclasses import dataclass, field

import pytest

from support import wait_until
from support.features.delivery import summarize

SEED = int(os.environ.get("CHAOS_SEED", "1"))
MAX_EVENTS = 3
SETTINGS = {"history": {"max_bytes": "4MiB", "erase_within": "1s", "classes": [
    {"topics": ["all/*"], "keep": "all", "max_bytes": "64MiB"},
    {"topics": ["latest/*"], "keep": "latest", "max_bytes": "4MiB"},
    {"topics": ["few/*"], "max_events": MAX_EVENTS, "max_bytes": "4MiB"},
]}}
# The largest event of each class. Those that evict get large ones, so that they are soon full.
EVENT_BYTES = {"all": 3000, "latest": 60_000, "few": 20_000, "recent": 60_000}
TOPICS = {name: [f"{name}/{group}/{number}" for group in "abc" for number in range(4)]
          for name in EVENT_BYTES}
WEIGHTS = [40, 2, 1, 0.1] * 3  # Each group has a busy topic, and one that is nearly silent.


@dataclass
class Event:
    number: int
    topics: list
    size: int
    id: str = ""
    readable_under: set = field(default_factory=set)

    @property
    def data(self):
        return f"<event {self.number}>".ljust(self.size, ".")

    @property
    def request(self):
        return {"cmd": "publish", "topic": self.topics, "data": self.data,
                "key": f"<event {self.number}>"}


class Model:
    """Knows what was published and deleted, but not what was evicted."""

    def __init__(self):
        self.topics = collections.defaultdict(list)
        self.erased = set()  # the numbers of the events that are deleted under all their topics

    def publish(self, event):
        event.readable_under = set(event.topics)
        for topic in event.topics:
            self.topics[topic].append(event)

    def delete(self, selector):
        for topic in list(self.topics):
            if topic == selector or (selector.endswith("*") and topic.startswith(selector[:-1])):
                for event in self.topics.pop(topic):
                    event.readable_under.remove(topic)
                    if not event.readable_under:
                        self.erased.add(event.number)

    def check(self, topic, events, has_gap):
        """`events` is what a reader of the whole topic got, as pairs of id and data."""
        kind = topic.partition("/")[0]
        due = self.topics[topic][-MAX_EVENTS:] if kind == "few" else self.topics[topic]
        newest = due[max(0, len(due) - len(events)):]
        assert [event_id for event_id, _ in events] == [event.id for event in newest], topic
        assert all(data == event.data for (_, data), event in zip(events, newest)), topic
        assert has_gap == (len(events) < len(due)), (topic, len(events), len(due))
        assert len(events) >= {"all": len(due), "latest": min(1, len(due))}.get(kind, 0), topic


class Driver:
    """Applies each change to a broker and to the model."""

    def __init__(self, broker, generator):
        self.broker, self.generator = broker, generator
        self.model = Model()
        self.done = collections.Counter()
        self.cursor, self.cursor_number = broker.publish("start", ""), 0

    def new_event(self, kinds):
        kind = self.generator.choice(kinds)
        count = 2 if kind in ("all", "recent") and self.generator.random() < 0.2 else 1
        topics = dict.fromkeys(self.generator.choices(TOPICS[kind], WEIGHTS, k=count))
        self.done["events"] += 1
        return Event(self.done["events"], list(topics), self.generator.randrange(EVENT_BYTES[kind]))

    def new_selector(self):
        topic = self.generator.choice(TOPICS[self.generator.choice(list(TOPICS))])
        wildcards = [topic.rpartition("/")[0] + "/*", topic.partition("/")[0] + "/*"]
        return self.generator.choices([topic, *wildcards], [30, 5, 1])[0]

    def publish(self, events):
        for event, event_id in zip(events, self.broker.admin.publish_requests(
                [event.request for event in events])):
            event.id = event_id
            self.model.publish(event)

    def delete(self, selector):
        self.broker.admin.call("delete", topic=selector)
        self.model.delete(selector)
        self.done["deletions"] += 1

    def change(self):
        self.publish([self.new_event(list(TOPICS)) for _ in range(self.generator.randrange(80))])
        self.delete(self.new_selector())

    def kill(self):
        """Kills it amid unanswered commands, and repeats those as a client would."""
        events = [self.new_event(["all", "latest", "recent"]) for _ in range(8)]
        selector = self.new_selector()
        time.sleep(self.generator.expovariate(20))  # so that kills meet each step of a compaction
        self.broker.admin.send(*(event.request for event in events),
                               {"cmd": "delete", "topic": selector})
        self.broker.kill()
        self.done["kills"] += 1
        self.done["kills in a compaction"] += any(self.broker.history_dir.glob("*.log.new"))
        self.broker.start()
        self.publish(events)
        self.delete(selector)

    def replay(self, selector, **start):
        """What a worker sends before broker.caught_up."""
        subscriber = self.broker.subscribe(selector, caught_up="event", **start)
        with contextlib.closing(subscriber):
            events = []
            while (event := subscriber.take(1)[0]).type != "broker.caught_up":
                events.append(event)
        return events, event.last_event_id

    def check_replay(self, topic):
        events, _ = self.replay(topic, replay="all")
        has_gap = summarize(events[:1]) == ["gap evicted"]
        self.model.check(topic, [(event.id, event.data) for event in events[has_gap:]], has_gap)
        self.done["gaps"] += has_gap

    def check_pages(self, topic):
        pages = [self.broker.admin.call("history", topic=topic)]
        while pages[-1]["next"]:
            pages.append(self.broker.admin.call("history", topic=topic, after=pages[-1]["next"]))
        events = [(event["id"], event["data"]) for page in pages for event in page["events"]]
        self.model.check(topic, events, any(page["gap"] for page in pages))
        assert self.broker.admin.call("topic", topic=topic)["events"] == len(events), topic

    def check_resume(self):
        """A class that keeps everything loses only what is deleted, whatever is compacted."""
        events, self.cursor = self.replay("all/*", last_event_id=self.cursor, deleted="event")
        due = {event.number: event.id for topic in TOPICS["all"]
               for event in self.model.topics[topic] if event.number > self.cursor_number}
        assert [event.id if event.type == "message" else event.data for event in events
                if event.type != "broker.deleted"] == [due[number] for number in sorted(due)]
        self.cursor_number = self.done["events"]

    def check_topics(self, topics):
        for topic in topics:
            self.check_replay(topic)
            self.check_pages(topic)

    def check_disk_use(self):
        """The segment lists 0, 2 and 3 have 4 MiB each, and may take twice that."""
        for number in 0, 2, 3:
            with contextlib.suppress(FileNotFoundError):
                files = self.broker.history_dir.glob(f"{number:02}-*")
                assert sum(path.stat().st_size for path in files) <= 8 << 20, number

    def erased_events_on_disk(self):
        found = {}
        for path in self.broker.history_dir.iterdir():
            try:
                numbers = set(map(int, re.findall(rb"<event (\d+)>", path.read_bytes())))
            except FileNotFoundError:  # Its successor may not have been listed, so look again.
                return {path.name: "replaced"}
            if numbers & self.model.erased:
                found[path.name] = numbers & self.model.erased
        return found

    def check_erasure(self):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.erased_events_on_disk())
            return
        pytest.fail(f"deleted events are still on disk: {self.erased_events_on_disk()}")


@pytest.mark.config(SETTINGS)
def test_every_topic_matches_the_model_through_deletions_compactions_and_kills(broker, soak):
    generator = random.Random(SEED)
    driver = Driver(broker, generator)
    every_topic = sum(TOPICS.values(), [])
    for turn in range(1, 1 + (600 if soak else 12)):
        for _ in range(3):
            driver.change()
            driver.check_disk_use()
        if generator.random() < 0.7:
            driver.kill()
        driver.check_resume()
        driver.check_topics(generator.sample(every_topic, 4))
        if turn % 12 == 0:
            driver.check_erasure()
            driver.check_topics(every_topic)
    assert driver.done["gaps"] and driver.model.erased
    # On a slow machine, erasing may take longer than the second that these settings allow.
    log = re.sub(r".*history\.erase_within has passed\n", "", broker.log)
    assert "degraded" not in log and "rebuilding" not in log
    print(f"seed {SEED}: {dict(driver.done)}")
