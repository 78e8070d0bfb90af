"""The `revoke` command: it ends a subject's streams and refuses its older tokens."""

import time

import pytest

from support import events_path, wait_until
from support.tokens import bearer, key_setting, mint, subscribe_status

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
