"""The audit finds and repairs each leak that the `faults` build plants in a worker."""

import pytest

from support import Subscriber, build_dir, end_reasons, wait_until

FAST_AUDIT = {"workers": 1, "liveness.audit_interval": "20ms", "liveness.stuck_after": "400ms"}

# fault: protocol, what the client does, the cause, and the reason that the stream ends with
FAULTS = {
    "drop_h2_close": ("h2c", Subscriber.reset, "h2_stream_gone", "leaked"),
    "skip_teardown": ("http/1.1", Subscriber.reset, "socket_gone", "leaked"),
    "ignore_eof": ("http/1.1", Subscriber.close, "socket_gone", "leaked"),
    "lose_timer": ("http/1.1", None, "not_completed", "leaked"),
    "skip_reaper": ("http/1.1", Subscriber.reset, "not_completed", "client_reset"),
}


@pytest.mark.plain_only
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_reported_with_its_cause_and_repaired(start_broker, fault):
    protocol, leave, cause, reason = FAULTS[fault]
    broker = start_broker({**FAST_AUDIT, "liveness.heartbeat": "1h" if leave else "100ms"},
                          variant="faults", env={"SSE_BROKER_FAULT": fault})
    watcher = broker.connect_admin()
    watcher.call("watch")
    descriptors = broker.descriptors()
    subscriber = broker.subscribe("news", protocol=protocol)
    stream_id = subscriber.stream_id
    if leave:
        leave(subscriber)

    row = broker.wait_listed("ended", stream_id)
    assert (row["verdict"], row["cause"], row["reason"]) == ("leaked", cause, reason)
    counts = broker.wait_live(0)
    assert (counts["leaked"], counts["leaked_total_by_cause"]) == (0, {cause: 1})
    assert end_reasons(counts) == {reason: 1}
    broker.wait_log(rf"stream {stream_id} .*leaked \({cause}.*trail: opening .*streaming.*news")
    changes = []
    while "ended" not in changes:
        changes.append(watcher.receive()["event"])
    assert changes.count("leaked") == 1
    subscriber.close()
    wait_until(lambda: broker.descriptors() == descriptors)
    wait_until(lambda: broker.admin.call("health")["healthy"])


@pytest.mark.plain_only
def test_the_normal_binary_has_no_fault_switch():
    for word in ("SSE_BROKER_FAULT", *FAULTS):
        assert word.encode() in (build_dir("faults") / "sse-broker").read_bytes()
        assert word.encode() not in (build_dir("release") / "sse-broker").read_bytes()
