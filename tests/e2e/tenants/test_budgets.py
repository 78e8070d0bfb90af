"""tenants.max_bytes, and which tenant loses events when a class is full."""

import random
from pathlib import Path

import pytest

from support import Subscriber, wait_until
from support.clients.api import code_of
from support.servers.cluster import FORMAT_2
from support.features.delivery import SMALL_HISTORY, received_so_far, summarize
from support.features.history import segments
from support.features.refusals import refusal
from support.features.tenants import KILOBYTE, attempt, counted, events, replayed, stored, tenants
from support.features.upgrades import upgrade

BUDGET = 64 << 10
BUDGETED = tenants(max_bytes="64KiB")


def fill(broker, tenant, count, topics=3, start=0):
    return broker.admin.publish_all((f"org/{tenant}/{n % topics}", f"{n} {KILOBYTE}")
                                    for n in range(start, start + count))


def numbers(received):
    return ["gap" if item.startswith("gap") else int(item.split()[0]) for item in received]


def assert_full(broker, tenant, budget=BUDGET):
    wait_until(lambda: budget - 1300 < stored(broker, tenant) <= budget, "a tenant at its budget")


def keeping(keep):
    return {"history.classes": [{"topics": ["org/a/kept/*", "org/b/kept/*"], "keep": keep}]}


@pytest.mark.config(BUDGETED, admin_http=True)
def test_a_tenant_over_its_budget_loses_its_own_oldest_events_and_readers_are_told(broker):
    fill(broker, "quiet", 10)
    broker.admin.publish_all([("news", KILOBYTE)] * 100)
    ids = fill(broker, "busy", 200)
    assert_full(broker, "busy")
    left = list(range(200 - events(broker, "org/busy/"), 200))

    assert numbers(replayed(broker, "org/busy/*")) == ["gap", *left]
    assert numbers(replayed(broker, "org/busy/1")) == ["gap", *(n for n in left if n % 3 == 1)]
    assert numbers(replayed(broker, "org/busy/*", last_event_id=ids[left[0] - 2])) == ["gap", *left]
    assert numbers(replayed(broker, "org/busy/*", last_event_id=ids[left[0] - 1])) == left
    assert numbers(replayed(broker, "org/busy/*", replay="5")) == left[-5:]
    page = broker.admin.call("history", topic="org/busy/*")
    assert page["gap"] and [event["id"] for event in page["events"]] == ids[left[0]:]

    assert numbers(replayed(broker, "org/quiet/*")) == list(range(10))
    assert replayed(broker, "news") == [KILOBYTE] * 100
    assert counted(broker, "tenant_evictions_total", "tenants.max_bytes") == left[0]
    assert broker.log.count('tenant "busy" is at tenants.max_bytes') == 1
    assert '"quiet"' not in broker.log


@pytest.mark.config(BUDGETED)
def test_a_stream_that_keeps_up_gets_every_event_even_one_larger_than_the_budget(broker):
    subscriber = broker.subscribe("org/a/*")
    for data in [KILOBYTE * 20] * 8 + [KILOBYTE * 100, "small"]:
        broker.publish("org/a/x", data)
        assert subscriber.data(1) == [data]
    assert replayed(broker, "org/a/x") == ["gap", "small"]


@pytest.mark.config(BUDGETED)
def test_ends_count_against_the_budget(broker):
    attempt(broker, [{"topic": f"org/a/{n}", "final": True} for n in range(2000)])
    assert broker.stats()["history"]["bytes"] <= BUDGET
    assert broker.admin.call("topic", topic="org/a/1999")["state"] == "finished"
    broker.publish("org/a/0", "its end was evicted")


@pytest.mark.config(BUDGETED)
def test_an_event_that_a_tenant_loses_stays_readable_under_a_topic_of_no_tenant(broker):
    broker.publish(["org/a/x", "audit"], "first")
    fill(broker, "a", 100)
    assert replayed(broker, "org/a/x") == ["gap"]
    assert replayed(broker, "audit") == ["first"]


