"""Scenarios for tenants: the cost of a publish while tenants' events are being evicted."""

from functools import partial

from bench import Metrics, RunFailed
from bench.trial import Scenario, Trial

TENANTS = 10_000
EVENT_BYTES = 200
# Enough of them to fill the history twice.
EVENTS = 400_000
HISTORY_MIB = 64


def full_history(trial: Trial, limits: dict[str, object] | None, floods: bool) -> Metrics:
    """Overfills the history evenly, and then measures as many events from all or from one."""
    settings: dict[str, object] = {"history.max_bytes": f"{max(4, trial.size(HISTORY_MIB))}MiB"}
    if limits is not None:
        settings["tenants"] = limits | {"topics": "t{tenant}/*"}
    broker = trial.broker(settings)
    tenants, events = trial.size(TENANTS), trial.size(EVENTS)
    publish = partial(
        trial.load().publish, broker.admin_address, nested=1, bytes=EVENT_BYTES, window=1024
    )
    publish(topics=tenants, events=events)
    if broker.call("stats")["history"]["events"] >= events:
        raise RunFailed("the history was not full")
    with trial.measure(broker) as usage:
        publish(topics=1 if floods else tenants, events=events)
    return usage.per(events)


SCENARIOS = [
    Scenario("tenants-off", partial(full_history, limits=None, floods=False)),
    Scenario("tenants-budgets", partial(full_history, limits={"max_bytes": "4KiB"}, floods=False)),
    Scenario("tenants-full-class", partial(full_history, limits={}, floods=False)),
    Scenario("tenants-flood", partial(full_history, limits={}, floods=True)),
]
