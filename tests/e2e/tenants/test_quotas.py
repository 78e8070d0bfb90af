"""The limits on a tenant's rate, timers and streams, and what keeps tenants apart."""

import time

import pytest

from support import wait_until
from support.clients.api import Api, code_of, replies, verdict
from support.features.delivery import is_admitted
from support.features.refusals import refusal
from support.features.tenants import KILOBYTE, attempt, counted, events, replayed, tenants
from support.features.tokens import bearer, key_setting, mint


def post(broker, topic, headers=None, protocol="http/1.1"):
    return broker.request("POST", f"/events?topic={topic}", headers, b"x", protocol)


def post_pipelined(broker, topic, count):
    """Returns the bytes of all the responses."""
    head = f"POST /events?topic={topic} HTTP/1.1\r\nHost: broker\r\nContent-Length: 1\r\n"
    with broker.endpoint().socket() as client:
        client.sendall((f"{head}\r\nx" * (count - 1) + f"{head}Connection: close\r\n\r\nx").encode())
        return b"".join(iter(lambda: client.recv(65536), b""))


def first_refusal(send):
    return wait_until(lambda: (response := send()).status != 200 and response, "a refusal")


@pytest.mark.config(tenants(publish_rate=5), open_publish=True, admin_http=True)
def test_a_tenant_over_its_rate_gets_429_on_every_route_until_it_waits(broker):
    start = time.monotonic()
    codes = attempt(broker, [{"topic": f"org/a/{n}"} for n in range(100)])
    assert codes[:5] == ["ok"] * 5 and set(codes[5:]) <= {"ok", "rate_limited"}
    assert codes.count("ok") == events(broker, "org/a/") <= 5 + 5 * (time.monotonic() - start)
    assert counted(broker, "quota_refusals_total", "tenants.publish_rate") == 100 - codes.count("ok")
    assert attempt(broker, [{"topic": "org/b/x"}] * 5 + [{"topic": "news"}] * 50) == ["ok"] * 55

    for send in (lambda: post(broker, "org/a/x"), lambda: post(broker, "org/a/x", protocol="h2c"),
                 lambda: Api(broker).post("publish", topic="org/a/x", data="x")):
        response = first_refusal(send)
        assert (response.status, response.headers["retry-after"]) == (429, "1")
        assert response.json()["error"]["code"] == "rate_limited"
        assert "tenants.publish_rate" in response.json()["error"]["message"]
    broker.admin.send(*({"cmd": "finish", "topic": f"org/a/{n % 5}"} for n in range(50)))
    assert all(broker.admin.receive()["ok"] for _ in range(50))
    wait_until(lambda: code_of(broker.admin.request("finish", topic=f"org/a/{time.time()}")) != "ok")
    broker.admin.call("delete", topic="org/a/*")
    wait_until(lambda: post(broker, "org/a/x").status == 200)
    assert broker.log.count('tenant "a" is at tenants.publish_rate') == 1

    broker.reload({"tenants.publish_rate": None})
    assert attempt(broker, [{"topic": "org/a/x"}] * 50) == ["ok"] * 50


@pytest.mark.config({"limits.publish_rate_per_subject": 3, "auth.keys": [key_setting()]})
def test_a_subject_over_its_rate_gets_429_and_others_do_not(broker):
    alice, bob = (mint(publish=["*"], sub=name) for name in ("alice", "bob"))
    lines = [{"cmd": "publish", "topic": f"t/{n}", "data": "x"} for n in range(50)]
    codes = [code_of(reply) for reply in replies(Api(broker, alice).batch(*lines))]
    assert codes[:3] == ["ok"] * 3 and codes.count("rate_limited") > 30
    assert first_refusal(lambda: post(broker, "t", bearer(alice))).status == 429
    assert post(broker, "t", bearer(bob)).status == 200
    assert attempt(broker, [{"topic": "t"}] * 50) == ["ok"] * 50
    broker.wait_log('subject "alice" is at limits.publish_rate_per_subject')


def timers(tenant, names):
    return [{"topic": f"org/{tenant}/{name}", "finish_after": "1h"} for name in names]


@pytest.mark.config(tenants(timers=3), open_publish=True)
def test_a_tenant_has_only_its_share_of_timers_also_after_a_crash(broker):
    assert attempt(broker, timers("a", "1231456")) == ["ok"] * 4 + ["rate_limited"] * 3
    assert attempt(broker, timers("b", "123")) == ["ok"] * 3
    broker.publish("org/a/no-timer", "x")
    broker.kill()
    response = Api(broker.start()).post("touch", topic="org/a/4", finish_after="1h")
    assert verdict(response) == (429, "rate_limited") and response.headers["retry-after"] == "1"

    broker.admin.call("finish", topic="org/a/1")
    broker.admin.call("delete", topic="org/a/2")
    assert attempt(broker, timers("a", "456")) == ["ok", "ok", "rate_limited"]
    broker.publish("org/a/4", "x", finish_after="1ms")
    wait_until(lambda: attempt(broker, timers("a", "6")) == ["ok"])
    broker.wait_log('tenant "a" is at tenants.timers')