@pytest.mark.config({**BUDGETED, **keeping("all")}, admin_http=True)
def test_kept_events_push_out_the_tenants_others_and_then_give_storage_full(broker):
    fill(broker, "a", 30)
    codes = attempt(broker, [{"topic": "org/a/kept/log", "data": KILOBYTE}] * 100)
    taken = codes.count("ok")
    assert codes.count("storage_full") == 100 - taken and codes[-1] == "storage_full"
    assert BUDGET * 0.9 < stored(broker, "a") <= BUDGET
    assert replayed(broker, "org/a/kept/log") == [KILOBYTE] * taken
    assert events(broker, "org/a/") - taken < 5
    assert counted(broker, "quota_refusals_total", "tenants.max_bytes") == 100 - taken
    broker.publish("org/b/kept/log", KILOBYTE)

    broker.kill()
    assert refusal(broker.start(), "org/a/kept/log", KILOBYTE * 5) == "storage_full"
    broker.admin.call("delete", topic="org/a/kept/*")
    broker.publish("org/a/kept/log", KILOBYTE * 5)


@pytest.mark.config({**BUDGETED, **keeping("latest")})
def test_each_topics_newest_event_outlasts_the_budget_until_it_is_replaced(broker):
    broker.publish("org/a/kept/old", "value")
    fill(broker, "a/kept", 200)
    assert_full(broker, "a")
    assert replayed(broker, "org/a/kept/old") == ["value"]
    broker.publish("org/a/kept/old", "new value")
    assert replayed(broker, "org/a/kept/old") == ["gap", "new value"]

    codes = attempt(broker, [{"topic": f"org/a/kept/{n}", "data": KILOBYTE} for n in range(100)])
    assert 50 < codes.count("ok") < 60 and codes[-1] == "storage_full"
    for _ in range(20):
        broker.publish("org/a/kept/10", KILOBYTE)
    assert stored(broker, "a") <= BUDGET


def test_a_reload_applies_new_tenants_and_budgets_to_stored_events(broker):
    broker.admin.publish_all((f"org/a/{n}", KILOBYTE) for n in range(1500))
    broker.admin.publish_all([("team-a/x", KILOBYTE)] * 100)
    broker.reload(BUDGETED)
    fill(broker, "a", 20, topics=20)
    assert_full(broker, "a")
    broker.reload({"tenants.max_bytes": "16KiB"})
    assert_full(broker, "a", 16 << 10)
    assert events(broker, "team-a/") == 100

    broker.reload({"tenants.topics": "team-{tenant}/*"})
    wait_until(lambda: events(broker, "team-a/") < 16)
    fill(broker, "a", 100)
    broker.reload({"tenants": None})
    fill(broker, "a", 100)
    assert events(broker, "org/a/") > 200
    broker.stop()
    broker.configure(BUDGETED)
    assert_full(broker.start(), "a")


@pytest.mark.parametrize("interruption", ["restart", "kill", "lost index", "upgrade"])
@pytest.mark.config(BUDGETED)
def test_budgets_and_gaps_survive(broker, interruption):
    fill(broker, "a", 100)
    broker.restart()
    fill(broker, "a", 30, start=100)
    before = replayed(broker, "org/a/*")
    if interruption == "upgrade":
        upgrade(broker)
    elif interruption == "restart":
        broker.restart()
    else:
        broker.kill()
        if interruption == "lost index":
            (broker.history_dir / "index").unlink()
        broker.start()
    assert replayed(broker, "org/a/*") == before
    fill(broker, "a", 30, start=130)
    assert_full(broker, "a")
    assert broker.stats()["history"]["bytes"] == stored(broker, "a")


