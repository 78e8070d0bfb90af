"""The `topics` command: counts, paging and sorting."""

from support import wait_until


def fill_topics(broker):
    broker.admin.publish_all([("news/a", "1"), ("news/b", "1"), ("news/b", "2"), ("zoo", "1")])
    broker.admin.call("finish", topic="zoo")
    for selectors in (["news/a"], ["news/a", "news/*", "*"], ["news/*"], ["quiet"], ["news/ab"]):
        broker.subscribe(*selectors)


def test_topics_counts_each_subscriber_once_and_lists_topics_without_events(broker):
    fill_topics(broker)
    expected = [("news/a", 3, 1, False), ("news/ab", 3, 0, False), ("news/b", 2, 2, False),
                ("quiet", 2, 0, False), ("zoo", 1, 1, True)]
    for limit in (1, 2, 5, 100):
        rows = broker.admin.listing("topics", limit=limit)
        assert [(row["topic"], row["subscribers"], row["events"], row["finished"])
                for row in rows] == expected
    assert broker.admin.call("topics", limit=5)["next"] is None
    assert [row["topic"] for row in broker.admin.listing("topics", prefix="news/a")] == [
        "news/a", "news/ab"]


def test_topics_finds_the_busiest_among_thousands(broker):
    fill_topics(broker)
    broker.admin.publish_all((f"many/{number}", "x") for number in [*range(3000), 2999, 2999])

    def top(sort, limit):
        return [(row["topic"], row[sort])
                for row in broker.admin.call("topics", sort=sort, limit=limit)["topics"]]

    assert top("events", 2) == [("many/2999", 3), ("news/b", 2)]
    broker.admin.publish_all([("zebra", "x")] * 200)
    [(topic, rate)] = top("rate", 1)
    assert topic == "zebra" and 0 < rate <= 200 / 5
    assert top("subscribers", 1) == [("news/a", 3)]
    assert len(broker.admin.listing("topics", prefix="many/", limit=2500)) == 3000


def test_topics_with_nothing_retained_are_passed_over(start_broker):
    broker = start_broker({"history.max_bytes": "4MiB"})
    names = [f"t/{number:05}" for number in range(12_000)]
    broker.admin.publish_all((name, "x" * 800) for name in names)

    def listed_exactly():
        retained = broker.stats()["history"]["events"]
        rows = broker.admin.listing("topics", limit=700)
        return retained < 6000 and [row["topic"] for row in rows] == names[-retained:]
    wait_until(listed_exactly)
    assert broker.admin.call("topics", sort="events", prefix="t/00")["topics"] == []
