"""Scenarios for the Mercure hub: fan-out beside /events, and many different patterns."""

import base64
import hmac
from functools import partial

from bench import Metrics
from bench.trial import Scenario, Trial

# The values of the load generator's option `hub`.
EVENTS, TOPICS, TEMPLATES, URL_PATTERNS = range(4)
SECRET = "a secret for the benchmark alone"
SETTINGS = {
    "mercure": {"anonymous": True, "publisher_keys": [{"alg": "HS256", "secret": SECRET}]},
    "auth.public": ["*"],
}


def publisher_token() -> str:
    def encode(part: bytes) -> bytes:
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    signed = encode(b'{"alg":"HS256"}') + b"." + encode(b'{"mercure":{"publish":["*"]}}')
    return (signed + b"." + encode(hmac.digest(SECRET.encode(), signed, "sha256"))).decode()


def fan_out(trial: Trial, hub: int, window: int) -> Metrics:
    streams = trial.size(1000)
    broker, load = trial.broker(SETTINGS), trial.load()
    load.subscribe(broker, streams, hub=hub)
    publish = partial(
        load.publish,
        broker.address(),
        hub=hub,
        token=publisher_token(),
        window=window,
        audience=streams,
    )
    load.arrivals(streams * publish(events=1))
    with trial.measure(broker) as usage:
        arrivals = load.arrivals(streams * publish(milliseconds=trial.size(1500)))
    return usage.per(arrivals.deliveries) | arrivals.metrics()


def different_patterns(trial: Trial, hub: int, streams: int) -> Metrics:
    """Each update matches one pattern. Few are in flight, so that no two share a write."""
    streams = trial.size(streams)
    broker, load = trial.broker(SETTINGS), trial.load()
    load.subscribe(broker, streams, topics=streams, hub=hub)
    publish = partial(
        load.publish,
        broker.address(),
        hub=hub,
        token=publisher_token(),
        topics=streams,
        window=16,
    )
    load.arrivals(publish(events=streams))
    with trial.measure(broker) as usage:
        arrivals = load.arrivals(publish(milliseconds=trial.size(1500)))
    return usage.per(arrivals.deliveries) | arrivals.metrics()


SCENARIOS = [
    *(
        Scenario(f"mercure-{name}-{window}", partial(fan_out, hub=hub, window=window))
        for window in (1, 64)
        for name, hub in (("events", EVENTS), ("fan-out", TOPICS))
    ),
    *(
        Scenario(f"mercure-{name}-{count}", partial(different_patterns, hub=hub, streams=count))
        for name, hub in (("templates", TEMPLATES), ("patterns", URL_PATTERNS))
        for count in (100, 10_000)
    ),
]