@pytest.mark.config({**tenants(), **SMALL_HISTORY}, admin_http=True)
def test_a_full_class_evicts_from_its_largest_tenant_also_after_a_restart(broker):
    fill(broker, "small", 100)
    fill(broker, "medium", 1000)
    fill(broker, "large", 6000)
    assert counted(broker, "tenant_evictions_total", "history.max_bytes") > 3000
    broker.wait_log('tenant "large" is at history.max_bytes')
    broker.restart()
    # The newcomer takes its room from the largest, until the two are level.
    fill(broker, "new", 3000)
    broker.kill()
    fill(broker.start(), "new", 100)
    wait_until(lambda: broker.stats()["history"]["bytes"] < 4 << 20)
    wait_until(lambda: abs(stored(broker, "new") - stored(broker, "large")) < 3000)
    assert numbers(replayed(broker, "org/small/*")) == list(range(100))
    assert numbers(replayed(broker, "org/medium/*")) == list(range(1000))
    left = events(broker, "org/large/")
    assert numbers(replayed(broker, "org/large/*")) == ["gap", *range(6000 - left, 6000)]
    wait_until(lambda: sum(path.stat().st_size for path in segments(broker)) < 8 << 20)


@pytest.mark.config({**tenants(), **SMALL_HISTORY})
def test_topics_of_no_tenant_compete_as_one_tenant(broker):
    fill(broker, "a", 500)
    broker.admin.publish_all((f"news/{n % 50}", KILOBYTE) for n in range(6000))
    assert events(broker, "org/a/") == 500 and events(broker, "news/") < 3500


@pytest.mark.config({**tenants(max_bytes="8KiB"), "history.classes": [
    {"topics": ["org/a/3"], "max_events": 2}, {"topics": ["org/b/3"], "keep": "latest"}]})
def test_random_changes_leave_the_accounts_exact(broker):
    """An account that drifted would leave its tenant over or under the budget at the end."""
    chance = random.Random(15)
    for step in range(1500):
        tenant = chance.choice("abc")
        topics = [f"org/{tenant}/{n}" for n in chance.sample(range(6), chance.choice([1, 1, 1, 3]))]
        if step % 500 == 499:
            broker.kill()
            broker.start()
        elif chance.random() < 0.04:
            broker.admin.call("delete", topic=chance.choice([topics, f"org/{tenant}/*"]))
        else:
            broker.admin.request("publish", topic=topics, data="x" * chance.randrange(600),
                                 final=chance.random() < 0.03)
    broker.admin.call("delete", topic="org/b/3")
    for tenant in "abc":
        broker.admin.publish_all([(f"org/{tenant}/last", "x")] * 200)
        assert 8192 - 120 < stored(broker, tenant) <= 8192
    assert broker.stats()["history"]["events"] == events(broker, "org/")


def test_every_node_applies_its_budget_but_only_the_accepting_node_refuses(cluster):
    url = cluster.redis().url
    strict = cluster.node(url, {**FORMAT_2, **BUDGETED, **keeping("all")})
    lenient = cluster.node(url, {**FORMAT_2, **tenants(max_bytes="128KiB"), **keeping("all")})
    fill(lenient, "b", 300)
    assert_full(lenient, "b", 2 * BUDGET)
    assert_full(strict, "b")

    kept = [{"topic": "org/a/kept/log", "data": KILOBYTE}] * 200
    taken = attempt(strict, kept).count("ok")
    assert BUDGET - 1300 < stored(strict, "a") <= BUDGET
    wait_until(lambda: events(lenient, "org/a/") == taken)
    taken += attempt(lenient, kept).count("ok")
    assert 100 < taken < 130
    wait_until(lambda: events(strict, "org/a/") == taken)


@pytest.mark.config({**BUDGETED, **keeping("all")})
def test_finishing_unknown_topics_cannot_overfill_a_budget_of_kept_events(broker):
    broker.publish("org/a/kept/open", "x")
    broker.admin.send(*({"cmd": "finish", "topic": f"org/a/kept/{n}"} for n in range(600)))
    codes = [code_of(broker.admin.receive()) for _ in range(600)]
    assert codes[0] == "ok" and codes[-1] == "storage_full"
    assert broker.stats()["history"]["bytes"] <= BUDGET
    broker.admin.call("finish", topic="org/a/kept/open")