def assert_keys_are_separate(one, other):
    topics = ("org/a/x", "org/b/x", "news")
    ids = [one.publish(topic, topic, key="k" * 256) for topic in topics]
    assert len(set(ids)) == 3
    assert [other.publish(topic, topic, key="k" * 256) for topic in topics] == ids
    assert refusal(other, "org/a/y", "other content", key="k" * 256) == "key_conflict"


@pytest.mark.config(tenants())
def test_idempotency_keys_are_separate_for_each_tenant(broker):
    assert_keys_are_separate(broker, broker)
    broker.kill()
    assert_keys_are_separate(broker.start(), broker)
    assert events(broker, "") == 3


def test_a_cluster_shares_each_tenants_keys_and_timers(cluster):
    one, other = cluster.nodes(2, cluster.redis().url, tenants(timers=3))
    assert_keys_are_separate(one, other)
    assert attempt(one, timers("a", "12345")) == ["ok"] * 3 + ["rate_limited"] * 2
    wait_until(lambda: events(other, "org/a/") == 4)
    assert attempt(other, timers("a", "16")) == ["ok", "rate_limited"]


@pytest.mark.config(tenants(), open_publish=True)
def test_an_event_cannot_span_tenants(broker):
    response = post(broker, "news&topic=org/a/x&topic=org/ab/x")
    assert response.status == 400 and "different tenants" in response.json()["error"]["message"]
    assert events(broker, "") == 0
    broker.publish(["news", "org/a/x", "org/a/y/z", "org/b"], "x")
    assert broker.admin.call("delete", topic=["org/a/*", "org/b/*"])["deleted"] == 2


@pytest.mark.config(tenants(streams=2), admin_http=True)
def test_the_limit_on_streams_spans_workers_and_follows_a_reload(broker):
    held = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            held.append(broker.subscribe("org/a/x", "org/a/*", "org/b/x"))
            assert is_admitted(held[-1])
    for topics in (["org/a/y"], ["news", "org/b/*"]):
        assert not is_admitted(broker.subscribe(*topics))
    assert all(is_admitted(broker.subscribe(topic)) for topic in ("org/c/x", "org/*", "news"))
    assert counted(broker, "quota_refusals_total", "tenants.streams") == 2
    broker.wait_log('tenant "b" is at tenants.streams')
    held.pop().close()
    broker.wait_live(4)
    assert is_admitted(broker.subscribe("org/a/y"))

    broker.reload({"tenants.topics": "{tenant}/*", "tenants.streams": 4})
    wait_until(lambda: not is_admitted(broker.subscribe("org/d/x")))
    broker.reload(tenants(streams=2))
    # A worker counts its streams anew just after it has answered the reload, and so before this.
    broker.admin.call("close", topic="org/a/y")
    wait_until(lambda: is_admitted(broker.subscribe("org/a/z")))
    assert not is_admitted(broker.subscribe("org/a/z"))


@pytest.mark.parametrize("section, words", [
    ({"max_bytes": "1MiB"}, "topics"),
    ({"topics": "org/*"}, 'does not end in "{tenant}/*"'),
    ({"topics": "org/{tenant}"}, 'does not end in "{tenant}/*"'),
    ({"topics": "*/{tenant}/*"}, "plain text"),
    ({"topics": "a/" * 8 + "{tenant}/*"}, "more than 8 slashes"),
])
def test_a_bad_pattern_is_refused_with_the_cause(make_broker, section, words):
    result = make_broker({"tenants": section}).run("--check")
    assert result.returncode != 0 and "tenants" in result.stderr and words in result.stderr


@pytest.mark.plain_only
@pytest.mark.parametrize("limits", [{"max_bytes": "256KiB"}, {}], ids=["budget", "no budget"])
def test_one_of_10000_tenants_floods_a_full_history_and_loses_only_its_own(start_broker, limits):
    broker = start_broker({**tenants(publish_rate=200, **limits), "history.max_bytes": "8MiB"},
                          open_publish=True, admin_http=True)
    quiet = [f"org/{n}/inbox" for n in range(9999)]
    broker.admin.publish_all((topic, "welcome") for topic in quiet)
    # Topics of no tenant fill the history, so that it evicts from here on.
    broker.admin.publish_all([("logs", KILOBYTE * 4)] * 2500)
    assert events(broker, "logs") < 2000

    wait_until(lambda: b"HTTP/1.1 429 " in post_pipelined(broker, "org/flood/0", 500), "a 429")
    codes = []

    def flood():
        codes.extend(attempt(broker, [{"topic": f"org/flood/{n % 4}", "data": KILOBYTE * 64}
                                      for n in range(16)]))
        return codes.count("ok") * 64000 > 16 << 20

    wait_until(flood, "the flood to exceed twice the history")
    assert set(codes) <= {"ok", "rate_limited"}
    broker.admin.publish_all((topic, "again") for topic in quiet)

    assert replayed(broker, "org/flood/*")[0] == "gap"
    assert events(broker, "org/flood/") < codes.count("ok") / 2
    assert broker.stats()["history"]["bytes"] <= 8 << 20
    broker.kill()
    rows = {row["topic"]: row["events"] for row in broker.start().admin.listing("topics", prefix="org/")}
    assert [topic for topic in quiet if rows.get(topic) != 2] == []
    for topic in quiet[::500]:
        assert replayed(broker, topic) == ["welcome", "again"]
