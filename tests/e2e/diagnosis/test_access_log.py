"""log.access: a line for each ended stream and each refused request."""

import json
import time

import pytest

from support import wait_until
from support.features.tokens import key_setting, mint
from support.features.traffic import request_missing_paths

AUTH = {"auth.keys": [key_setting()], "auth.public": ["news"]}
pytestmark = pytest.mark.config(AUTH)


def logged(broker, message):
    *whole_lines, _ = broker.log.split("\n")
    return [line for line in map(json.loads, whole_lines) if line["message"] == message]


@pytest.mark.config({**AUTH, "log.format": "json"})
def test_the_access_log_has_fields_and_is_off_by_default(broker):
    broker.request("GET", "/before")
    broker.reload({"log.access": True})
    broker.subscribe("b", token=mint(["a"], sub='an"n'))
    [line] = logged(broker, "request refused")
    assert {"status": 403, "code": "forbidden", "subject": 'an"n', "topics": ["b"]}.items() <= line.items()

    first = broker.publish("news", "x")
    subscriber = broker.subscribe("news", "a", token=mint(["a"], sub="ann"), last_event_id=first)
    second = broker.publish("news", "y")
    assert subscriber.data(1) == ["y"]
    subscriber.close()
    [line] = wait_until(lambda: logged(broker, "stream ended"))
    assert {"id": subscriber.stream_id, "reason": "client_closed", "subject": "ann", "events": 1,
            "topics": ["news", "a"], "resumed_from": first, "last_id": second}.items() <= line.items()


@pytest.mark.config({"log.format": "json", "log.access": True})
def test_the_access_log_counts_the_lines_that_it_leaves_out(broker):
    began = time.monotonic()
    request_missing_paths(broker, 5000)
    seconds = time.monotonic() - began

    def accounted():
        left_out = sum(line["count"] for line in logged(broker, "access lines left out"))
        return left_out + len(logged(broker, "request refused"))

    wait_until(lambda: accounted() == 5000)
    assert len(logged(broker, "request refused")) <= 500 * (seconds + 2)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_subject_cannot_break_or_reverse_a_line_of_the_log(broker, log_format):
    broker.reload({"log.access": True, "log.format": log_format})
    broker.subscribe("a", token=mint(sub="é\n\x1b\u2028\u202e\u2066"))
    assert r'"é\n\u001b\u2028\u202e\u2066"' in broker.log