@pytest.mark.config(BUDGETED)
def test_a_conflating_stream_gets_a_gap_only_if_a_topics_newest_event_was_evicted(broker):
    start = broker.publish("news", "x")
    fill(broker, "a", 100)
    fill(broker, "b", 1, topics=1)
    fill(broker, "b/other", 100, topics=1)
    assert numbers(replayed(broker, "org/a/*", last_event_id=start, conflate="1")) == [97, 98, 99]
    assert numbers(replayed(broker, "org/b/*", last_event_id=start, conflate="1")) == ["gap", 99]
    assert numbers(replayed(broker, "org/b/*", replay="latest")) == [99]


@pytest.mark.config(BUDGETED)
def test_the_accounts_are_rebuilt_with_an_index_that_is_damaged_while_running(broker):
    fill(broker, "a", 200)
    before = replayed(broker, "org/a/*")
    broker.restart()
    for run in broker.history_dir.glob("index-*.run"):
        with run.open("r+b") as file:
            file.write(bytes(run.stat().st_size))
    # The master has cached the blocks that it read at the start, but a worker has not.
    assert replayed(broker, "org/a/*") == before
    broker.wait_log("index_rebuilding")
    fill(broker, "a", 30, start=200)
    assert_full(broker, "a")
    assert broker.stats()["history"]["bytes"] == stored(broker, "a")


@pytest.mark.config(tenants(max_bytes="1MiB"))
def test_a_stream_of_all_tenants_gets_a_new_gap_for_what_one_loses_after_the_last_gap(broker):
    start = broker.publish("news", "x")
    fill(broker, "b", 900)
    fill(broker, "a", 1000, start=1000)
    # The stream gets a gap for the loss of tenant "a", and stalls among the older events of "b".
    subscriber = Subscriber(broker.connect(receive_buffer=4096), "org/*", last_event_id=start)
    assert subscriber.take(1)[0].type == "broker.gap"
    fill(broker, "b", 850, start=5000)
    received = numbers(received_so_far(broker, subscriber, "org/c/marker"))
    jump = next(index for index, number in enumerate(received) if number != index)
    assert jump < 800 and received[jump] == "gap"


@pytest.mark.config({**tenants(max_bytes="256KiB"), **SMALL_HISTORY})
def test_slow_streams_miss_nothing_without_a_gap_while_tenants_evict_and_files_compact(broker):
    chance = random.Random(7)
    sent = dict.fromkeys(range(20), 0)
    streams = {tenant: Subscriber(broker.connect(receive_buffer=4096), f"org/{tenant}/*")
               for tenant in range(4)}
    broker.wait_live(4)
    received = {tenant: [] for tenant in streams}

    def read(tenant, count):
        while count and received[tenant][-1:] != [sent[tenant] - 1]:
            received[tenant] += numbers(summarize(streams[tenant].take(1)))
            count -= 1

    for _ in range(150):
        tenant = chance.choice([chance.randrange(4), chance.randrange(20)])
        count = chance.randrange(1, 250)
        fill(broker, tenant, count, start=sent[tenant])
        sent[tenant] += count
        if tenant in streams:
            read(tenant, chance.randrange(150))
    for tenant, items in received.items():
        fill(broker, tenant, 1, start=sent[tenant])
        sent[tenant] += 1
        read(tenant, sent[tenant])
        assert "gap" in items
        assert [pair for pair in zip([-1, *items], items)
                if "gap" not in pair and pair[1] != pair[0] + 1] == []


@pytest.mark.config({**tenants(max_bytes="16MiB"), **keeping("all")})
def test_a_start_knows_a_tenants_size_without_reading_its_events(broker):
    large = {"topic": "org/a/kept/log", "data": KILOBYTE * 100}
    assert attempt(broker, [large] * 170)[-1] == "storage_full"
    broker.restart()
    counters = dict(line.split(": ") for line in Path(f"/proc/{broker.pid}/io").read_text().splitlines())
    assert int(counters["rchar"]) < 4 << 20
    assert attempt(broker, [large]) == ["storage_full"]
