"""Timers and idempotency keys measure elapsed time, whatever the wall clock does meanwhile."""

import pytest

from support import wait_until

DAYS = 3 * 86400


@pytest.fixture
def broker(start_broker, clock):
    return start_broker({"workers": 1, "history.max_age": "240h"}, env=clock.env)


def state(broker, topic):
    return broker.admin.call("topic", topic=topic)["state"]


def step(broker, clock, seconds):
    clock.step(seconds)
    broker.wait_log("forward by" if seconds > 0 else "back by")


def wait_for_a_new_timer(broker, topic):
    """Timers fire in order, so any that was due has then fired too."""
    broker.publish(topic, "x", finish_after="100ms")
    wait_until(lambda: state(broker, topic) == "abandoned")


def test_a_step_forward_ends_no_topic_and_forgets_no_key_even_after_a_restart(broker, clock):
    first_id = broker.publish("answer", "x", finish_after="30m", key="k")
    broker.publish("session", "x", ttl="30m")
    step(broker, clock, DAYS)
    for name, change in ("running", lambda: None), ("restarted", broker.restart):
        change()
        wait_for_a_new_timer(broker, name)
        assert [state(broker, "answer"), state(broker, "session")] == ["open", "open"]
        assert broker.publish("answer", "x", finish_after="30m", key="k") == first_id


def test_a_step_back_delays_no_timer(broker, clock):
    broker.publish("answer", "x", finish_after="1s")
    broker.publish("session", "x", ttl="1s")
    step(broker, clock, -DAYS)
    wait_until(lambda: [state(broker, "answer"), state(broker, "session")]
               == ["abandoned", "unknown"])
    wait_for_a_new_timer(broker, "later")
