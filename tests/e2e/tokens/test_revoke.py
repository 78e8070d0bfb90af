"""The `revoke` command: it ends a subject's streams and refuses its older tokens."""

import time

import pytest

from support import events_path, wait_until
from support.features.tokens import bearer, key_setting, mint, subscribe_status

WITH_KEY = {"auth.keys": [key_setting()]}


@pytest.mark.config(WITH_KEY)
def test_revoke_ends_streams_and_refuses_older_tokens_across_restarts(broker):
    old = mint(["a"], ["a"], sub="u", iat=int(time.time()))
    revoked = [broker.subscribe("a", token=old, protocol=each) for each in ("http/1.1", "h2")]
    spared = broker.subscribe("a", token=mint(["a"], sub="u2"))
    assert broker.admin.call("revoke", subject="u")["closed"] == 2
    newer = mint(["a"], sub="u", iat=int(time.time()) + 1)
    for subscriber in revoked:
        assert [event.json() for event in subscriber.rest()] == [{"reason": "revoked"}]
    broker.publish("a", "still here")
    assert spared.data(1) == ["still here"]

    for change in (lambda: None, broker.reload, broker.restart,
                   lambda: (broker.kill(), broker.start())):
        change()
        assert [subscribe_status(broker, old) for _ in range(4)] == [401] * 4
        assert subscribe_status(broker, mint(["a"], sub="u")) == 401
        assert broker.request("POST", events_path("a"), bearer(old), "x").status == 401
        assert subscribe_status(broker, newer) == 200


@pytest.mark.config({**WITH_KEY, "workers": 1})
def test_a_worker_that_was_stopped_sends_nothing_published_after_a_revocation(broker):
    subscriber = broker.subscribe("a", token=mint(["a"], sub="u"))
    with broker.paused(broker.worker_pids()[0]):
        broker.admin.call("revoke", subject="u")
        broker.publish("a", "secret")
    assert [event.type for event in subscriber.rest()] == ["broker.bye"]


@pytest.mark.config(WITH_KEY)
def test_a_revocation_expires_after_its_duration(broker):
    token = mint(["a"], sub="u")
    start = time.monotonic()
    broker.admin.call("revoke", subject="u", **{"for": "1s"})
    wait_until(lambda: subscribe_status(broker, token) == 200)
    assert time.monotonic() - start > 0.99


@pytest.mark.config(WITH_KEY)
def test_close_by_subject_lets_the_same_token_back_in(broker):
    token = mint(["a"], sub="u")
    subscriber = broker.subscribe("a", token=token)
    broker.subscribe("a", token=mint(["a"], sub="u2"))
    assert broker.admin.call("close", subject="u")["closed"] == 1
    assert subscriber.until("broker.bye").json() == {"reason": "closed_by_admin"}
    assert subscribe_status(broker, token) == 200


def test_a_revocation_is_enforced_while_its_reply_waits_for_the_disk(start_broker, faults):
    broker = start_broker(WITH_KEY, env=faults.env)
    tokens = [mint(["a"], sub=subject) for subject in "uv"]
    subscribers = [broker.subscribe("a", token=token) for token in tokens]
    admins = [broker.connect_admin() for _ in tokens]
    with faults.frozen_disk(files="notes*") as frozen:
        for subject, token, subscriber, admin in zip("uv", tokens, subscribers, admins):
            admin.send({"cmd": "revoke", "subject": subject})
            frozen.wait_hit()
            assert subscriber.until("broker.bye").json() == {"reason": "revoked"}
            wait_until(lambda token=token: subscribe_status(broker, token) == 401)
            with pytest.raises(TimeoutError):
                admin.receive(timeout=0.1)
    assert [admin.receive()["closed"] for admin in admins] == [1, 1]
    broker.kill()
    broker.start()
    assert [subscribe_status(broker, token) for token in tokens] == [401, 401]


def test_a_short_revocation_after_a_long_one_gives_every_worker_one_answer(start_broker, clock):
    broker = start_broker({**WITH_KEY, "workers": 1}, env=clock.env)
    before = mint(["a"], sub="u", iat=int(clock.now()))
    broker.admin.call("revoke", subject="u", **{"for": "24h"})
    clock.step(2)
    between = mint(["a"], sub="u", iat=int(clock.now()))
    broker.admin.call("revoke", subject="u", **{"for": "10s"})
    assert subscribe_status(broker, between) == 401
    clock.step(11)
    for change in (lambda: None, broker.kill_worker, broker.restart):
        change()
        assert [subscribe_status(broker, token) for token in (before, between)] == [401, 200]


def test_a_fractional_iat_tells_tokens_from_just_before_and_just_after_apart(cluster):
    url = cluster.redis().url
    nodes = cluster.nodes(2, url, WITH_KEY)
    wait_until(lambda: time.time() % 1 < 0.5, "the first half of a second")
    before, whole = (mint(["a"], sub="u", iat=iat) for iat in (time.time(), int(time.time())))
    nodes[0].admin.call("revoke", subject="u")
    after = mint(["a"], sub="u", iat=time.time())
    for node in (nodes[0].restart(), nodes[1], cluster.node(url, WITH_KEY)):
        wait_until(lambda node=node: subscribe_status(node, before) == 401)
        assert [subscribe_status(node, token) for token in (whole, after)] == [401, 200]
