"""Tokens and revocations follow the wall clock when it steps."""

import pytest

from support import wait_until
from support.features.health import wait_degraded
from support.features.tokens import key_setting, mint, subscribe_status


@pytest.fixture
def broker(start_broker, clock):
    return start_broker({"auth.keys": [key_setting()]}, env=clock.env)


def test_no_event_passes_an_expiry_that_the_clock_stepped_over(broker, clock):
    expiring = broker.subscribe("a", token=mint(["a"]))
    lasting = broker.subscribe("a", token=mint(["a"], exp=clock.now() + 7200))
    clock.step(3600)
    broker.publish("a", "after the step")
    assert expiring.take(1)[0].type == "broker.bye"
    assert broker.end_reason(expiring.stream_id) == "token_expired"
    assert lasting.data(1) == ["after the step"]


def test_an_idle_stream_ends_after_a_step_and_the_step_is_reported(broker, clock):
    subscriber = broker.subscribe("a", token=mint(["a"]))
    clock.step(3600)
    assert subscriber.until("broker.bye", timeout=5).json() == {"reason": "token_expired"}
    assert wait_degraded(broker, "clock_stepped")["healthy"]
    assert "forward by 3600.0 s" in broker.log


def test_a_step_back_postpones_an_expiry(broker, clock):
    subscriber = broker.subscribe("a", token=mint(["a"], exp=clock.now() + 1))
    clock.step(-3600)
    broker.wait_log(r"back by 3600\.0 s")
    later = broker.subscribe("a", token=mint(["a"], exp=clock.now() + 1.2))
    assert later.until("broker.bye").json() == {"reason": "token_expired"}
    broker.publish("a", "still valid")
    assert subscriber.data(1) == ["still valid"]


def test_a_revocation_expires_by_the_wall_clock(broker, clock):
    token = mint(["a"], sub="u", exp=clock.now() + 7200)
    broker.admin.call("revoke", subject="u", **{"for": "30m"})
    assert subscribe_status(broker, token) == 401
    clock.step(3600)
    wait_until(lambda: subscribe_status(broker, token) == 200)
