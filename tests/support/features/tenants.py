"""Settings and measurements for the tests of tenants."""

import re

from ..clients.api import code_of

KILOBYTE = "x" * 1000


def tenants(**limits):
    return {"tenants": {"topics": "org/{tenant}/*", **limits}}


def stored(broker, tenant):
    """The bytes of the tenant's events."""
    return sum(broker.admin.call("topic", topic=row["topic"])["bytes"]
               for row in broker.admin.listing("topics", prefix=f"org/{tenant}/"))


def events(broker, prefix):
    return sum(row["events"] for row in broker.admin.listing("topics", prefix=prefix))


def attempt(broker, requests):
    """Pipelines publishes, given as dicts of their fields, and returns the code of each reply."""
    codes = []
    for start in range(0, len(requests), 256):
        batch = [{"cmd": "publish", "data": "x", **fields} for fields in requests[start:start + 256]]
        broker.admin.send(*batch)
        codes += [code_of(broker.admin.receive()) for _ in batch]
    return codes


def replayed(broker, *topics, **parameters):
    """What a new stream gets before it is caught up: each event's data, or "gap"."""
    if "last_event_id" not in parameters:
        parameters.setdefault("replay", "all")
    subscriber = broker.subscribe(*topics, caught_up="event", **parameters)
    received = []
    while (event := subscriber.take(1)[0]).type != "broker.caught_up":
        received.append("gap" if event.type == "broker.gap" else event.data)
    subscriber.close()
    return received


def counted(broker, metric, limit):
    return int(re.search(rf'^sse_broker_{metric}{{limit="{limit}"}} (\d+)$', broker.metrics(), re.M)[1])
